//! `why`, `wake`, `sleep`, `restore` and `status`.

use crate::Plugin;
use std::time::Duration;
use trimtab_e2e::fixtures::downscaler::{DOWNTIME, ORIGINAL, counts, downscaler, wait_counts};
use trimtab_e2e::fixtures::vpa;
use trimtab_e2e::{Value, Workload, eventually, items, json, name_of, start, text};

fn column(rows: &Value, field: &str) -> Value {
    items(rows).iter().map(|row| row[field].clone()).collect()
}

#[test]
fn an_eviction_is_explained_after_its_pod_and_its_events_are_gone() {
    let t = start!(kubelets);
    let updater = vpa::updater(&t).private();
    t.apply(Workload::deployment("web").requests("10m", "16Mi"));
    let pod = format!("pod/{}", name_of(&t.wait_ready("app=web", 1)[0]));
    vpa::autoscale(&t, "web", &json!({"updateMode": "Recreate", "minReplicas": 1}));
    t.wait_gone(&pod);
    t.wait_ready("app=web", 1);
    t.patch("vpa/web", json!({"spec": {"updatePolicy": {"updateMode": "Off"}}}));
    updater.assert_quiet(Duration::from_secs(1));
    t.kubectl(&["delete", "events", "--all"]);

    let plugin = Plugin::beside(&t, &[&updater]);
    for object in [&*pod, "deploy/web"] {
        plugin.run(&["why", object]);
        let action = plugin.json(&["why", object])["actions"][0].take();
        assert_eq!((text(&action["controller"]), text(&action["source"])), (vpa::NAME, "verticalpodautoscaler/web"));
        assert!(text(&action["message"]).contains("20m") && action.to_string().contains(&pod[4..]), "{action}");
    }
    // The record costs a settled cluster nothing, not even after a restart.
    let version = || t.get("vpa/web")["metadata"]["resourceVersion"].take();
    let before = version();
    updater.stop();
    updater.start();
    updater.assert_quiet(Duration::from_secs(2));
    assert_eq!(version(), before);
    assert!(plugin.try_run(&["why", "deploy/wbe", "-n", t.name()]).unwrap_err().contains("does not exist"));
}

#[test]
fn the_admin_of_a_namespace_wakes_it_and_puts_it_to_sleep() {
    let t = start!();
    let downscaler = downscaler(&t).replicas(1).private();
    t.apply(Workload::deployment("web").replicas(2).unschedulable().annotation(DOWNTIME, "always"));
    t.apply(Workload::deployment("api").unschedulable());
    wait_counts(&t, "deployment/web", 0, Some("2"));
    let plugin = Plugin::beside(&t, &[&downscaler]);
    plugin.run(&["status"]);
    let status = plugin.json(&["status"]);
    assert_eq!((items(&status["controllers"]).len(), column(&status["asleep"], "name")), (5, json!(["web"])));

    t.kubectl(&["create", "rolebinding", "developer", "--clusterrole=admin", "--user", t.name()]);
    let as_admin = |command, length| plugin.try_run(&[command, t.name(), "--for", length, "--as", t.name()]);
    eventually("the role is in force", || as_admin("wake", "1h"), Result::is_ok).unwrap();
    wait_counts(&t, "deployment/web", 2, None);
    as_admin("sleep", "1h").unwrap();
    wait_counts(&t, "deployment/web", 0, Some("2"));
    wait_counts(&t, "deployment/api", 0, Some("1"));

    plugin.run(&["why", "deployment/web"]);
    let story = plugin.json(&["why", "deployment/web"]);
    assert_eq!(column(&story["actions"], "action"), json!(["ScaleUp", "ScaleDown"]), "{story:#}");
    assert!(column(&story["next"], "reason").to_string().contains("Override"), "{story:#}");

    // Once that runs out, each has its own schedule again.
    as_admin("sleep", "1s").unwrap();
    wait_counts(&t, "deployment/api", 1, None);
    wait_counts(&t, "deployment/web", 0, Some("2"));
    t.wait_event("deployment/api", "ScaleUp");
    downscaler.assert_quiet(Duration::from_secs(2));
}

#[test]
fn restore_wakes_one_namespace_for_good() {
    let t = start!();
    let (downscaler, other) = (downscaler(&t).replicas(1).private(), t.another_namespace("other"));
    t.apply(Workload::deployment("web").replicas(2).unschedulable());
    other.apply(Workload::deployment("web").replicas(0).annotation(ORIGINAL, "3"));
    let plugin = Plugin::beside(&t, &[&downscaler]);
    plugin.run(&["sleep", t.name()]);
    wait_counts(&t, "deployment/web", 0, Some("2"));
    downscaler.stop();

    assert_eq!(column(&plugin.json(&["restore", "--dry-run"])["changed"], "change"), json!(["replicas 0 → 2"]));
    assert_eq!(counts(&t.get("deployment/web")), (0, Some("2")));
    assert!(plugin.run(&["restore"]).contains("replicas 0 → 2"));

    let web = t.get("deployment/web");
    assert_eq!(counts(&web), (2, None));
    assert_eq!(web["metadata"]["annotations"]["trimtab.dev/asleep-until"], Value::Null);
    assert_eq!(counts(&other.get("deployment/web")), (0, Some("3")));
}
