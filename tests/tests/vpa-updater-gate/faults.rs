//! Objects that the updater can do nothing with.

use trimtab_e2e::start;

use super::*;

#[test]
fn each_bad_object_gets_one_event_and_stops_nothing_else() {
    let t = start!(kubelets);
    let settings = t.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}));
    let target = |api_version, kind, name| json!({"apiVersion": api_version, "kind": kind, "name": name});
    let mut owner = target("v1", "ConfigMap", "settings");
    (owner["uid"], owner["controller"]) = (settings["metadata"]["uid"].clone(), json!(true));
    t.apply(Workload::pod("stray").edit(|pod| pod["metadata"]["ownerReferences"] = json!([owner])));
    deploy(&t, &[("zero", 1), ("web", 1)]);
    let web = only_pod(&t, "web");

    let updater = updater(&t).arg("--updater-interval=1h").private();
    autoscale(&t, "zero", &json!({"minReplicas": 0}));
    autoscale(&t, "gone", &json!({}));
    autoscale_target(&t, "odd", &target("v1", "ConfigMap", "settings"), &json!({}));
    autoscale_target(&t, "unknown", &target("example.com/v1", "Herd", "herd"), &json!({}));
    autoscale_target(&t, "spaced", &target("my apps/v1", "Herd", "my herd"), &json!({}));
    autoscale_target(&t, "zero-too", &target("apps/v1", "Deployment", "zero"), &json!({"minReplicas": 1}));
    let faults = [
        ("zero", "InvalidVpa", "spec.updatePolicy.minReplicas is 0; it must be 1 or more"),
        ("gone", "TargetNotFound", "Deployment gone does not exist"),
        ("odd", "TargetNotFound", "its kind has no scale subresource"),
        ("unknown", "TargetNotFound", "Herd herd does not exist"),
        ("spaced", "TargetNotFound", "Herd my herd does not exist"),
        ("zero-too", "VpaConflict", "VPA zero also targets Deployment zero"),
    ];
    for (vpa, reason, _) in faults {
        t.wait_event(&format!("vpa/{vpa}"), reason);
    }

    autoscale(&t, "web", &json!({"minReplicas": 1}));
    wait_evicted(&t, &web);
    eventually("the eviction is in the audit log", || evictions(&updater, "web"), |calls| !calls.is_empty());
    // The replacement is reported only once it has a node.
    t.wait_event("vpa/web", "EvictionBackoff");
    updater.assert_quiet(A_WHILE);
    assert_eq!(evictions(&updater, "").len(), 1);

    let logs = updater.logs();
    for (vpa, reason, message) in faults {
        let events = t.events(&format!("vpa/{vpa}"));
        let [event] = events.as_slice() else { panic!("{vpa} has other Events too: {events:?}") };
        assert_eq!((&*event.type_, &*event.reason, event.count), ("Warning", reason, 1));
        assert!(event.message.contains(message), "{event:?}");
        assert_eq!(logs.matches(&event.message).count(), 1, "{logs}");
    }
    assert!(!logs.contains("stray") && !logs.contains("reconcile failed"), "{logs}");
}
