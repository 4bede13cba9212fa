//! All five, installed as they ship, through a weekend.

use std::collections::BTreeMap;

use trimtab_e2e::fixtures::downscaler::{in_seconds, schedule_namespace, wait_counts};
use trimtab_e2e::fixtures::pdb::{CLASS, MANAGED};
use trimtab_e2e::fixtures::pool::Pool;
use trimtab_e2e::fixtures::vpa::autoscale;
use trimtab_e2e::{Test, Value, Workload, eventually, eventually_eq, json, name_of, start};

use crate::install::{ALL, Installed};
use crate::shop::{Shop, pool_of_one};

#[test]
fn after_a_weekend_every_count_budget_and_node_is_as_before() {
    let t = start!(kubelets);
    let installed = Installed::new(&t, &ALL);
    let pool = Pool::holding(&t, None);
    let shop = Shop::open(&t, &pool, pool_of_one(&t, &installed, &pool, "kubelet", 0), "Stop");
    t.apply(Workload::deployment("api").replicas(3).annotation(CLASS, "mission-critical"));
    t.apply(Workload::deployment("parked").replicas(0).annotation(CLASS, "standard"));
    let on_call = Workload::deployment("on-call").replicas(2).annotation("downscaler/exclude", "true");
    t.apply(on_call.annotation(CLASS, "standard"));
    autoscale(&t, "api", &json!({"updateMode": "InPlaceOrRecreate"}));

    shop.wait_awake();
    wait_resized(&t);
    eventually_eq("the number of budgets", || t.list("pdb", MANAGED).len(), 3);
    let is_identified = |nodes: &Vec<Value>| nodes.iter().all(|node| node["spec"]["providerID"].is_string());
    eventually("the cloud has named the Node's VM", || pool.nodes(), is_identified);
    let friday = state(&t, &pool);
    let on_call = t.wait_ready("app=on-call", 2);

    let evening = in_seconds(2);
    schedule_namespace(&t, &format!("from {evening}"));
    shop.wait_interrupted();
    shop.wait_asleep();
    wait_counts(&t, "deployment/api", 0, Some("3"));
    let budgets = || t.list("pdb", "").iter().map(|pdb| name_of(pdb).to_owned()).collect::<Vec<_>>();
    eventually_eq("the budgets that are left", budgets, ["on-call-pdb"]);

    schedule_namespace(&t, &format!("{evening}-{}", in_seconds(2)));
    shop.wait_awake();
    wait_resized(&t);
    eventually_eq("Monday is like Friday", || state(&t, &pool), friday);
    assert_eq!(pool.calls(), ["launch", "stop", "start"]);
    assert_eq!(t.pods("app=on-call"), on_call);
    shop.close();
}

/// New pods start from the template, as no admission controller runs here.
fn wait_resized(t: &Test) {
    let is_resized = |pod: &Value| pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"] == "20m";
    let all_are = |pods: &Vec<Value>| pods.len() == 3 && pods.iter().all(is_resized);
    eventually("the pods of api have their recommendation", || t.pods("app=api"), all_are);
}

/// The specs of the workloads, the budgets and the pool's Nodes.
fn state(t: &Test, pool: &Pool<'_>) -> BTreeMap<String, Value> {
    let mut nodes = pool.nodes();
    for spec in nodes.iter_mut().filter_map(|node| node["spec"].as_object_mut()) {
        // On kind, a Node that registers again gets another range for its pods.
        spec.retain(|field, _| !field.starts_with("podCIDR"));
        // Kubernetes removes this taint some seconds after a Node is Ready.
        if let Some(Value::Array(taints)) = spec.get_mut("taints") {
            taints.retain(|taint| taint["key"] != "node.kubernetes.io/not-ready");
        }
    }
    let objects = [t.list("deployments", ""), t.list("pdb", ""), nodes].concat();
    objects.iter().map(|object| (name_of(object).to_owned(), object["spec"].clone())).collect()
}
