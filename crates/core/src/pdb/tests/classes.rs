//! Which class applies, and what budget it gives.

use super::*;

fn asking(class: &str) -> Value {
    deployment("web", 20).annotated(keys::CLASS, class)
}

#[test]
fn a_percentage_that_allows_no_eviction_is_clamped() {
    let mut cluster = Cluster::of([policy("mission-critical", json!({})), deployment("a", 3), deployment("b", 10)]);
    assert_eq!(cluster.summary(), ["Clamped minAvailable 2", "Budget minAvailable 90%"]);
    cluster.settings.zero_disruption = ZeroDisruption::Keep;
    assert_eq!(cluster.summary()[0], "Budget minAvailable 90% !DrainBlocked");
}

#[test]
fn too_few_replicas_get_no_pdb() {
    let workloads = [deployment("a", 0), deployment("b", 1), set("c", 0, 8), set("d", 1, 1)];
    let mut expected = ["InsufficientReplicas"; 4];
    expected[3] = "SingleGroup !LeaderWorkerSetSkipped";
    check(workloads.iter().cloned().chain([policy("standard", json!({}))]), &expected);
    expected[1] = "Clamped minAvailable 0";
    check(workloads.into_iter().chain([policy("standard", json!({"enforceMinReplicas": false}))]), &expected);
}

#[test]
fn a_single_replica_is_told_whether_it_is_replaced_before_an_eviction() {
    let message = |workload| Cluster::of([workload, policy("standard", json!({}))]).decide(|all| all[0].message());
    assert!(message(deployment("web", 1)).contains("has its pod replaced"));
    assert!(message(deployment("web", 1).annotated(keys::SURGE, "false")).contains("either, as its annotation"));
    assert!(!message(deployment("web", 0)).contains("replaced"));
}

#[test]
fn a_custom_budget_is_kept_for_pods_and_rounded_for_groups() {
    for (config, pods, groups) in [
        (json!({"minAvailable": "9"}), "minAvailable 9", 16),
        (json!({"minAvailable": 32}), "minAvailable 32 !DrainBlocked", 24),
        (json!({"minAvailable": "60%"}), "minAvailable 60%", 24),
        (json!({"maxUnavailable": 20}), "maxUnavailable 20", 16),
        (json!({"maxUnavailable": 0}), "maxUnavailable 0 !DrainBlocked", 24),
        (json!({"maxUnavailable": "60%"}), "maxUnavailable 60%", 16),
    ] {
        check(
            [policy("custom", json!({"customPDBConfig": config})), deployment("a", 32), set("b", 4, 8)],
            &[&format!("Budget {pods}"), &format!("GroupBudget minAvailable {groups}")],
        );
    }
}

#[test]
fn enforcement_says_what_an_annotation_may_do() {
    let flexible = json!({"enforcement": "flexible", "minimumClass": "standard"});
    for (spec, asked, expected) in [
        (json!({}), "non-critical", "20%"),
        (json!({}), "", "75%"),
        (json!({}), "Standard", "75% !InvalidConfiguration"),
        (json!({}), "custom", "75% !InvalidConfiguration"),
        (json!({"allowOverride": false}), "standard", "75% !PolicyEnforced"),
        (json!({"enforcement": "strict"}), "mission-critical", "75% !PolicyEnforced"),
        (json!({"enforcement": "strict"}), "high-availability", "75%"),
        (json!({"enforcement": "flexible", "allowOverride": false}), "mission-critical", "90%"),
        (json!({"enforcement": "flexible"}), "standard", "75% !BelowMinimum"),
        (flexible.clone(), "standard", "50%"),
        (flexible.clone(), "non-critical", "50% !BelowMinimum"),
        (flexible.with(json!({"overrideRequiresReason": true})), "standard", "75% !OverrideRequiresReason"),
        (
            json!({"overrideRequiresAnnotation": "ok", "overrideRequiresReason": true}),
            "standard",
            "75% !OverrideRequiresAnnotation",
        ),
    ] {
        check([policy("high-availability", spec), asking(asked)], &[&format!("Budget minAvailable {expected}")]);
    }
}

#[test]
fn a_gate_opens_for_any_value_but_an_empty_one() {
    let gated = policy("standard", json!({"overrideRequiresAnnotation": "ok"}));
    check([gated.clone(), asking("non-critical").annotated("ok", "no")], &["Budget minAvailable 20%"]);
    check(
        [gated, asking("non-critical").annotated("ok", "")],
        &["Budget minAvailable 50% !OverrideRequiresAnnotation"],
    );
}

#[test]
fn a_custom_floor_keeps_its_numbers() {
    let custom = policy("custom", json!({"enforcement": "flexible", "customPDBConfig": {"maxUnavailable": 2}}));
    check([custom.clone(), asking("mission-critical")], &["Budget maxUnavailable 2 !BelowMinimum"]);
    check([custom, asking("custom")], &["Budget maxUnavailable 2"]);
    check([asking("custom")], &["InvalidConfiguration !InvalidConfiguration"]);
}

#[test]
fn the_function_is_guessed_only_for_a_class_from_a_policy() {
    let auth = deployment("auth-operator", 20);
    for (workload, expected) in [
        (auth.clone(), "75%"),
        (auth.clone().annotated(keys::CLASS, "standard"), "50%"),
        (auth.clone().annotated(keys::FUNCTION, "core"), "50%"),
        (auth.annotated(keys::FUNCTION, "web"), "75% !InvalidConfiguration"),
    ] {
        check([policy("standard", json!({})), workload], &[&format!("Budget minAvailable {expected}")]);
    }
}

#[test]
fn only_an_advisory_policy_lets_an_annotation_replace_its_windows() {
    let web = deployment("web", 4).annotated(keys::MAINTENANCE_WINDOW, "3:00-4:00");
    let noon = |spec: Value| {
        policy("standard", spec.with(json!({"maintenanceWindows": [{"start": "12:00", "end": "13:00"}]})))
    };
    check([noon(json!({})), web.clone()], &["Budget minAvailable 50%"]);
    for spec in
        [json!({"enforcement": "flexible"}), json!({"allowOverride": false}), json!({"overrideRequiresReason": true})]
    {
        check([noon(spec), web.clone()], &["MaintenanceWindow minAvailable 0 !PolicyEnforced"]);
    }
    let unreadable = web.annotated(keys::MAINTENANCE_WINDOW, "nights");
    check([noon(json!({})), unreadable], &["MaintenanceWindow minAvailable 0 !InvalidConfiguration"]);
}

#[test]
fn a_window_is_undone_at_its_close() {
    let mut cluster = Cluster::of([asking("standard").annotated(keys::MAINTENANCE_WINDOW, "13:00-14:00")]);
    cluster.settings.unhealthy_pod_eviction = UnhealthyPodEviction::IfHealthyBudget;
    let mut pass = || {
        cluster.reconcile();
        let pdb = cluster.pdb("web-pdb").clone();
        cluster.now = cluster.decide(|decisions| decisions[0].recheck_at.unwrap());
        pdb
    };
    let [before, during, after] = [pass(), pass(), pass()];
    assert_eq!(
        during["spec"],
        before["spec"].clone().with(json!({"minAvailable": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"}))
    );
    assert_eq!(during["metadata"]["annotations"][keys::MAINTENANCE_MODE], "true");
    assert_eq!(during["metadata"]["annotations"][keys::MAINTENANCE_START], "2026-01-07T13:00:00Z");
    assert_eq!(after, before.annotated(keys::LAST_MODIFIED, "2026-01-07T14:00:00Z"));
}

#[test]
fn a_class_lets_unhealthy_pods_go_and_custom_keeps_its_own_default() {
    let quorum = json!({"customPDBConfig": {"maxUnavailable": 1}, "workloadSelector": {"workloadNames": ["etcd"]}});
    let mut cluster = Cluster::of([asking("standard"), policy("custom", quorum), deployment("etcd", 3)]);
    cluster.reconcile();
    assert_eq!(cluster.pdb("etcd-pdb")["spec"]["unhealthyPodEvictionPolicy"], Value::Null);
    assert_eq!(cluster.pdb("web-pdb")["spec"]["unhealthyPodEvictionPolicy"].take(), "AlwaysAllow");
    assert_eq!(cluster.reconcile(), 1, "a stored PDB without the field is updated");
}

#[test]
fn a_set_with_more_pods_than_a_pdb_can_count_is_refused() {
    let cluster = Cluster::of([policy("standard", json!({})), set("huge", 100_000, 100_000)]);
    assert_eq!(cluster.summary(), ["InvalidConfiguration !InvalidConfiguration"]);
}

#[test]
fn the_cache_keeps_no_long_annotation() {
    let long = "x".repeat(20_000);
    let web = deployment("web", 2).annotated(keys::OVERRIDE_REASON, &long).annotated(keys::CLASS, &long);
    let mut web: Workload = from_value(web).unwrap();
    web.slim();
    assert!(web.metadata.annotations.iter().all(|(_, value)| (1..300).contains(&value.len())));
}
