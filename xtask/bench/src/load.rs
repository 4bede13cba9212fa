//! Puts the fleet into an empty cluster.

use crate::cluster::{Cluster, for_all, path, run};
use crate::fleet::{self, App, Fleet, REPLICAS, Role};
use anyhow::Result;
use serde_json::json;
use std::path::Path;

pub const SOURCE: &str = include_str!("load.rs");

/// Relative to the checkout.
const CRDS: [&str; 4] = [
    "deploy/nodepool-autoscaler/crds/nodepools.yaml",
    "deploy/pdb-operator/crds/pdbpolicies.yaml",
    "deploy/resource-canary/crds/resourcecanaries.yaml",
    "tests/fixtures/crds/verticalpodautoscalers.autoscaling.k8s.io.yaml",
];

pub async fn fleet(cluster: &Cluster, fleet: Fleet) -> Result<()> {
    eprintln!("  loading the fleet, which later runs reuse");
    let files = CRDS
        .map(|file| format!("--filename={}", Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file).display()));
    run(cluster.command("kubectl").arg("create").args(&files))?;
    run(cluster.command("kubectl").args(["wait", "--for=condition=Established"]).args(&files))?;

    for namespace in fleet.namespaces() {
        cluster.create(&namespace).await?;
        let name = namespace["metadata"]["name"].as_str();
        cluster.create(&fleet::object("v1", "ServiceAccount", name, "default", json!({}))).await?;
    }
    for node in (0..fleet.nodes).map(fleet::node) {
        cluster.create(&node).await?;
        // Admission taints a new node as not ready, and no controller manager runs to take that back.
        cluster.patch(&path(&node), &json!({"spec": {"taints": null}})).await?;
    }
    for_all(fleet.apps(), async |app| load_app(cluster, app).await).await?;
    cluster.create(&fleet::policy()).await.map(drop)
}

async fn load_app(cluster: &Cluster, app: App) -> Result<()> {
    let deployment = cluster.create(&app.deployment()).await?;
    let replica_set = cluster.create(&app.replica_set(&deployment)).await?;
    for replica in 0..REPLICAS {
        cluster.create(&app.pod(replica, &replica_set)).await?;
    }
    cluster.create(&app.vpa()).await?;
    if app.role() == Role::HasCanary {
        cluster.create(&app.canary()).await?;
    }
    Ok(())
}
