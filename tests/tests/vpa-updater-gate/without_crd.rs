//! A cluster without the VPA's CRD. This runs last, because all other users of the CRD wait for it.

use trimtab_e2e::{is_ready, start};

use super::*;

#[test]
fn the_updater_waits_for_the_crd_and_says_so_once() {
    let t = start!(kubelets);
    let waiting = "VerticalPodAutoscaler (autoscaling.k8s.io/v1) is not installed; waiting for its CRD";
    deploy(&t, &[("web", 1)]);
    let pod = only_pod(&t, "web");
    renew_admission_lease(&t);
    let updater = scoped(&t).replicas(0).private();

    let crd = t.without_crd(Crd::VerticalPodAutoscaler);
    updater.namespace().patch(&format!("deployment/{NAME}"), json!({"spec": {"replicas": 1}}));
    eventually("it says what it waits for", || updater.logs(), |logs| logs.contains(waiting));
    assert!(!updater.namespace().pods("").iter().any(is_ready));
    crd.install();

    autoscale(&t, "web", &json!({"minReplicas": 1}));
    wait_evicted(&t, &pod);
    assert_eq!(updater.logs().matches(waiting).count(), 1);
    assert_eq!(updater.namespace().pods("")[0]["status"]["containerStatuses"][0]["restartCount"], 0);
}
