//! A controller's replicas as the pods of its Deployment.

use std::fmt::Write as _;

use serde_json::{Value, json};

use super::{Ended, Replicas};
use crate::{
    cluster::{Cluster, OrFail},
    manifest::{items, text},
    namespace::{Namespace, is_ready, name_of},
    wait::eventually,
};

pub(super) struct Pods {
    deployment: String,
    selector: String,
    namespace: Namespace,
}

impl Pods {
    pub fn new(name: &str, namespace: Namespace) -> Self {
        Self { deployment: format!("deployment/{name}"), selector: format!("app.kubernetes.io/name={name}"), namespace }
    }

    fn running(&self, pod: &str) -> Value {
        self.namespace.wait(&format!("pod/{pod}"), |pod| container(pod)["state"]["running"].is_object())
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/pods", self.namespace.name())
    }
}

impl Replicas for Pods {
    fn scale(&self, count: usize) {
        self.namespace.patch(&self.deployment, json!({"spec": {"replicas": count}}));
    }

    fn wait_ready(&self, count: usize) {
        let what = format!("{} has {count} pods, all Ready", self.deployment);
        let serving = |pod: &Value| is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null();
        let probe = || self.namespace.list("pods", &self.selector);
        eventually(&what, probe, |pods| pods.len() == count && pods.iter().all(serving));
    }

    fn names(&self) -> Vec<String> {
        self.namespace.pods(&self.selector).iter().map(|pod| name_of(pod).into()).collect()
    }

    fn signal(&self, replica: &str, signal: &str) {
        send(&self.running(replica), signal).or_fail();
    }

    fn kill(&self, replica: &str) {
        let before = self.running(replica);
        send(&before, "KILL").or_fail();
        let restarts = |pod: &Value| container(pod)["restartCount"].as_u64();
        self.namespace.wait(&format!("pod/{replica}"), |pod| restarts(pod) > restarts(&before));
    }

    /// The kubelet would restart a killed container. So it is frozen first, and killed once its pod is terminating.
    fn kill_and_stop(&self) {
        let pods: Vec<_> = self.names().iter().map(|pod| self.running(pod)).collect();
        for pod in &pods {
            send(pod, "STOP").or_fail();
        }
        self.scale(0);
        eventually("the pods are terminating", || self.names(), Vec::is_empty);
        for pod in &pods {
            // It fails if the grace period has run out, and then the kubelet has sent the same signal.
            let _ = send(pod, "KILL");
        }
    }

    fn replace_ended(&self) -> Vec<Ended> {
        Vec::new()
    }

    fn logs(&self) -> String {
        let api = &Cluster::get().api;
        let mut logs = String::new();
        for pod in items(&api.get(&self.collection()).unwrap_or_default()["items"]) {
            for (query, label) in [("?previous=true", " (previous container)"), ("", "")] {
                if let Ok(log) = api.get_text(&format!("{}/{}/log{query}", self.collection(), name_of(pod))) {
                    let _ = write!(logs, "== {}{label}\n{log}", name_of(pod));
                }
            }
        }
        logs
    }

    fn metrics(&self, replica: &str) -> String {
        let pod = self.running(replica);
        let port = items(&pod["spec"]["containers"][0]["ports"]).iter().find(|port| port["name"] == "metrics");
        let port = &port.expect("the container has a port named metrics")["containerPort"];
        Cluster::get().api.get_text(&format!("{}/{replica}:{port}/proxy/metrics", self.collection())).or_fail()
    }
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// Signals from the node, since process 1 of a container ignores SIGKILL from inside it.
fn send(pod: &Value, signal: &str) -> Result<String, String> {
    let (node, id) = (text(&pod["spec"]["nodeName"]), text(&container(pod)["containerID"]));
    let (id, signal) = (id.trim_start_matches("containerd://"), format!("--signal=SIG{signal}"));
    Cluster::get().xtask(["node", "exec", node, "--", "ctr", "--namespace=k8s.io", "tasks", "kill", &signal, id])
}
