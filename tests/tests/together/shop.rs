//! A workload that concerns four controllers: it can sleep, and has a budget, a canary in a run and a pool to itself.

use trimtab_e2e::fixtures::canary::{HOLD, canary, candidate, deployment, lingering, wait_for};
use trimtab_e2e::fixtures::downscaler::wait_counts;
use trimtab_e2e::fixtures::pdb::{CLASS, wait_min_available};
use trimtab_e2e::fixtures::pool::{OWNER, Pool};
use trimtab_e2e::{Test, Value, eventually_eq, json};

use crate::install::{Installed, NODE_POOLS};

pub const WEB: &str = "deployment/web";

pub struct Shop<'a> {
    pool: &'a Pool<'a>,
    t: &'a Test,
    /// What becomes of the machine at night: `Stop` or `Terminate`.
    action: &'a str,
}

impl<'a> Shop<'a> {
    /// `manifest` is that of the pool, from [`pool_of_one`].
    pub fn open(t: &'a Test, pool: &'a Pool<'a>, mut manifest: Value, action: &'a str) -> Self {
        manifest["spec"]["scaling"]["scaleDownAction"] = json!(action);
        t.apply(manifest);
        t.apply(pool.hosting(deployment("web", 2).annotation(CLASS, "standard")));
        t.apply(canary("web", &candidate(), &json!({"rollout": lingering()})));
        Self { pool, t, action }
    }

    /// Returns the machine's name.
    pub fn wait_awake(&self) -> String {
        wait_counts(self.t, WEB, 2, None);
        wait_min_available(self.t, "web-pdb", "50%");
        let machine = self.pool.wait_for_machines(&["Running"]).remove(0);
        self.t.wait_ready("app=web", 2);
        wait_for(self.t, "web", "Observing", "Pausing");
        self.pool.wait_for_no_cordon();
        assert_eq!(self.pool.cloud.vms(&self.pool.name).len(), 1);
        machine
    }

    /// The budget would hold up the last drain.
    pub fn close(self) {
        self.t.delete(WEB);
        self.t.wait_gone("pdb/web-pdb");
        self.pool.delete_by_force();
    }

    pub fn wait_interrupted(&self) {
        let status = wait_for(self.t, "web", "Waiting", "ScaledToZero");
        assert_eq!(status["validation"]["rollback"]["denied"].as_bool(), Some(false), "{status}");
        assert!(status["recommendation"]["failedRevisions"][0].is_null(), "{status}");
        self.t.wait(WEB, |web| web["metadata"]["annotations"][HOLD].is_null());
    }

    pub fn wait_asleep(&self) {
        wait_counts(self.t, WEB, 0, Some("2"));
        self.t.wait_gone("pdb/web-pdb");
        let (machines, vms): (&[_], &[_]) =
            if self.action == "Stop" { (&["Stopped"], &["stopped"]) } else { (&[], &[]) };
        self.pool.wait_for_machines(machines);
        let states: Vec<_> = self.pool.cloud.vms(&self.pool.name).iter().map(|vm| vm["state"].clone()).collect();
        assert_eq!(states, vms);
        eventually_eq("the pool's Node is gone", || self.pool.nodes().len(), 0);
    }
}

/// A pool of at most one machine, which comes and goes within seconds.
pub fn pool_of_one(t: &Test, installed: &Installed, pool: &Pool<'_>, machines: &str, min_nodes: u32) -> Value {
    let scaling = json!({
        "minNodes": min_nodes, "maxNodes": 1, "cpuTargetPercent": 100,
        "pendingPodsGracePeriod": "1s", "scaleDownWindow": "2s",
    });
    let mut manifest = pool.manifest(installed.get(NODE_POOLS), machines, scaling);
    manifest["metadata"]["labels"][OWNER] = json!(t.name());
    manifest
}
