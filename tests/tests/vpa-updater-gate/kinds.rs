//! The other kinds that the updater reads: workloads besides Deployments, and LimitRanges.

use trimtab_e2e::start;

use super::*;

#[test]
fn the_pods_of_each_kind_but_a_job_are_evicted() {
    let t = start!(kubelets);
    let updater = updater(&t).arg("--min-replicas=1").private();
    t.apply(Workload::stateful_set("db"));
    t.apply(
        Workload::custom("v1", "ReplicationController", "old")
            .edit(|it| it["spec"]["selector"] = json!({"app": "old"})),
    );
    t.apply(Workload::cron_job("nightly", "0 0 * * *").edit(|it| it["spec"]["suspend"] = json!(true)));
    t.kubectl(&["create", "job", "nightly-now", "--from=cronjob/nightly"]);
    let node = json!({"kubernetes.io/hostname": t.wait_ready("app=db", 1)[0]["spec"]["nodeName"]});
    t.apply(Workload::daemon_set("agent").edit_template(|template| template["spec"]["nodeSelector"] = node));

    let targets = [
        ("apps/v1", "StatefulSet", "db"),
        ("v1", "ReplicationController", "old"),
        ("batch/v1", "CronJob", "nightly"),
        ("apps/v1", "DaemonSet", "agent"),
    ];
    for (api_version, kind, name) in targets {
        only_pod(&t, name);
        autoscale_target(&t, name, &json!({"apiVersion": api_version, "kind": kind, "name": name}), &json!({}));
    }
    for (_, kind, name) in targets {
        t.wait_event(&format!("vpa/{name}"), if kind == "CronJob" { "RunsToCompletion" } else { "EvictedPod" });
    }
    assert_eq!(evictions(&updater, "nightly").len(), 0);
    // The StatefulSet's new pod has the old one's name, and is told from it.
    t.wait_event("pod/db-0", "EvictionBackoff");
    assert_eq!(evictions(&updater, "db").len(), 1);
}

#[test]
fn a_limit_range_caps_the_target_until_it_is_deleted() {
    let t = start!(kubelets);
    t.apply(Workload::deployment("web").requests("10m", "24Mi").limits("100m", "48Mi"));
    let pod = only_pod(&t, "web");
    let spec = json!({"limits": [{"type": "Container", "max": {"cpu": "100m"}}]});
    t.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "cap"}, "spec": spec}));
    let updater = updater(&t).private();

    autoscale(&t, "web", &json!({"minReplicas": 1}));
    wait_skipped(&updater, "web", "UpToDate", 1);
    t.delete("limitrange/cap");
    wait_evicted(&t, &pod);
}

#[test]
fn no_pod_is_evicted_while_a_limit_range_cannot_be_decoded() {
    let t = start!(kubelets);
    deploy(&t, &[("web", 1)]);
    let pod = only_pod(&t, "web");
    let spec = json!({"limits": [{"type": "Container", "min": {"cpu": "-1"}}]});
    t.apply(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "odd"}, "spec": spec}));
    let updater = updater(&t).private();

    autoscale(&t, "web", &json!({"minReplicas": 1}));
    consistently("the pod stays", A_WHILE, || evictions(&updater, "web"), Vec::is_empty);
    t.delete("limitrange/odd");
    wait_evicted(&t, &pod);
}
