//! Crashes, a frozen leader, missing rights and other writers.

use crate::{DOWNTIME, counts, downscaler, in_seconds, podless, schedule_namespace, wait_counts};
use jiff::Timestamp;
use trimtab_e2e::{Value, eventually, eventually_eq, json, name_of, start};

#[test]
fn a_kill_across_a_boundary_loses_no_count() {
    let t = start!();
    let names: Vec<_> = (1..=24).map(|replicas| (format!("deployment/app-{replicas}"), replicas)).collect();
    for (_, replicas) in &names {
        t.apply(podless(&format!("app-{replicas}"), *replicas));
    }
    // Slow enough that the kill falls between two writes. With no Lease, a new pod acts at once.
    let downscaler = downscaler(&t).arg("--qps=1").arg("--burst=1").without_arg("--leader-elect").private();
    let asleep = || t.list("deployments", "").iter().filter(|app| counts(app).0 == 0).count();

    schedule_namespace(&t, &format!("from {}", in_seconds(1)));
    eventually("some are asleep", asleep, |asleep| *asleep >= 2);
    downscaler.kill_and_stop();
    for app in t.list("deployments", "") {
        let wanted = name_of(&app).trim_start_matches("app-");
        assert!(counts(&app) == (0, Some(wanted)) || counts(&app) == (wanted.parse().unwrap(), None), "{app}");
    }

    downscaler.start();
    eventually_eq("all are asleep", asleep, names.len());
    downscaler.kill_and_stop();
    let morning = in_seconds(1);
    schedule_namespace(&t, &format!("until {morning}"));
    eventually("the boundary has passed", Timestamp::now, |now| *now > morning);
    assert_eq!(asleep(), names.len());

    downscaler.start();
    for (name, replicas) in &names {
        wait_counts(&t, name, (*replicas).into(), None);
    }
}

#[test]
fn a_standby_takes_over_and_the_old_leader_stands_down() {
    let t = start!(kubelets);
    let downscaler = downscaler(&t).replicas(2).private();
    let home = downscaler.namespace();
    let first = downscaler.leader();
    let leading = |pod: &String| downscaler.metrics_of(pod).sum("trimtab_leader", &[]) == Some(1.0);
    eventually_eq(
        "one of the two leads",
        || downscaler.pods().into_iter().filter(leading).collect::<Vec<_>>(),
        [first.clone()],
    );

    downscaler.signal(&first, "STOP");
    t.apply(podless("web", 2).annotation(DOWNTIME, "always"));
    wait_counts(&t, "deployment/web", 0, Some("2"));
    let second = downscaler.leader();
    assert_ne!(second, first);

    downscaler.signal(&first, "CONT");
    home.wait(&format!("pod/{first}"), |pod| pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0));
    downscaler.start();
    assert!(!leading(&first), "the old leader has ended, and came back as a standby");

    downscaler.scale(1);
    downscaler.leader();
    downscaler.stop();
    assert_eq!(home.get("lease/downscaler-lease")["spec"]["holderIdentity"], "", "SIGTERM releases the Lease");
}

#[test]
fn a_namespace_that_cannot_be_read_holds_back_only_its_own_workloads() {
    let t = start!();
    let (open, closed) = (t.name().to_owned(), t.another_namespace("closed"));
    t.apply(podless("web", 2).annotation(DOWNTIME, "always"));
    closed.apply(podless("web", 2).annotation(DOWNTIME, "always"));
    let limit_to_open = move |object: &mut Value| {
        let rules = object.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten();
        rules
            .filter(|rule| rule["resources"][0] == "namespaces")
            .for_each(|rule| rule["resourceNames"] = json!([open]));
    };
    let downscaler =
        downscaler(&t).arg(format!("--namespace={},{}", closed.name(), t.name())).edit(limit_to_open).private();

    t.wait_event("deployment/web", "ScaleDown");
    assert_eq!(counts(&closed.get("deployment/web")), (2, None));

    let rule = json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list", "watch"]});
    t.patch(
        &format!("clusterrole/{}", downscaler.namespace().name()),
        json!([{"op": "add", "path": "/rules/-", "value": rule}]),
    );
    wait_counts(&closed, "deployment/web", 0, Some("2"));
}

#[test]
fn a_refused_write_is_reported_and_retried() {
    let t = start!();
    let read_only = |object: &mut Value| {
        if object["kind"] == "ClusterRole" {
            object["rules"][0]["verbs"] = json!(["list", "watch"]);
        }
    };
    let downscaler = downscaler(&t).arg("--interval=1s").edit(read_only).private();
    t.apply(podless("web", 2).annotation(DOWNTIME, "always"));
    assert!(t.wait_event("deployment/web", "ScalingFailed").message.contains("forbidden"));

    let role = format!("clusterrole/{}", downscaler.namespace().name());
    t.patch(&role, json!([{"op": "add", "path": "/rules/0/verbs/-", "value": "patch"}]));
    wait_counts(&t, "deployment/web", 0, Some("2"));
    assert_eq!(t.events("deployment/web").iter().filter(|event| event.reason == "ScalingFailed").count(), 1);
}

#[test]
fn a_fight_ends_after_three_rounds_and_waking_goes_on() {
    let t = start!();
    let _downscaler = downscaler(&t).private();
    t.apply(podless("web", 5).annotation(DOWNTIME, "always"));
    for _ in 0..3 {
        wait_counts(&t, "deployment/web", 0, Some("5"));
        t.kubectl(&["patch", "deployment/web", "--field-manager=gitops", "--patch", r#"{"spec":{"replicas":2}}"#]);
    }

    assert!(t.wait_event("deployment/web", "ScalingConflict").message.starts_with("gitops keeps undoing"));
    assert_eq!(counts(&t.get("deployment/web")), (2, Some("5")));
    t.annotate("deployment/web", DOWNTIME, "never");
    wait_counts(&t, "deployment/web", 5, None);
}
