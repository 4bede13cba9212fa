//! Prints the PodDisruptionBudget that each Deployment of one namespace would get, and why.
//!
//! ```sh
//! cargo run --example budgets                # on a built-in sample
//! kubectl get deployments,pdb,pdbpolicies -n shop -o json > shop.json
//! cargo run --example budgets -- shop.json
//! ```

use std::error::Error;
use std::time::SystemTime;
use trimtab_core::jiff::Timestamp;
use trimtab_core::pdb::{self, Pdb, Policy, Settings, Snapshot, Workload, WorkloadKind};
use trimtab_core::serde_json::{self, Value};

const SAMPLE: &str = r#"{"items": [
    {"kind": "PDBPolicy", "metadata": {"name": "production"},
     "spec": {"availabilityClass": "standard", "workloadSelector": {"matchLabels": {"env": "prod"}}}},
    {"kind": "Deployment", "metadata": {"name": "web", "labels": {"env": "prod"}},
     "spec": {"replicas": 4, "selector": {"matchLabels": {"app": "web"}}}},
    {"kind": "Deployment", "metadata": {"name": "worker", "labels": {"env": "prod"}},
     "spec": {"replicas": 1, "selector": {"matchLabels": {"app": "worker"}}}}
]}"#;

fn main() -> Result<(), Box<dyn Error>> {
    let list = std::env::args().nth(1).map_or(Ok(SAMPLE.to_owned()), std::fs::read_to_string)?;
    #[expect(clippy::disallowed_methods, reason = "the caller reads the clock, and the rules never do")]
    let now = SystemTime::now().try_into()?;
    println!("{}", budgets(&serde_json::from_str(&list)?, now)?.join("\n"));
    Ok(())
}

fn budgets(list: &Value, now: Timestamp) -> serde_json::Result<Vec<String>> {
    let of_kind = |kind: &str| -> Value {
        list["items"].as_array().into_iter().flatten().filter(|item| item["kind"] == kind).cloned().collect()
    };
    let deployments: Vec<Workload> = serde_json::from_value(of_kind("Deployment"))?;
    let pdbs: Vec<Pdb> = serde_json::from_value(of_kind("PodDisruptionBudget"))?;
    let policies: Vec<Policy> = serde_json::from_value(of_kind("PDBPolicy"))?;

    let workloads = deployments.iter().map(|deployment| (WorkloadKind::Deployment, deployment));
    let decisions = pdb::plan(&Snapshot::new(workloads, &pdbs, &policies), &Settings::default(), now);
    Ok(decisions.iter().map(|it| format!("{}: {} ({})", it.workload.metadata.name, it.message(), it.reason)).collect())
}

#[test]
fn only_the_deployment_with_replicas_to_spare_gets_a_budget() {
    let lines = budgets(&serde_json::from_str(SAMPLE).unwrap(), Timestamp::UNIX_EPOCH).unwrap();
    assert!(lines[0].contains("minAvailable") && lines[1].ends_with("(InsufficientReplicas)"), "{lines:?}");
}
