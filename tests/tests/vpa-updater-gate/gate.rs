//! `minReplicas`, and what else holds a whole VPA back.

use std::process::Command;

use trimtab_e2e::{start, timed};

use super::*;

#[test]
fn min_replicas_follows_edits_of_one_vpa() {
    let t = start!(kubelets);
    // With the brake off, the unchanged replacements are evicted for as long as the gate is open.
    let updater = updater(&t).arg("--leader-elect").arg("--eviction-backoff=0").arg("--updater-interval=2s").private();
    deploy(&t, &[("web", 1), ("api", 1)]);
    let (web, api) = (only_pod(&t, "web"), only_pod(&t, "api"));
    for name in ["web", "api"] {
        autoscale(&t, name, &json!({"updateMode": "Recreate"}));
    }

    for object in ["vpa/web", "vpa/api", &web, &api] {
        let event = t.wait_event(object, "BelowMinReplicas");
        let remedy = "has 1 live pod, needs 2 (--min-replicas); set spec.updatePolicy.minReplicas to 1 to allow it";
        assert!(event.message.ends_with(remedy), "{event:?}");
        assert_eq!((&*event.type_, &*event.source), ("Normal", "vpa-updater"));
    }
    updater.assert_quiet(A_WHILE);
    assert_eq!(explain(&t, &updater), ["BelowMinReplicas", "BelowMinReplicas"]);
    assert!(evictions(&updater, "").is_empty());

    let edited = Timestamp::now();
    set_min_replicas(&t, "web", 1);
    timed("from minReplicas: 1 to the eviction", edited, PROMPT, || wait_evicted(&t, &web));
    let message = t.wait_event(&web, "EvictedByVPA").message;
    assert!(message.contains("OutOfBounds: requests of app cpu 5m to 20m, app memory 8Mi to 24Mi"), "{message}");
    t.wait_event("vpa/web", "EvictedPod");
    eventually("a replacement is evicted too", || evictions(&updater, "web").len(), |count| *count >= 2);

    set_min_replicas(&t, "web", 2);
    wait_skipped(&updater, "web", "BelowMinReplicas", 1);
    let survivor = only_pod(&t, "web");
    consistently("evictions have stopped", A_WHILE, || only_pod(&t, "web"), |pod| *pod == survivor);
    assert_eq!(only_pod(&t, "api"), api);
    assert!(evictions(&updater, "api").is_empty());

    let evicted = |vpa| updater.metrics().sum("vpa_updater_evicted_pods_total", &[("vpa_name", vpa)]);
    assert!(evicted("web") >= Some(2.0));
    assert_eq!(evicted("api"), Some(0.0));
    let controlled = [("update_mode", "Recreate"), ("vpa_size_log2", "0")];
    assert_eq!(updater.metrics().sum("vpa_updater_controlled_pods_total", &controlled), Some(2.0));
    t.delete("vpa/web");
    eventually_eq("the series of a deleted VPA go", || evicted("web"), None);
}

#[test]
fn nothing_is_evicted_until_the_admission_controller_shows_up() {
    let t = start!(kubelets);
    t.use_crd(Crd::VerticalPodAutoscaler);
    let updater = scoped(&t).private();
    deploy(&t, &[("web", 1)]);
    let pod = only_pod(&t, "web");
    autoscale(&t, "web", &json!({"minReplicas": 1}));
    assert_eq!(t.wait_event("vpa/web", "AdmissionControllerUnavailable").type_, "Warning");
    assert!(evictions(&updater, "").is_empty());

    let renewed = Timestamp::now();
    renew_admission_lease(&t);
    timed("from the Lease to the eviction", renewed, PROMPT, || wait_evicted(&t, &pod));
}

#[test]
fn a_rollout_is_found_by_its_scale_and_held_by_a_canary() {
    let t = start!(kubelets);
    t.use_crd(Crd::Rollout);
    let updater = updater(&t).private();
    let canary = "trimtab.dev/resource-canary";
    let rollout = t.apply(Workload::custom("argoproj.io/v1alpha1", "Rollout", "web").annotation(canary, "trial"));
    // What Argo's controller would do.
    t.patch("rollout/web/status", json!({"status": {"selector": "app=web", "HPAReplicas": 1}}));
    let target = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web"});
    let mut owner = target.clone();
    (owner["uid"], owner["controller"]) = (rollout["metadata"]["uid"].clone(), json!(true));
    t.apply(
        Workload::custom("apps/v1", "ReplicaSet", "web")
            .edit(|set| set["metadata"]["ownerReferences"] = json!([owner])),
    );
    let pod = only_pod(&t, "web");

    autoscale_target(&t, "web", &target, &json!({"minReplicas": 1}));
    autoscale_target(&t, "below", &json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"}), &json!({}));
    assert!(t.wait_event(&pod, "CanaryInProgress").message.contains("ResourceCanary trial"));
    assert!(t.wait_event("vpa/below", "TargetNotTopmost").message.contains("belongs to Rollout web"));
    assert_eq!(explain(&t, &updater), ["CanaryInProgress"]);
    updater.assert_quiet(A_WHILE);
    assert!(evictions(&updater, "").is_empty());

    t.annotate("rollout/web", canary, Value::Null);
    wait_evicted(&t, &pod);
}

/// The reasons that `explain` gives for the live namespace.
fn explain(t: &Test, updater: &Controller) -> Vec<Value> {
    let mut command = Command::new(updater.binary());
    command.args(["explain", "--output=json", "--namespace", t.name()]).env("KUBECONFIG", t.kubeconfig());
    let output = command.output().expect("the binary runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).expect("the output is JSON");
    report["decisions"].as_array().into_iter().flatten().map(|decision| decision["reason"].clone()).collect()
}
