//! The real controllers of commit f23e42b start some work, `kubectl apply` upgrades them, and today's finish it.

use trimtab_e2e::fixtures::downscaler::{DOWNTIME, counts, wait_counts};
use trimtab_e2e::fixtures::pool::Pool;
use trimtab_e2e::fixtures::traffic::{self, Client};
use trimtab_e2e::fixtures::{canary, manifests, pdb, vpa};
use trimtab_e2e::{Crd, Namespace, Test, Value, Workload, eventually, items, json, name_of, start};

/// Checks that the work is as it was left, and sees it to its end.
type Finish<'a> = Box<dyn FnOnce() + 'a>;

#[test]
fn work_in_flight_carries_on_across_a_rolling_upgrade() {
    let t = start!(kubelets);
    t.use_crd(Crd::VerticalPodAutoscaler);
    vpa::renew_admission_lease(&t);
    let [earlier, today] = [manifests::of_earlier_release(), manifests::of_today(&t)].map(|it| with_flags(&t, it));
    manifests::delete(&today);
    manifests::apply(&earlier);
    manifests::wait_rolled_out();
    let work = [sleep, budget, eviction_round, canary_run, drain].map(|begin| begin(&t));

    manifests::apply(&today);
    manifests::wait_rolled_out();

    for finish in work {
        finish();
    }
    manifests::delete(&[earlier, today].concat());
}

/// Adds flags that both releases have, which shorten their waits.
fn with_flags(t: &Test, mut objects: Vec<Value>) -> Vec<Value> {
    let lease = format!("--admission-controller-status-lease-name={}", t.name());
    for deployment in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
        let flags: &[&str] = match name_of(deployment) {
            "downscaler" => &["--grace-period=0"],
            "nodepool-autoscaler" => &["--check-interval=2s", "--metrics-max-age=90s"],
            "vpa-updater-gate" => &[&lease, "--admission-controller-status-lease-timeout=1h", "--eviction-backoff=1h"],
            _ => &[],
        };
        let args = &mut deployment["spec"]["template"]["spec"]["containers"][0]["args"];
        *args = items(args).iter().cloned().chain(flags.iter().map(|flag| json!(flag))).collect();
    }
    objects
}

fn sleep(t: &Test) -> Finish<'_> {
    t.apply(pdb::idle("shop", 3).annotation(DOWNTIME, "always"));
    let before = wait_counts(t, "deployment/shop", 0, Some("3"));
    Box::new(move || {
        let after = t.get("deployment/shop");
        assert_eq!(
            (counts(&after), &after["metadata"]["generation"]),
            (counts(&before), &before["metadata"]["generation"])
        );
        t.annotate("deployment/shop", DOWNTIME, "never");
        wait_counts(t, "deployment/shop", 3, None);
    })
}

/// The earlier release had no surge, so the single replica also shows that the new webhook has taken over.
fn budget(t: &Test) -> Finish<'_> {
    t.apply(pdb::idle("db", 4));
    t.apply(pdb::policy("db", "standard", json!({})));
    t.apply(traffic::api());
    let before = pdb::wait_min_available(t, "db-pdb", "50%");
    Box::new(move || {
        t.apply(pdb::policy("db", "high-availability", json!({})));
        assert_eq!(pdb::uid(&pdb::wait_min_available(t, "db-pdb", "75%")), pdb::uid(&before));

        let (mut client, pod) = (Client::start(t), t.wait_ready("app=api", 1).remove(0));
        eventually("the pod is evicted", || t.try_evict(name_of(&pod)), Result::is_ok).expect("it is");
        traffic::wait_replaced(t, &pod);
        assert_eq!(client.failures("an eviction after the upgrade"), [""; 0]);
    })
}

/// With no admission controller the replacement comes back unchanged, and the updater backs off.
fn eviction_round(t: &Test) -> Finish<'_> {
    t.apply(Workload::deployment("worker"));
    let first = t.wait_ready("app=worker", 1).remove(0);
    vpa::autoscale(t, "worker", &json!({"minReplicas": 1}));
    t.wait_gone(&format!("pod/{}", name_of(&first)));
    let second = format!("pod/{}", name_of(&t.wait_ready("app=worker", 1)[0]));
    Box::new(move || {
        assert_eq!(t.get(&second)["metadata"]["deletionTimestamp"], Value::Null);
        t.annotate("vpa/worker", "trimtab.dev/eviction-round", Value::Null);
        t.wait_gone(&second);
    })
}

fn canary_run(t: &Test) -> Finish<'_> {
    t.apply(canary::deployment("web", 2));
    t.wait_ready("app=web", 2);
    t.apply(canary::canary("web", &canary::candidate(), &json!({"rollout": canary::lingering()})));
    let before = canary::wait_for(t, "web", "Observing", "Pausing");
    Box::new(move || {
        let shorten =
            |step| json!({"op": "replace", "path": format!("/spec/rollout/steps/{step}/pause"), "value": "1s"});
        t.patch("rcan/web", json!([shorten(0), shorten(1)]));
        let after = canary::wait_for(t, "web", "AwaitingPersistence", "NoChange");
        assert!(before["validation"]["startedAt"].is_string());
        assert_eq!(after["validation"]["startedAt"], before["validation"]["startedAt"], "it is the same run");
        assert!(canary::wait_sized(t, "web", 2, &canary::candidate()).iter().all(|pod| canary::restarts(pod) == 0));
        canary::wait_for_webhook(t, "deployment/web", &canary::candidate());
        t.delete("rcan/web");
        t.wait_gone("rcan/web");
    })
}

/// The nodes have no kubelet to end an evicted pod, so the drain lasts until the test deletes that.
fn drain(t: &Test) -> Finish<'_> {
    let (pool, home) = (Pool::new(t), Namespace::named("trimtab-nodepool-autoscaler"));
    let scaling = json!({"minNodes": 2, "maxNodes": 2, "scaleDownWindow": "1s", "ignoreStuckPods": true});
    t.apply(pool.manifest_in(&home, "phantom", scaling));
    for node in pool.wait_for_machines(&["Running"; 2]) {
        let pod = Workload::pod(&node).pod_annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "true");
        t.apply(pool.hosting(pod.pod_label("pool", "true")).edit_template(|pod| pod["spec"]["nodeName"] = json!(node)));
    }
    pool.edit(json!({"scaling": {"minNodes": 1}}));
    let is_evicted = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    let evicted =
        eventually("a pod is evicted", || t.list("pods", "pool=true").into_iter().find(is_evicted), Option::is_some);
    Box::new(move || {
        let draining = name_of(evicted.as_ref().expect("there is one"));
        pool.wait_for_machines(&["Draining", "Running"]);
        pool.assert_calls_stay(&["launch"; 2]);
        t.kubectl(&["delete", "pod", draining, "--force"]);
        assert_ne!(pool.wait_for_machines(&["Running"]), [draining]);
        assert_eq!(pool.calls(), ["launch", "launch", "terminate"]);
        t.kubectl(&["delete", "pods", "--selector=pool=true", "--force"]);
        pool.delete();
    })
}
