//! The manifests and the examples.

use trimtab_e2e::{repository, start};

use super::*;

fn deploy_folder(path: &str) -> String {
    repository().join("deploy").join(NAME).join(path).display().to_string()
}

#[test]
fn the_examples_are_valid() {
    let t = start!();
    t.use_crd(Crd::VerticalPodAutoscaler);
    t.kubectl(&["apply", "--filename", &deploy_folder("examples")]);
    let updater = updater(&t).private();
    let examples = t.list("vpa", "");
    assert_eq!(examples.len(), 3);
    for vpa in &examples {
        // A fault in the VPA itself would be reported in place of its missing workload.
        t.wait_event(&format!("vpa/{}", name_of(vpa)), "TargetNotFound");
    }
    updater.assert_quiet(A_WHILE);
}

#[test]
fn a_standby_is_healthy_and_takes_over() {
    let t = start!(kubelets);
    let updater = updater(&t).arg("--leader-elect").replicas(2).private();
    deploy(&t, &[("web", 1)]);
    let (pod, leader) = (only_pod(&t, "web"), updater.leader());
    let standby = updater.pods().into_iter().find(|pod| *pod != leader).unwrap();
    let path = format!("/api/v1/namespaces/{}/pods/{standby}:8943/proxy/health-check", updater.namespace().name());
    assert_eq!(t.kubectl(&["get", "--raw", &path]).trim(), "OK");

    autoscale(&t, "web", &json!({}));
    t.wait_event("vpa/web", "BelowMinReplicas");
    assert_eq!(updater.metrics_of(&standby).sum("vpa_updater_skipped_pods", &[]), None);

    updater.namespace().delete(&format!("pod/{leader}"));
    updater.namespace().wait_gone(&format!("pod/{leader}"));
    set_min_replicas(&t, "web", 1);
    wait_evicted(&t, &pod);
    assert_ne!(updater.leader(), leader);
}
