//! Several controllers at once, each confined to the test's namespace and pools.

use std::{panic, thread};

use trimtab_e2e::fixtures::{canary, downscaler, pdb, pool, vpa};
use trimtab_e2e::{Controller, Crd, Install, Lock, Namespace, Test, eventually_eq};

pub const CANARY: &str = "resource-canary";
pub const DOWNSCALER: &str = "downscaler";
pub const NODE_POOLS: &str = "nodepool-autoscaler";
pub const PDB_OPERATOR: &str = "pdb-operator";
pub const UPDATER: &str = vpa::NAME;
pub const ALL: [&str; 5] = [CANARY, DOWNSCALER, NODE_POOLS, PDB_OPERATOR, UPDATER];

/// The lock of the test that restarts it.
pub const API_SERVER: &str = "api-server";

pub struct Installed {
    pub controllers: Vec<Controller>,
    _locks: Vec<Lock>,
}

impl Installed {
    /// In pods, with one replica each.
    pub fn new(t: &Test, names: &[&str]) -> Self {
        Self::with(t, Some(Lock::shared(API_SERVER)), names, |_, install| install.replicas(1))
    }

    pub fn with(
        t: &Test,
        api_server: Option<Lock>,
        names: &[&str],
        adjust: impl Fn(&str, Install) -> Install + Sync,
    ) -> Self {
        let locks = api_server.into_iter().chain([pool::CRD, pdb::POLICY_CRD, canary::CRD].map(Lock::shared));
        let locks = locks.collect();
        t.use_crd(Crd::VerticalPodAutoscaler);
        remove_shipped(PDB_OPERATOR);

        let controllers = side_by_side(names, |name| adjust(name, confined(t, name)).private());
        Self { controllers, _locks: locks }
    }

    pub fn get(&self, name: &str) -> &Controller {
        self.controllers.iter().find(|controller| controller.name() == name).expect("the controller is installed")
    }
}

/// Does `work` for each item on a thread of its own. A panic in one is passed on when all have ended.
pub fn side_by_side<I: Send, O: Send>(items: impl IntoIterator<Item = I>, work: impl Fn(I) -> O + Sync) -> Vec<O> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    })
}

fn confined(t: &Test, name: &str) -> Install {
    match name {
        DOWNSCALER => downscaler::downscaler(t),
        NODE_POOLS => pool::install(t, t.name()).arg("--api-addr="),
        // Replacements come back unchanged here, which the eviction back-off would hold against them.
        UPDATER => vpa::updater(t).arg("--leader-elect").arg("--eviction-backoff=0").arg("--eviction-tolerance=1"),
        _ => t.controller(name).arg(format!("--watch-namespace={}", t.name())),
    }
}

/// An instance that an earlier suite has left sees every namespace, and would do the work of the one under test.
fn remove_shipped(name: &str) {
    let home = Namespace::named(format!("trimtab-{name}"));
    home.delete(&format!("deployment/{name}"));
    eventually_eq("the shipped instance has ended", || home.list("pods", "").len(), 0);
}
