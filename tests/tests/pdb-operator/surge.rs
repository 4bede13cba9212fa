//! Surge before eviction, with real traffic, and step by step with pods that are Ready only by their status.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use trimtab_e2e::fixtures::pdb::{CLASS, Operator, idle, scale, sole_guard};
use trimtab_e2e::fixtures::traffic::{API, Client, SURGE, SURGE_STATE, api, wait_guarded, wait_replaced};
use trimtab_e2e::proxy::{Proxy, Reply, Review, WebhookProxy};
use trimtab_e2e::{
    ApiError, Crd, Test, Value, Workload, eventually, eventually_eq, is_ready, items, json, name_of, start, text,
};

#[test]
fn ten_drains_of_a_single_replica_lose_no_request() {
    let t = start!(kubelets);
    let _nodes = [(); 2].map(|()| t.node().label("pair", t.name()).add());
    let operator = Operator::with(&t, sole_guard);
    t.apply(api().edit_template(|template| {
        template["spec"]["nodeSelector"] = json!({"pair": t.name()});
        template["spec"]["tolerations"] = json!([{"key": "e2e.trimtab.dev/node", "operator": "Exists"}]);
    }));
    // It would take back a raised count at once.
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "api"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 1});
    t.apply(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "api"}, "spec": spec}));
    wait_guarded(&t, &operator);
    let mut client = Client::start(&t);
    let drain = || {
        let pod = t.wait_ready("app=api", 1).remove(0);
        let node = text(&pod["spec"]["nodeName"]);
        t.kubectl(&["drain", node, "--ignore-daemonsets", "--timeout=170s"]);
        t.patch(&format!("node/{node}"), json!({"spec": {"unschedulable": null}}));
        wait_replaced(&t, &pod);
    };

    (0..10).for_each(|_| drain());
    assert_eq!(client.failures("ten drains"), [""; 0]);
    assert_eq!(t.list("replicasets", "app=api")[0]["metadata"]["generation"], 1, "nothing has scaled it");
    t.wait("hpa/api", |hpa| hpa["status"]["currentReplicas"] == 1);

    t.annotate(API, SURGE, "false");
    drain();
    assert_ne!(client.failures("a drain without surge"), [""; 0]);
}

#[test]
fn a_surge_outlasts_a_kill_a_scale_and_a_rollout_and_ends_without_its_evictor() {
    let t = start!(kubelets);
    let (operator, old) = single(&t, "5m");
    t.dry_run_eviction(&old).expect("a rehearsal goes through");
    assert_eq!(t.pods(SURGE_STATE).len(), 0);

    surge(&t, &old);
    operator.kill();
    scale(&t, API, 2);
    t.patch(API, json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}));
    let is_done =
        |pods: &Vec<Value>| pods.len() == 2 && pods.iter().all(|pod| pod["metadata"]["labels"]["version"] == "2");
    eventually("only the new pods are left", || make_ready(&t), is_done);
    t.wait_event(API, "SurgeFinished");
    t.wait_event(&format!("pod/{old}"), "EvictedAfterSurge");
}

#[test]
fn a_surge_that_cannot_succeed_is_undone_and_the_pdb_alone_decides() {
    let t = start!(kubelets);
    let (_operator, pod) = single(&t, "15s");
    let owners = |pod: &str| t.get(&format!("pod/{pod}"))["metadata"]["ownerReferences"].take();
    let before = owners(&pod);
    surge(&t, &pod);
    assert_eq!(t.wait_event(API, "SurgeUndone").type_, "Warning");
    eventually_eq("the replacement is gone", || t.pods("app=api").len(), 1);
    assert_eq!(owners(&pod), before);
    evict(&t, &pod).expect("it has no PDB");

    let pod = ready_pods(&t, 1).remove(0);
    let hard = json!({"pods": "1"});
    t.apply(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "one"}, "spec": {"hard": hard}}));
    let rehearse = || t.try_kubectl(&["run", "second", "--image=none", "--dry-run=server"]);
    let is_refused = |seen: &Result<String, String>| seen.as_ref().is_err_and(|why| why.contains("exceeded quota"));
    eventually("the quota is in force", rehearse, is_refused).expect_err("it is");
    surge(&t, &pod);
    eventually(
        "the quota is named",
        || t.events(API),
        |all| all.iter().any(|it| it.message.contains("exceeded quota")),
    );
    evict(&t, &pod).expect("it has no PDB");
}

#[test]
fn an_expired_token_holds_an_eviction_and_a_missing_permission_leaves_it_to_the_pdb() {
    let t = start!(kubelets);
    let code = Arc::new(AtomicU16::new(401));
    let answer = Arc::clone(&code);
    let proxy = Proxy::start(move |call, forward| {
        if call.resource == "pods" && call.is_write() { Reply::error(answer.load(Ordering::SeqCst)) } else { forward() }
    });
    let operator = Operator::with(&t, |install| sole_guard(install).behind(&proxy).serving_webhook());
    let _webhook = WebhookProxy::start(&operator, Review::forward);
    t.apply(idle("api", 1).annotation(CLASS, "mission-critical"));
    wait_guarded(&t, &operator);
    let pod = ready_pods(&t, 1).remove(0);

    let evict_early = || t.try_evict(&pod).expect_err("the eviction must wait");
    eventually("the guard names the error", evict_early, |refusal| refusal.message.contains("the test's proxy"));

    code.store(403, Ordering::SeqCst);
    evict(&t, &pod).expect("it has no PDB");
    assert_eq!(t.wait_event(API, "SurgeFailed").type_, "Warning");
}

#[test]
fn a_budget_in_percent_lets_a_replaced_pod_go_and_a_sleep_ends_a_surge() {
    let t = start!(kubelets);
    let (_operator, _) = single(&t, "5m");
    t.annotate(API, CLASS, "standard");
    scale(&t, API, 2);
    let pods = ready_pods(&t, 2);
    t.wait("pdb/api-pdb", |pdb| pdb["status"]["disruptionsAllowed"] == 1);
    evict(&t, &pods[0]).expect("one may go");
    surge(&t, &pods[1]);
    ready_pods(&t, 3);
    t.wait("pdb/api-pdb", |pdb| pdb["status"]["currentHealthy"] == 3 && pdb["status"]["expectedPods"] == 2);
    evict(&t, &pods[1]).expect("it has been replaced");

    t.annotate(API, CLASS, "mission-critical");
    t.wait("pdb/api-pdb", |pdb| pdb["spec"]["minAvailable"] == 1);
    surge(&t, &ready_pods(&t, 2)[0]);
    scale(&t, API, 0);
    eventually_eq("no pod is left", || t.pods("app=api").len(), 0);
}

/// No controller runs the Rollout, so the test makes its ReplicaSet.
#[test]
fn a_rollouts_pod_keeps_its_labels_and_its_budget_lets_it_go() {
    let t = start!(kubelets);
    t.use_crd(Crd::Rollout);
    let (_operator, _) = single(&t, "5m");
    t.delete(API);
    eventually_eq("its pod is gone", || t.pods("app=api").len(), 0);
    let rollout = Workload::custom("argoproj.io/v1alpha1", "Rollout", "api").replicas(2).annotation(CLASS, "standard");
    let uid = t.apply(rollout)["metadata"]["uid"].take();
    let owner =
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "api", "uid": uid, "controller": true});
    let set = Workload::custom("apps/v1", "ReplicaSet", "api").replicas(2).unschedulable();
    t.apply(set.pod_label("rollouts-pod-template-hash", "5d").edit(|set| {
        set["metadata"] = json!({"name": "api-5d", "ownerReferences": [owner]});
    }));
    let pods = ready_pods(&t, 2);
    t.wait("pdb/api-pdb", |pdb| pdb["metadata"]["ownerReferences"][0]["kind"] == "Rollout");
    eventually("one may go", || t.try_evict(&pods[0]), Result::is_ok).expect("it may");

    surge(&t, &pods[1]);
    ready_pods(&t, 3);
    assert_eq!(t.pods("rollouts-pod-template-hash=5d").len(), 3);
    t.wait("pdb/api-pdb", |pdb| pdb["spec"]["minAvailable"] == 1 && pdb["status"]["disruptionsAllowed"] == 2);
    evict(&t, &pods[1]).expect("it has been replaced");
}

/// A guard with this timeout, and the only pod of `api`.
fn single(t: &Test, timeout: &str) -> (Operator, String) {
    let operator = Operator::with(t, |install| sole_guard(install).arg(format!("--surge-timeout={timeout}")));
    t.apply(idle("api", 1).annotation(CLASS, "mission-critical"));
    wait_guarded(t, &operator);
    (operator, ready_pods(t, 1).remove(0))
}

/// On a starved machine the guard may run out of time, and a drain would then try again.
#[track_caller]
fn evict(t: &Test, pod: &str) -> Result<(), ApiError> {
    let is_judged = |seen: &Result<(), ApiError>| !seen.as_ref().is_err_and(|it| it.message.contains("cannot tell"));
    eventually("the eviction is judged", || t.try_evict(pod), is_judged)
}

#[track_caller]
fn surge(t: &Test, pod: &str) {
    let evict = || t.try_evict(pod).expect_err("the eviction must wait");
    assert_eq!(eventually("a surge starts", evict, |refusal| refusal.message.contains("surge in progress")).code, 429);
}

fn ready_pods(t: &Test, count: usize) -> Vec<String> {
    let pods =
        eventually("the pods are Ready", || make_ready(t), |pods| pods.len() == count && pods.iter().all(is_ready));
    pods.iter().map(|pod| name_of(pod).to_owned()).collect()
}

/// Returns the pods as they were.
fn make_ready(t: &Test) -> Vec<Value> {
    let pods = t.pods("app=api");
    for pod in pods.iter().filter(|pod| items(&pod["status"]["conditions"]).is_empty()) {
        let ready =
            json!({"type": "Ready", "status": "True", "lastTransitionTime": pod["metadata"]["creationTimestamp"]});
        let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
        t.try_patch(&format!("pod/{}/status", name_of(pod)), status).ok();
    }
    pods
}
