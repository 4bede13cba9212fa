use super::*;
use serde_json::{Value, from_value, json};

fn budget(name: &str, policy: &str, [allowed, healthy, desired]: [i32; 3]) -> Budget {
    let status = json!({"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": desired});
    let spec = json!({"selector": {}, "unhealthyPodEvictionPolicy": policy});
    from_value(json!({"metadata": {"name": name}, "spec": spec, "status": status})).unwrap()
}

fn with_room(allowed: i32) -> Budget {
    budget("web", "IfHealthyBudget", [allowed, 3 + allowed, 3])
}

fn pod(phase: &str, ready: &str) -> Pod {
    from_value(json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}})).unwrap()
}

/// A Ready pod whose spec has the CPU limit `wanted`, while its kubelet reports 110m.
fn resized(name: &str, wanted: &str, pending: Option<&str>) -> Pod {
    let policy = json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
    let pending = pending.map(|reason| json!({"type": "PodResizePending", "status": "True", "reason": reason}));
    let conditions: Vec<Value> = pending.into_iter().chain([json!({"type": "Ready", "status": "True"})]).collect();
    let statuses = json!([{"name": "app", "resources": {"limits": {"cpu": "110m"}}}]);
    from_value(json!({
        "metadata": {"name": name},
        "spec": {"containers": [{"name": "app", "resizePolicy": policy, "resources": {"limits": {"cpu": wanted}}}]},
        "status": {"phase": "Running", "conditions": conditions, "containerStatuses": statuses},
    }))
    .unwrap()
}

fn allowed(budgets: &[Budget], pod: &Pod) -> [bool; 3] {
    [Cause::Drain, Cause::Evict, Cause::Restart].map(|cause| Disruptions::new(budgets, []).check(pod, cause).is_ok())
}

#[test]
fn a_pod_that_is_not_ready_goes_when_the_eviction_api_would_let_it() {
    let unready = pod("Running", "False");
    for (policy, status, may_go) in [
        ("AlwaysAllow", [0, 1, 3], true),
        ("IfHealthyBudget", [0, 3, 3], true),
        ("IfHealthyBudget", [0, 2, 3], false),
        ("IfHealthyBudget", [0, 0, 0], false),
        ("IfHealthyBudget", [1, 1, 0], true),
    ] {
        assert_eq!(allowed(&[budget("web", policy, status)], &unready), [may_go, may_go, true], "{policy} {status:?}");
    }
    assert_eq!(allowed(&[budget("web", "AlwaysAllow", [0, 3, 3])], &pod("Running", "True")), [false; 3]);
}

#[test]
fn two_budgets_stop_the_eviction_of_any_running_pod_but_no_restart() {
    let budgets = ["b", "a"].map(|name| budget(name, "AlwaysAllow", [1, 4, 3]));
    for ready in ["True", "False"] {
        assert_eq!(allowed(&budgets, &pod("Running", ready)), [false, false, true]);
    }
    assert_eq!(allowed(&budgets, &pod("Pending", "False")), [true; 3]);
    let blocked = Disruptions::new(&budgets, []).check(&pod("Running", "True"), Cause::Evict).unwrap_err();
    assert!(blocked.to_string().contains("(a, b)"), "{blocked}");
}

#[test]
fn a_restart_that_is_yet_to_come_uses_a_disruption() {
    let (budgets, other) = ([with_room(1)], pod("Running", "True"));
    for (wanted, pending, expected) in [
        ("200m", None, [false, false, true]),
        ("200m", Some("Deferred"), [false, true, true]),
        ("200m", Some("Infeasible"), [true; 3]),
        // The kernel has rounded the limit up, so this resize is done.
        ("105m", None, [true; 3]),
    ] {
        let resized = resized("web-0", wanted, pending);
        let disruptions = Disruptions::new(&budgets, [&resized]);
        let found = [
            disruptions.check(&other, Cause::Restart),
            disruptions.check_shrinking(&other, Cause::Restart),
            disruptions.check(&resized, Cause::Evict),
        ];
        assert_eq!(found.map(|it| it.is_ok()), expected, "{wanted} {pending:?}");
    }
}

#[test]
fn a_change_that_the_kernel_rounds_away_still_restarts() {
    let pod = resized("web-0", "110m", None);
    let container = &pod.spec.containers[0];
    let restarts = |cpu: &str| {
        container
            .restarts_between(pod.resources_in_force(container), from_value(json!({"limits": {"cpu": cpu}})).unwrap())
    };
    assert_eq!(["110m", "105m"].map(restarts), [false, true]);
}

#[test]
fn each_recorded_disruption_leaves_one_less() {
    let (budgets, pod) = ([with_room(2)], pod("Running", "True"));
    let mut disruptions = Disruptions::new(&budgets, []);
    let answers = [(); 3].map(|()| disruptions.check(&pod, Cause::Evict).map(|()| disruptions.record(&pod)).is_ok());
    assert_eq!(answers, [true, true, false]);
}

#[test]
fn do_not_evict_stops_an_eviction_but_no_restart() {
    let pod: Pod = from_value(json!({"metadata": {"annotations": {DO_NOT_EVICT: "true"}}})).unwrap();
    let disruptions = Disruptions::new([], []);
    assert_eq!(disruptions.check(&pod, Cause::Evict), Err(Blocked::DoNotEvict));
    assert_eq!(disruptions.check(&pod, Cause::Restart), Ok(()));
}
