//! The updater and a pool evict a single replica, and pdb-operator has it replaced first.

use trimtab_e2e::fixtures::pdb::sole_guard;
use trimtab_e2e::fixtures::pool::Pool;
use trimtab_e2e::fixtures::traffic::{API, Client, api, wait_guarded, wait_replaced};
use trimtab_e2e::fixtures::vpa::autoscale;
use trimtab_e2e::{Lock, Test, json, start, text};

use crate::install::{API_SERVER, Installed, NODE_POOLS, PDB_OPERATOR, UPDATER};
use crate::shop::pool_of_one;

fn guard_and(t: &Test, evictor: &str) -> Installed {
    Installed::with(t, Some(Lock::shared(API_SERVER)), &[PDB_OPERATOR, evictor], |name, install| match name {
        PDB_OPERATOR => sole_guard(install),
        UPDATER => install.replicas(1).arg("--eviction-backoff=1h"),
        _ => install.replicas(1),
    })
}

#[test]
fn an_update_of_a_single_replica_loses_no_request() {
    let t = start!(kubelets);
    let installed = guard_and(&t, UPDATER);
    t.apply(api());
    wait_guarded(&t, installed.get(PDB_OPERATOR));
    let (mut client, old) = (Client::start(&t), t.wait_ready("app=api", 1).remove(0));

    autoscale(&t, "api", &json!({"updateMode": "Recreate", "minReplicas": 1}));
    wait_replaced(&t, &old);

    assert_eq!(client.failures("an update"), [""; 0]);
    t.wait_event("vpa/api", "EvictedPod");
    // The replacement is unchanged, as no admission controller runs here.
    t.wait_event("vpa/api", "EvictionBackoff");
    assert_eq!(installed.get(UPDATER).metrics().sum("vpa_updater_failed_eviction_attempts_total", &[]), None);
    assert!(!t.events("vpa/api").iter().any(|event| event.reason == "EvictionFailed"));
}

#[test]
fn a_scale_down_under_a_single_replica_loses_no_request() {
    let t = start!(kubelets);
    let installed = guard_and(&t, NODE_POOLS);
    let pool = Pool::holding(&t, None);
    let mut manifest = pool_of_one(&t, &installed, &pool, "kubelet", 2);
    manifest["spec"]["scaling"]["maxNodes"] = json!(2);
    t.apply(manifest);
    let machines = pool.wait_for_machines(&["Running", "Running"]);
    t.apply(pool.hosting(api()));
    wait_guarded(&t, installed.get(PDB_OPERATOR));
    let (mut client, old) = (Client::start(&t), t.wait_ready("app=api", 1).remove(0));
    let other = machines.iter().find(|name| *name != text(&old["spec"]["nodeName"])).expect("there are two");
    t.annotate(&format!("node/{other}"), "trimtab.dev/scale-down-disabled", "true");
    pool.wait_for_finding("blockers", "forbids its removal");

    pool.edit(json!({"scaling": {"minNodes": 1}}));
    assert_eq!(wait_replaced(&t, &old)["spec"]["nodeName"], *other);
    pool.wait_for_machines(&["Running"]);

    assert_eq!(client.failures("a scale-down"), [""; 0]);
    t.delete(API);
    pool.delete_by_force();
}
