//! The running controller: its tasks, and what they share.

use crate::cli::Cli;
use crate::metrics::Counters;
use crate::progress::RETRY;
use crate::report::Reporter;
use crate::watch::Cluster;
use crate::{guard, metrics};
use jiff::Timestamp;
use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;
use trimtab_core::object::{Kind, Meta, Text};
use trimtab_runtime::queue::Reconciled;
use trimtab_runtime::{Api, ApiError, App, Events, Patch, Queue, Settings, Workers};

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Task {
    /// The PDBs of one namespace. They are decided together, as they may not overlap.
    Namespace(Text),
    /// The status of all policies.
    Policies,
    /// All of the above.
    Everything,
}

pub struct Controller {
    pub api: Api,
    pub events: Events,
    pub cluster: Arc<Cluster>,
    pub counters: Counters,
    pub reporter: Reporter,
    pub dry_run: bool,
    /// When the status of policies was last summed up.
    pub summed_at: Cell<Timestamp>,
    queue: Queue<Task>,
}

pub async fn run(cli: &Cli) -> anyhow::Result<()> {
    let mut app = App::start(&cli.common, Settings::new(crate::NAME)).await?;
    let queue = Queue::default();
    let cluster = Cluster::watch(&mut app, cli.watch.namespace(), cli.settings(), &queue);
    let counters = Counters::new(&app.metrics);
    guard::start(&mut app, cli, &cluster, counters.evictions.clone()).await?;

    // Only the replica that acts has gauges, so that a sum over pods counts each workload once.
    let acting = Arc::new(AtomicBool::new(false));
    let (measured, measuring) = (cluster.clone(), acting.clone());
    app.metrics.gauges(move |gauges| {
        if measuring.load(Relaxed) && measured.is_known() {
            metrics::measure(&measured, gauges);
        }
    });

    let controller = Controller {
        api: app.api.clone(),
        events: app.events.clone(),
        cluster,
        reporter: Reporter::new(app.events.clone(), counters.clone()),
        counters,
        dry_run: cli.common.dry_run,
        summed_at: Cell::default(),
        queue: queue.clone(),
    };
    queue.push(Task::Everything);
    let reconcile = async |task| {
        acting.store(true, Relaxed);
        controller.reconcile(task).await
    };
    app.run(queue, Workers { backoff: RETRY, ..Workers::default() }, reconcile).await
}

impl Controller {
    async fn reconcile(&self, task: Task) -> Reconciled {
        if !self.cluster.is_surely_known(&self.api).await? {
            return Ok(None);
        }
        let start = Instant::now();
        let (name, outcome) = match task {
            Task::Namespace(namespace) => {
                self.queue.push(Task::Policies);
                ("namespace", self.reconcile_namespace(&namespace).await)
            }
            Task::Policies => ("pdbpolicy", self.reconcile_policies().await),
            Task::Everything => {
                self.queue.extend(self.cluster.namespaces().into_iter().map(Task::Namespace).chain([Task::Policies]));
                return Ok(None);
            }
        };
        self.counters.reconciled(name, start.elapsed(), outcome.as_ref().err());
        outcome
    }

    /// Removes a finalizer of PDB Operator, which would otherwise hang the object's deletion for good.
    pub async fn remove_finalizer(
        &self,
        kind: &Kind,
        object: &Meta,
        version: &str,
        finalizer: &str,
    ) -> Result<(), ApiError> {
        self.api.patch(kind, &object.key(), Patch::finalizer(object, finalizer, false).if_version(version)).await?;
        tracing::info!(%kind, object = %object.key(), finalizer, "removed a finalizer");
        Ok(())
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace(namespace) => write!(f, "namespace {namespace}"),
            Self::Policies => f.write_str("policies"),
            Self::Everything => f.write_str("everything"),
        }
    }
}
