//! No PDB is deleted on the word of a cache that lags.

use trimtab_e2e::fixtures::pdb::{Operator, TWO_SECONDS, idle, policy, scale, uid, wait_min_available};
use trimtab_e2e::proxy::{Flow, Proxy};
use trimtab_e2e::{Test, consistently, eventually_eq, json, start};

/// Makes `change` while the operator sees no change of `stalled`, and expects the PDB of `web` to outlast it.
fn assert_pdb_outlasts(t: &Test, stalled: &str, change: impl FnOnce()) {
    let proxy = Proxy::start(|_, forward| forward());
    let _operator = Operator::with(t, |install| install.replicas(1).behind(&proxy));
    t.apply(idle("web", 4));
    t.apply(policy("web", "standard", json!({})));
    let before = wait_min_available(t, "web-pdb", "50%");
    eventually_eq("its watch is stalled", || proxy.set_flow(stalled, Flow::Stalled), 1);

    change();
    let pdb = || t.find("pdb/web-pdb").as_ref().map(uid).cloned();
    consistently("the PDB stays", 2 * TWO_SECONDS, pdb, |seen| seen.as_ref() == Some(uid(&before)));

    proxy.set_flow(stalled, Flow::Passing);
    scale(t, "deployment/web", 1);
    t.wait_gone("pdb/web-pdb");
}

#[test]
fn a_pdb_stays_when_its_workload_moves_to_a_policy_that_the_cache_lacks() {
    let t = start!();
    assert_pdb_outlasts(&t, "pdbpolicies", || {
        t.apply(policy("shop", "standard", json!({})));
        t.apply(idle("web", 4).label("app", "shop"));
    });
}

#[test]
fn a_pdb_stays_when_its_old_policy_goes_and_the_cache_lacks_its_workloads_new_label() {
    let t = start!();
    assert_pdb_outlasts(&t, "deployments", || {
        t.apply(policy("shop", "standard", json!({})));
        t.apply(idle("web", 4).label("app", "shop"));
        t.delete("pdbpolicy/web");
    });
}
