//! Sleeping deletes no PersistentVolumeClaim, with Kubernetes' own StatefulSet controller and garbage collector at
//! work.

use crate::{counts, downscaler, schedule_namespace, wait_counts};
use std::time::Duration;
use trimtab_e2e::{Workload, consistently, eventually_eq, json, start};

pub fn with_claims(name: &str, when_scaled: &str) -> Workload {
    Workload::stateful_set(name).replicas(2).unschedulable().edit(|set| {
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
        set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": when_scaled});
    })
}

#[test]
fn a_stateful_set_sleeps_only_while_it_retains_its_claims() {
    let t = start!();
    t.apply(with_claims("fragile", "Delete"));
    t.apply(with_claims("sturdy", "Retain"));
    let claims = || {
        let claims = t.list("pvc", "").into_iter().filter(|claim| claim["metadata"]["deletionTimestamp"].is_null());
        claims.map(|mut claim| claim["metadata"]["uid"].take()).collect::<Vec<_>>()
    };
    eventually_eq("each pod has its claim", || claims().len(), 4);
    let before = claims();
    let _downscaler = downscaler(&t).component("all-kinds").arg("--include-resources=statefulsets").private();

    schedule_namespace(&t, "always");
    wait_counts(&t, "statefulset/sturdy", 0, Some("2"));
    consistently("no claim is deleted", Duration::from_secs(5), claims, |seen| *seen == before);
    assert!(t.wait_event("statefulset/fragile", "InvalidConfiguration").message.contains("whenScaled to Retain"));
    assert_eq!(counts(&t.get("statefulset/fragile")), (2, None));

    t.apply(with_claims("fragile", "Retain"));
    wait_counts(&t, "statefulset/fragile", 0, Some("2"));
    eventually_eq("the pods are gone", || t.list("pods", "").len(), 0);
    assert_eq!(claims(), before);
}
