//! Disruption budgets, and the groups of a LeaderWorkerSet.

use jiff::SignedDuration;
use trimtab_core::leader_worker_set::{GROUP_INDEX_LABEL, NAME_LABEL, SIZE_ANNOTATION};
use trimtab_e2e::{start, text, timed};

use super::*;

/// Applies a budget for the one pod of each of `apps`, and waits until its status counts those pods.
fn protect(t: &Test, name: &str, apps: &[&str], min_available: u32) {
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]});
    let spec = json!({"minAvailable": min_available, "selector": selector});
    t.apply(
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}),
    );
    t.wait(&format!("pdb/{name}"), |pdb| {
        pdb["status"]["observedGeneration"] == pdb["metadata"]["generation"]
            && pdb["status"]["expectedPods"] == apps.len()
    });
}

fn first_pod(t: &Test, app: &str) -> String {
    name_of(&t.pods(&format!("app={app}"))[0]).to_owned()
}

/// Has the API server refuse to evict the pod of `app`, by an admission policy, which the updater cannot foresee.
fn refuse_evictions(t: &Test, app: &str) {
    let (name, pod) = (t.name(), first_pod(t, app));
    let apply = |kind: &str, spec: Value| {
        t.apply(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}))
    };
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let validation = json!({"expression": format!("request.name != '{pod}'"), "message": "this pod stays"});
    apply(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
    );
    let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    apply(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": name, "validationActions": ["Deny"], "matchResources": here}),
    );
    let is_refused = |seen: &Result<(), String>| seen.as_ref().is_err_and(|why| why.contains("this pod stays"));
    eventually("the policy is in force", || t.dry_run_eviction(&pod), is_refused).expect_err("it is");
}

#[test]
fn a_refused_eviction_delays_no_other_vpa_and_is_not_retried_hot() {
    let t = start!(kubelets);
    // There is one token for the whole test, so the other VPA moves only if a refusal costs none.
    let updater = updater(&t).arg("--eviction-rate-limit=0.0001").private();
    deploy(&t, &[("web", 1), ("stuck", 1)]);
    let web = only_pod(&t, "web");
    refuse_evictions(&t, "stuck");

    autoscale(&t, "stuck", &json!({"minReplicas": 1}));
    let event = t.wait_event("vpa/stuck", "EvictionFailed");
    assert!(event.type_ == "Warning" && event.message.contains("this pod stays"), "{event:?}");
    let tries = eventually("the eviction is retried", || evictions(&updater, "stuck"), |tries| tries.len() >= 2);
    assert!(tries[1].at.duration_since(tries[0].at) >= SignedDuration::from_secs(5), "{tries:?}");
    assert!(t.get("vpa/stuck")["metadata"]["annotations"][ROUND].is_null());

    autoscale(&t, "web", &json!({}));
    let edited = Timestamp::now();
    set_min_replicas(&t, "web", 1);
    timed("from minReplicas: 1 to the eviction, beside a blocked VPA", edited, PROMPT, || wait_evicted(&t, &web));
    let failed =
        || updater.metrics().sum("vpa_updater_failed_eviction_attempts_total", &[("reason", "EvictionFailed")]);
    eventually("both tries are counted", failed, |count| *count >= Some(2.0));
}

#[test]
fn no_eviction_is_tried_that_the_api_server_would_refuse() {
    let t = start!(kubelets);
    let never_ready = json!({"tcpSocket": {"port": 1}, "periodSeconds": 3600});
    t.apply(Workload::deployment("unready").edit_container(|container| container["readinessProbe"] = never_ready));
    deploy(&t, &[("web", 1), ("twice", 1)]);
    let is_running = |pods: &Vec<Value>| pods.iter().any(|pod| pod["status"]["phase"] == "Running");
    eventually("the unready pod runs", || t.pods("app=unready"), is_running);
    let [web, twice, unready] = ["web", "twice", "unready"].map(|app| format!("pod/{}", first_pod(&t, app)));
    protect(&t, "web", &["web"], 1);
    protect(&t, "unready", &["unready"], 1);
    protect(&t, "first", &["twice"], 0);
    protect(&t, "second", &["twice"], 0);
    let updater = updater(&t).private();

    for (app, pod, cause) in [
        ("web", &web, "PodDisruptionBudget web has 0 disruptions left"),
        ("twice", &twice, "more than one PodDisruptionBudget selects the pod (first, second)"),
        ("unready", &unready, "unhealthyPodEvictionPolicy: AlwaysAllow"),
    ] {
        autoscale(&t, app, &json!({"minReplicas": 1}));
        let event = t.wait_event(pod, "PdbBlocked");
        assert!(event.message.contains(cause), "{event:?}");
        assert!(evictions(&updater, app).is_empty());
        assert!(t.try_evict(&first_pod(&t, app)).is_err(), "the API server would evict {app}");
    }

    t.patch("pdb/unready", json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}));
    wait_evicted(&t, &unready);
    t.patch("pdb/web", json!({"spec": {"minAvailable": 0}}));
    wait_evicted(&t, &web);
}

#[test]
fn two_vpas_under_one_budget_restart_their_pods_in_turn() {
    let t = start!(kubelets);
    let apps = ["cart", "web"];
    for app in apps {
        // It ignores SIGTERM, and so stays Ready for a while after its resize.
        let slow = Workload::deployment(app).requests("10m", "24Mi").script("exec sleep 86400");
        let slow = slow.edit_template(|template| template["spec"]["terminationGracePeriodSeconds"] = json!(3));
        let policy = json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
        t.apply(slow.edit_container(|container| container["resizePolicy"] = policy));
    }
    let pods = apps.map(|app| only_pod(&t, app));
    protect(&t, "both", &apps, 1);
    t.wait("pdb/both", |pdb| pdb["status"]["disruptionsAllowed"] == 1);

    // Both VPAs are due when the updater starts, so their passes run side by side.
    let install = updater(&t);
    for app in apps {
        autoscale(&t, app, &json!({"updateMode": "InPlace", "minReplicas": 1}));
    }
    let updater = install.private();

    let restarted = pods.map(|pod| {
        let since = |pod: &Value| {
            let status = &pod["status"]["containerStatuses"][0];
            text(&status["state"]["running"]["startedAt"]).parse().ok().filter(|_| status["restartCount"] == 1)
        };
        since(&t.wait(&pod, |pod| since(pod).is_some()))
    });
    let has_both = |calls: &Vec<Request>| apps.iter().all(|app| calls.iter().any(|call| call.name.starts_with(app)));
    let resizes = eventually("both are in the audit log", || calls(&updater, "pods/resize", ""), has_both);
    let last: Option<Timestamp> = resizes.iter().map(|call| call.at).max();
    assert!(restarted.into_iter().min() <= Some(last), "back at {restarted:?}: {resizes:?}");
}

#[test]
fn one_group_of_a_leader_worker_set_goes_even_with_a_vpa_for_each() {
    let t = start!(kubelets);
    let groups = [("zero", "0"), ("one", "1")];
    for (name, index) in groups {
        let group = Workload::deployment(name).replicas(2).pod_annotation(SIZE_ANNOTATION, "2");
        t.apply(group.pod_label(NAME_LABEL, "llm").pod_label(GROUP_INDEX_LABEL, index));
    }
    t.wait_ready(&format!("{NAME_LABEL}=llm"), 4);
    forbid_new_pods(&t);

    // Both VPAs are due when the updater starts, so their passes run side by side.
    let install = updater(&t);
    for (name, _) in groups {
        autoscale(&t, name, &json!({}));
    }
    let updater = install.private();
    let first = eventually("a pod is evicted", || evictions(&updater, ""), |calls| !calls.is_empty());
    let spared = if first[0].name.starts_with("zero") { "one" } else { "zero" };
    t.wait_event(&format!("vpa/{spared}"), "GroupDisrupted");
    consistently("the other group stays whole", A_WHILE, || evictions(&updater, spared), Vec::is_empty);
}
