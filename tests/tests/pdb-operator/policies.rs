//! What the API server refuses in a policy, and what a policy's status says.

use trimtab_e2e::fixtures::pdb::{Operator, idle, policy};
use trimtab_e2e::{condition, json, start};

#[test]
fn an_invalid_policy_is_refused_with_its_field() {
    let t = start!();
    let _crd = Operator::with(&t, |install| install.replicas(0));
    let amount = |value| json!({"customPDBConfig": {"minAvailable": value}});
    let expression = |it| json!({"workloadSelector": {"matchExpressions": [it]}});
    let window = |it| json!({"maintenanceWindows": [it]});
    for (class, spec, field) in [
        ("gold", json!({}), "availabilityClass"),
        ("custom", json!({}), "customPDBConfig"),
        ("custom", json!({"customPDBConfig": {"minAvailable": 1, "maxUnavailable": 1}}), "customPDBConfig"),
        ("custom", amount(json!(null)), "customPDBConfig"),
        ("custom", amount(json!(-1)), "customPDBConfig.minAvailable"),
        ("custom", amount(json!("101%")), "customPDBConfig.minAvailable"),
        ("standard", json!({"workloadSelector": {"matchLabels": {}}}), "workloadSelector"),
        ("standard", expression(json!({"key": "a", "operator": "In"})), "workloadSelector.matchExpressions[0].values"),
        (
            "standard",
            expression(json!({"key": "a", "operator": "Is"})),
            "workloadSelector.matchExpressions[0].operator",
        ),
        ("standard", window(json!({"start": "24:00", "end": "1:00"})), "maintenanceWindows[0].start"),
        (
            "standard",
            window(json!({"start": "0:00", "end": "1:00", "daysOfWeek": [7]})),
            "maintenanceWindows[0].daysOfWeek",
        ),
        ("standard", json!({"priority": 1001}), "priority"),
        ("standard", json!({"enforcement": "flexible", "minimumClass": "mission-critical"}), "minimumClass"),
        ("standard", json!({"enforcement": "strict", "overrideRequiresReason": true}), "overrideRequiresReason"),
        ("standard", json!({"enforcement": "strict", "overrideRequiresAnnotation": "a"}), "overrideRequiresAnnotation"),
        ("standard", json!({"allowOverride": false, "overrideRequiresAnnotation": "a"}), "overrideRequiresAnnotation"),
    ] {
        let refusal = t.try_create(policy("bad", class, spec)).expect_err(field);
        assert!(refusal.code == 422 && refusal.to_string().contains(&format!("spec.{field}")), "{field}: {refusal}");
    }

    for (class, spec) in [
        ("custom", amount(json!("3"))),
        ("custom", amount(json!(0))),
        ("standard", expression(json!({"key": "a", "operator": "Exists"}))),
        (
            "standard",
            json!({"enforcement": "flexible", "minimumClass": "non-critical", "overrideRequiresReason": true}),
        ),
    ] {
        assert_eq!(t.apply(policy("good", class, spec))["spec"]["priority"], 50);
    }
    let examples = trimtab_e2e::repository().join("deploy/pdb-operator/examples");
    for example in ["cluster-default.yaml", "custom.yaml"] {
        let yaml = std::fs::read_to_string(examples.join(example)).expect("the example exists");
        t.apply(yaml.replace("trimtab-pdb-operator", t.name()).replace("env: prod", "env: none"));
    }
}

#[test]
fn status_tells_what_a_policy_governs() {
    let t = start!();
    let _operator = Operator::install(&t);
    let nowhere = json!([{"start": "0:00", "end": "23:59", "timezone": "Mars/Olympus"}]);
    t.apply(policy("web", "standard", json!({"maintenanceWindows": nowhere})));
    let lonely = t.wait("pdbpolicy/web", |policy| condition(policy, "Ready")["reason"] == "NoComponentsMatched");
    assert_eq!(condition(&lonely, "Validated")["status"], "False");
    assert!(t.wait_event("pdbpolicy/web", "PolicyInvalid").message.contains("spec.maintenanceWindows[0].timezone"));

    t.apply(idle("web", 2));
    let applied = t.wait("pdbpolicy/web", |policy| policy["status"]["workloadCount"] == 1);
    assert_eq!(applied["status"]["appliedToWorkloads"], json!([format!("{}/Deployment/web", t.name())]));
    assert_eq!(applied["status"]["pdbsManaged"], json!([format!("{}/web-pdb", t.name())]));
    assert_eq!(condition(&applied, "Ready")["reason"], "ComponentsMatched");
    t.wait_event("pdbpolicy/web", "PolicyApplied");
    let row = t.kubectl(&["get", "pdbp", "--no-headers"]);
    assert_eq!(row.split_whitespace().take(5).collect::<Vec<_>>(), ["web", "standard", "advisory", "50", "1"]);

    t.delete("deployment/web");
    let emptied = t.wait("pdbpolicy/web", |policy| policy["status"]["workloadCount"] == 0);
    assert!(emptied["status"]["appliedToWorkloads"].is_null());
    t.wait_event("pdbpolicy/web", "PolicyUpdated");
}
