//! A stand-in for an infrastructure provider, by Cluster API's contract. Its machines are real kubelets.

use std::{
    collections::BTreeMap,
    fs,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::Duration,
};

use trimtab_e2e::fixtures::pool::POOL_LABEL;
use trimtab_e2e::{Namespace, Node, NodeBuilder, Test, Value, condition, json, name_of};

/// The name of the `MachineDeployment`.
pub const DEPLOYMENT: &str = "workers";

const GROUP: &str = "infrastructure.cluster.x-k8s.io";

/// Runs a node for each Machine of the test's namespace, until it is dropped.
pub struct Infrastructure(Option<(Sender<()>, JoinHandle<()>)>);

impl Infrastructure {
    /// Creates the Cluster `test`, with a `MachineDeployment` of one replica whose nodes have the pool's label.
    pub fn start(t: &Test, pool: &str) -> Self {
        for kind in ["StandInControlPlane", "StandInMachine", "StandInMachineTemplate"] {
            let crd = t.apply(definition(kind));
            t.wait(&format!("crd/{}", name_of(&crd)), |crd| condition(crd, "Established")["status"] == "True");
        }
        t.apply(cluster(t));
        let (namespace, pool, (stop, stopped)) = (Namespace::named(t.name()), pool.to_owned(), mpsc::channel());
        let provider = thread::spawn(move || {
            let mut nodes = BTreeMap::new();
            while stopped.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                reconcile(&namespace, &pool, &mut nodes);
            }
        });
        Self(Some((stop, provider)))
    }
}

impl Drop for Infrastructure {
    fn drop(&mut self) {
        if let Some((stop, provider)) = self.0.take() {
            drop(stop);
            // If it has panicked, the test has waited in vain, and the cause is printed already.
            let _ = provider.join();
        }
    }
}

/// A machine that goes is only switched off. Deleting its Node is for Cluster API and the pool.
fn reconcile(namespace: &Namespace, pool: &str, nodes: &mut BTreeMap<String, Node>) {
    for machine in namespace.list("standinmachines", "") {
        let (name, object) = (name_of(&machine), format!("standinmachine/{}", name_of(&machine)));
        if machine["metadata"]["deletionTimestamp"].is_string() {
            nodes.get(name).inspect(|node| node.stop());
            namespace.patch(&object, json!({"metadata": {"finalizers": null}}));
        } else if !nodes.contains_key(name) {
            let (node, id) = (NodeBuilder::default().label(POOL_LABEL, pool).add(), format!("stand-in://{name}"));
            // A pool would take a taint that its nodes do not share for one that is yet to be removed.
            let taint = json!({"key": node.toleration()["key"], "value": pool, "effect": "NoSchedule"});
            namespace.patch(&format!("node/{}", node.name()), json!({"spec": {"providerID": id, "taints": [taint]}}));
            let provisioned = json!({
                "metadata": {"finalizers": ["e2e.trimtab.dev/power"]},
                "spec": {"providerID": id},
                "status": {"initialization": {"provisioned": true}},
            });
            namespace.patch(&object, provisioned);
            nodes.insert(name.into(), node);
        }
    }
}

fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        // The label says which version of the kind keeps which version of the contract.
        "metadata": {"name": format!("{plural}.{GROUP}"), "labels": {"cluster.x-k8s.io/v1beta2": "v1"}},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// A cluster whose control plane is managed elsewhere, as that of EKS is.
fn cluster(t: &Test) -> Value {
    let (ours, core) = (format!("{GROUP}/v1"), "cluster.x-k8s.io/v1beta2");
    let reference = |kind| json!({"apiGroup": GROUP, "kind": kind, "name": "test"});
    // Cluster API runs on the cluster's own network.
    let kubeconfig = fs::read_to_string(t.kubeconfig().with_file_name("pki/kubeconfig")).expect("it is readable");
    json!([
        {
            "apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret",
            "metadata": {"name": "test-kubeconfig", "labels": {"cluster.x-k8s.io/cluster-name": "test"}},
            "stringData": {"value": kubeconfig},
        },
        {
            "apiVersion": ours, "kind": "StandInControlPlane", "metadata": {"name": "test"},
            "status": {"initialization": {"controlPlaneInitialized": true}, "externalManagedControlPlane": true},
        },
        {
            "apiVersion": ours, "kind": "StandInMachineTemplate", "metadata": {"name": "test"},
            "spec": {"template": {"spec": {"size": "any"}}},
        },
        {
            "apiVersion": core, "kind": "Cluster", "metadata": {"name": "test"},
            "spec": {"controlPlaneRef": reference("StandInControlPlane")},
        },
        {
            "apiVersion": core, "kind": "MachineDeployment", "metadata": {"name": DEPLOYMENT},
            "spec": {
                "clusterName": "test",
                "replicas": 1,
                "deletion": {"order": "Oldest"},
                "selector": {"matchLabels": {"pool": DEPLOYMENT}},
                "template": {
                    "metadata": {"labels": {"pool": DEPLOYMENT}},
                    "spec": {
                        "clusterName": "test",
                        "bootstrap": {"dataSecretName": "none"},
                        "infrastructureRef": reference("StandInMachineTemplate"),
                    },
                },
            },
        },
    ])
}
