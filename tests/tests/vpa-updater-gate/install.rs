//! The manifests, and the commands of the manual.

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

#[test]
fn uninstalling_leaves_nothing_behind() {
    let t = start!(kubelets);
    let updater = updater(&t).arg("--leader-elect").shipped();
    deploy(&t, &[("web", 1)]);
    autoscale(&t, "web", &json!({"minReplicas": 1}));
    let braked = t.wait("vpa/web", |vpa| vpa["metadata"]["annotations"][ROUND].is_string());

    // The manifests name their own namespaces, and an empty one leaves that to them.
    Namespace::named("").kubectl(&["delete", "--wait=false", "-k", &deploy_folder("")]);
    eventually("the updater has ended", || updater.namespace().list("pods", ""), Vec::is_empty);
    t.kubectl(&["annotate", "vpa", "--all", &format!("{ROUND}-")]);

    let system = Namespace::named("kube-system");
    for kind in ["clusterrole", "clusterrolebinding", "role", "rolebinding"] {
        system.wait_gone(&format!("{kind}/trimtab-{NAME}"));
    }
    let vpa = t.get("vpa/web");
    assert!(vpa["metadata"]["annotations"][ROUND].is_null() && vpa["metadata"]["finalizers"].is_null());
    assert_eq!((&vpa["spec"], &vpa["status"]), (&braked["spec"], &braked["status"]));
    t.wait_ready("app=web", 1);
}
