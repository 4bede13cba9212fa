//! The optional webhook. Its configuration has one fixed name, so one test covers it.

use crate::{DOWNTIME, counts, downscaler, podless, schedule_namespace, wait_counts};
use std::time::Duration;
use trimtab_e2e::{Manifest, Value, Workload, consistently, eventually, json, start};

#[test]
fn a_workload_written_during_downtime_starts_no_pod() {
    let t = start!(kubelets);
    schedule_namespace(&t, "always");
    let also_services = |object: &mut Value| {
        if let Some(rules) = object.pointer_mut("/webhooks/0/rules").and_then(Value::as_array_mut) {
            rules.push(
                json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"]}),
            );
        }
    };
    // With this grace period the controller itself puts nothing to sleep.
    let install = downscaler(&t).component("webhook").component("all-kinds").arg("--grace-period=1h");
    let downscaler = install.arg("--include-resources=deployments,services").edit(also_services).private();
    let mut answers_in_a_row = 0;
    let preview = || {
        let stored = t.create(podless("probe", 2).edit(|probe| probe["metadata"] = json!({"generateName": "probe-"})));
        answers_in_a_row = if counts(&stored) == (0, Some("2")) { answers_in_a_row + 1 } else { 0 };
        answers_in_a_row
    };
    eventually("the API server reaches the webhook", preview, |answers| *answers >= 3);

    assert_eq!(counts(&t.create(Workload::deployment("web").replicas(3))), (0, Some("3")));
    let from_git = Workload::deployment("web").replicas(2).objects().remove(0);
    let replaced = t.patch("deployment/web", json!([{"op": "remove", "path": "/metadata/annotations"}, {"op": "replace", "path": "/spec", "value": from_git["spec"]}]));
    assert_eq!(counts(&replaced), (0, Some("3")));
    t.wait("deployment/web", |web| web["status"]["observedGeneration"] == web["metadata"]["generation"]);
    consistently("no pod starts", Duration::from_secs(3), || t.list("pods", "app=web"), Vec::is_empty);

    let balancer = t.create(
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}",
    );
    assert_eq!(balancer["spec"]["type"], "ClusterIP");
    assert_eq!(counts(&t.create(podless("typo", 2).annotation(DOWNTIME, "sometimes"))), (2, None));
    let answered = |result| -> f64 {
        let of = |pod: &String| {
            downscaler
                .metrics_of(pod)
                .sum("kubedownscaler_validate_workload_admission_requests_total", &[("result", result)])
        };
        downscaler.pods().iter().filter_map(of).sum()
    };
    assert!(answered("mutated") >= 6.0 && answered("error") >= 1.0);

    t.annotate("deployment/web", DOWNTIME, "never");
    wait_counts(&t, "deployment/web", 3, None);
    t.wait_ready("app=web", 3);

    downscaler.stop();
    assert_eq!(counts(&t.create(podless("unwatched", 2))), (2, None), "with the webhook down, the API accepts writes");
}
