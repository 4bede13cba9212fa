//! Records what the controllers of this commit store, into `tests/fixtures/upgrade/v1`.

use jiff::Timestamp;
use trimtab_core::downscaler::WorkloadKind;
use trimtab_e2e::fixtures::pool::{OWNER, Pool, install};
use trimtab_e2e::fixtures::{canary, downscaler, pdb, vpa};
use trimtab_e2e::{Crd, Test, Value, Workload, json, name_of, repository, start};

/// Stores the objects as the API server has them, less their managed fields.
fn record(t: &Test, name: &str, mut objects: Vec<Value>, vms: &[Value]) {
    for object in &mut objects {
        object["metadata"].as_object_mut().expect("it has metadata").remove("managedFields");
    }
    let mut recording =
        json!({"recordedAt": format!("{:.0}", Timestamp::now()), "namespace": t.name(), "objects": objects});
    if !vms.is_empty() {
        recording["vms"] = json!(vms);
    }
    let file = repository().join(format!("tests/fixtures/upgrade/v1/{name}.json"));
    std::fs::write(file, format!("{recording:#}\n")).expect("the checkout is writable");
}

/// Unlike the items of a list, an object that is read alone states its kind.
fn all(t: &Test, resources: &[&str]) -> Vec<Value> {
    let of = |resource: &&str| {
        let listed = t.list(resource, "");
        listed.iter().map(|object| t.get(&format!("{resource}/{}", name_of(object)))).collect::<Vec<_>>()
    };
    resources.iter().flat_map(of).collect()
}

#[test]
fn a_canary_in_mid_run() {
    let t = start!(kubelets);
    let stage = canary::Stage::new(&t);
    t.apply(canary::deployment("web", 3));
    t.wait_ready("app=web", 3);
    let steps = json!([{"percent": 1}, {"percent": 50, "pause": "1h"}, {"percent": 100}]);
    let candidate = canary::sized("7m", "12Mi", "817m", "128Mi");
    t.apply(canary::canary("web", &candidate, &json!({"rollout": {"steps": steps}})));
    t.wait("rcan/web", |it| it["status"]["validation"]["step"] == 1 && it["status"]["phase"] == "Observing");
    stage.assert_settled();
    stage.controller.stop();
    record(&t, "canary-in-mid-run", all(&t, &["pods", "replicasets", "deployments", "rcan"]), &[]);
}

#[test]
fn a_canary_awaiting_persistence() {
    let t = start!(kubelets);
    let stage = canary::Stage::new(&t);
    t.apply(canary::deployment("web", 2));
    t.wait_ready("app=web", 2);
    t.apply(canary::canary(
        "web",
        &canary::sized("6m", "12Mi", "900m", "128Mi"),
        &json!({"rollout": canary::lingering()}),
    ));
    canary::wait_for(&t, "web", "Observing", "Pausing");
    t.annotate("rcan/web", "trimtab.dev/abort", "1");
    canary::wait_for(&t, "web", "Failed", "RevisionFailed");
    t.apply(canary::canary("web", &canary::sized("7m", "12Mi", "817m", "128Mi"), &json!({})));
    canary::wait_for(&t, "web", "AwaitingPersistence", "NoChange");
    canary::wait_released(&t, "deployment/web", "web");
    stage.controller.stop();
    record(&t, "canary-awaiting-persistence", all(&t, &["pods", "replicasets", "deployments", "rcan"]), &[]);
}

#[test]
fn a_policy_with_its_pdbs() {
    let t = start!();
    t.use_crd(Crd::LeaderWorkerSet);
    let operator = pdb::Operator::install(&t);
    t.apply(pdb::idle("web", 4).label("team", "shop"));
    t.apply(Workload::stateful_set("db").replicas(3).unschedulable().label("team", "shop"));
    t.apply(pdb::leader_worker_set("llm", 4, 8));
    t.apply(pdb::policy("shop", "standard", json!({"workloadSelector": {"matchLabels": {"team": "shop"}}})));
    for name in ["web", "db", "llm"] {
        t.wait(&format!("pdb/{name}-pdb"), |_| true);
    }
    t.wait("pdbpolicy/shop", |policy| policy["status"].to_string().contains("db-pdb"));
    pdb::assert_settled(&t, &operator);
    operator.stop();
    record(
        &t,
        "policy-with-pdbs",
        all(&t, &["deployments", "statefulsets", "leaderworkersets", "pdbpolicies", "pdb"]),
        &[],
    );
}

#[test]
fn a_vpa_with_an_eviction_round() {
    let t = start!(kubelets);
    let updater = vpa::updater(&t).arg("--eviction-backoff=1h").private();
    t.apply(Workload::deployment("web"));
    t.wait_ready("app=web", 1);
    vpa::autoscale(&t, "web", &json!({"minReplicas": 1}));
    t.wait_event("vpa/web", "EvictionBackoff");
    t.wait_ready("app=web", 1);
    trimtab_e2e::eventually_eq("the evicted pod is gone", || t.list("pods", "").len(), 1);
    updater.stop();
    record(&t, "vpa-with-eviction-round", all(&t, &["pods", "replicasets", "deployments", "vpa"]), &[]);
}

const BUILT_IN: &str = r"
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}, minReplicas: 3, maxReplicas: 5}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 50%, selector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, loadBalancerClass: example.com/lb, externalTrafficPolicy: Local, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {ingressClassName: nginx-2, defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: web}
spec: {scaleTargetRef: {name: worker}, triggers: [{type: cron, metadata: {}}]}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: paused, annotations: {autoscaling.keda.sh/paused-replicas: '2'}}
spec: {scaleTargetRef: {name: mailer}, triggers: [{type: cron, metadata: {}}]}
";

#[test]
fn a_sleeping_object_of_each_kind() {
    let t = start!();
    for crd in [Crd::LeaderWorkerSet, Crd::Rollout, Crd::ScaledObject] {
        t.use_crd(crd);
    }
    t.apply(BUILT_IN);
    t.apply(Workload::deployment("web").replicas(2).unschedulable());
    t.apply(Workload::stateful_set("db").replicas(3).unschedulable());
    t.apply(Workload::job("import").unschedulable());
    t.apply(Workload::cron_job("report", "0 0 29 2 *"));
    t.apply(Workload::daemon_set("agent").unschedulable());
    t.apply(Workload::custom("argoproj.io/v1alpha1", "Rollout", "web").replicas(5));
    t.apply(pdb::leader_worker_set("llm", 4, 8));
    let custom = [
        ("prometheuses", json!({"replicas": 2})),
        ("stacks", json!({"replicas": 3})),
        ("autoscalingrunnersets", json!({"minRunners": 4})),
        ("postgresqls", json!({"numberOfInstances": 2})),
        ("kafkaconnects", json!({"replicas": 4})),
        ("kafkamirrormaker2s", json!({"replicas": 5})),
        ("kafkabridges", json!({"replicas": 6})),
        ("gateways", json!({"gatewayClassName": "istio"})),
    ];
    for (plural, spec) in custom {
        let kind = &WorkloadKind::all().iter().find(|it| it.kind.plural == plural).expect("it can sleep").kind;
        let (group, version) = kind.api_version.split_once('/').expect("it has a group");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        t.apply(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": kind.crd_name(), "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind.name, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        }));
        let object =
            json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": "web"}, "spec": spec});
        trimtab_e2e::eventually("the kind is served", || t.try_apply(&object).is_ok(), |served| *served);
    }
    let kinds: Vec<_> = WorkloadKind::all().iter().map(|it| &*it.kind.plural).collect();
    record(&t, "objects-awake", all(&t, &kinds), &[]);

    downscaler::schedule_namespace(&t, "always");
    let install = downscaler::downscaler(&t).component("all-kinds");
    let controller = install.arg(format!("--include-resources={}", kinds.join(","))).private();
    let sleeps = |object: &Value| object["metadata"]["annotations"][downscaler::ORIGINAL].is_string();
    trimtab_e2e::eventually("all sleep", || all(&t, &kinds), |objects| objects.iter().all(sleeps));
    controller.stop();
    record(&t, "objects-asleep", all(&t, &kinds), &[]);
}

#[test]
fn a_pool_in_mid_drain() {
    let t = start!(kubelets);
    let Some(pool) = Pool::new(&t) else { return };
    let controller = install(&t, &pool.name).arg("--cluster-id=upgrade").private();
    let scaling = json!({"minNodes": 4, "maxNodes": 4, "scaleDownWindow": "1s", "ignoreStuckPods": true});
    let mut manifest = pool.manifest(&controller, "phantom", scaling);
    manifest["metadata"]["labels"][OWNER] = json!(pool.name);
    manifest["spec"]["infrastructure"]["dataDisk"] = json!({"sizeGiB": 10});
    manifest["spec"]["infrastructure"]["tags"] = json!({"team": "shop"});
    t.apply(manifest);
    pool.wait_for_machines(&["Running"; 4]);
    pool.edit(json!({"scaling": {"minNodes": 3}}));
    let nodes = pool.wait_for_machines(&["Running"; 3]);
    pool.edit(json!({"stateful": {"nodes": [{"name": nodes[2], "stopped": true}]}}));
    pool.wait_for_machines(&["Running", "Running", "Stopped"]);

    // No kubelet will ever end these pods, so the drain goes on.
    for (name, node) in ["first", "second"].into_iter().zip(&nodes) {
        let pod = Workload::pod(name).pod_annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "true");
        t.apply(pool.hosting(pod).edit_template(|pod| {
            pod["spec"]["nodeName"] = json!(node);
            pod["spec"]["terminationGracePeriodSeconds"] = json!(600);
        }));
    }
    pool.edit(json!({"scaling": {"minNodes": 1}}));
    pool.wait_for_machines(&["Draining", "Running", "Stopped"]);
    t.wait("pod/first", |pod| pod["metadata"]["deletionTimestamp"].is_string());
    controller.stop();

    let mut objects: Vec<_> = nodes.iter().map(|node| t.get(&format!("node/{node}"))).collect();
    objects.extend(all(&t, &["pods"]));
    objects.push(t.get(&pool.object));
    record(&t, "pool-in-mid-drain", objects, &pool.cloud.vms(&pool.name));
    t.kubectl(&["delete", "pods", "--all", "--force"]);
    controller.start();
    pool.delete();
}
