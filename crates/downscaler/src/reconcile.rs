//! Deciding on one workload, writing the change, and saying what was done.

use crate::caches::Caches;
use crate::listing::Listing;
use crate::metrics::{Failure, Report};
use crate::write::{Writer, Written};
use anyhow::ensure;
use jiff::Timestamp;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use trimtab_core::downscaler::{Action, Change, Cluster, Config, Decision, Fight, Snapshot, Target, Workload, rival};
use trimtab_core::object::Kind;
use trimtab_runtime::cache::Unreadable;
use trimtab_runtime::queue::Reconciled;
use trimtab_runtime::{ApiError, Event, Events, Query, Versioned, lock};

/// How long the same warning is not repeated on an object.
const QUIET: Duration = Duration::from_hours(1);

pub struct Reconciler {
    writer: Writer,
    events: Events,
    report: Arc<Report>,
    /// The objects that were put to sleep and are still meant to be.
    fights: Mutex<BTreeMap<Target, Fight>>,
}

impl Reconciler {
    pub fn new(writer: Writer, events: Events, report: Arc<Report>) -> Self {
        Self { writer, events, report, fights: Mutex::default() }
    }

    /// Reconciles whatever the caches now hold under `id`.
    pub async fn cached(&self, caches: &Caches, id: Target) -> Reconciled {
        match caches.lookup(&id).filter(|_| caches.knows(&id.key.namespace)) {
            Some(Ok(workload)) => {
                let start = Instant::now();
                let reconciled = self.reconcile(&caches.config, caches, workload).await;
                self.report.count_cycle(start);
                return reconciled;
            }
            Some(Err(object)) if caches.config.includes_kind(&id.kind.kind) => self.warn_unreadable(&id, &object),
            Some(Err(_)) | None => self.forget(&id),
        }
        Ok(None)
    }

    pub async fn reconcile(
        &self,
        config: &Config,
        cluster: &dyn Cluster,
        mut workload: Versioned<Workload>,
    ) -> Reconciled {
        let (id, mut conflicts) = (workload.id(), 0);
        loop {
            let now = Timestamp::now();
            let decision = Snapshot::new(config, cluster, &workload).decide(now);
            self.observe(&workload, &decision);
            let Some(change) = &decision.change else { return Ok(Some(decision.recheck_at)) };

            let truce = lock(&self.fights).get(&id).and_then(|fight| fight.truce_until(now));
            if let Some(until) = truce {
                self.warn_of_fight(&workload, change, until).await?;
                return Ok(Some(until.min(decision.recheck_at)));
            }
            let is_irreversible = decision.action == Action::Down && workload.sleep_is_irreversible();
            if is_irreversible && self.decide_uncached(config, &workload, now).await?.change != decision.change {
                // The cache lags, and its watch brings the workload back when it has caught up.
                return Ok(Some(decision.recheck_at));
            }
            match self.writer.write(&workload, decision.action, change, &mut conflicts).await {
                Ok(Written::Done) => {
                    self.announce(&workload, &decision, change, now);
                    return Ok(Some(decision.recheck_at));
                }
                Ok(Written::Outdated(current)) => workload = current,
                Ok(Written::Gone) => return Ok(None),
                Err(error) => {
                    self.report.fail(&id, if error.is_conflict() { Failure::Conflict } else { Failure::Write });
                    self.warn(&workload, "ScalingFailed", format!("cannot change {}: {error}", change.summary));
                    return Err(error.into());
                }
            }
        }
    }

    /// Decides from the Namespace and the related workload as the API server has them now.
    async fn decide_uncached(&self, config: &Config, workload: &Workload, now: Timestamp) -> anyhow::Result<Decision> {
        let namespace = &workload.meta.namespace;
        let related = workload.related().filter(|id| config.kinds_read().contains(&id.kind));
        let related = related.map(|id| Query::all(id.kind.kind.clone()).within(&**namespace).named(&id.key.name));
        let queries = [Query::all(Kind::NAMESPACE).named(namespace)].into_iter().chain(related);
        let listing = Listing::of_cluster(&self.writer.api, config, queries).await;
        let is_complete = listing.failures == 0 && listing.namespaces.contains_key(namespace);
        ensure!(is_complete, "{} stays awake until what it depends on can be read", workload.id());
        Ok(Snapshot::new(config, &listing.inventory(), workload).decide(now))
    }

    fn observe(&self, workload: &Workload, decision: &Decision) {
        let id = workload.id();
        if !decision.included {
            return self.forget(&id);
        }
        tracing::debug!(object = %id, action = %decision.action, reason = %decision.reason, "{}", decision.message);
        if decision.action != Action::Down {
            lock(&self.fights).remove(&id);
        }
        // A dry run reports what its change would save.
        let imagined =
            decision.change.as_ref().filter(|_| self.writer.dry_run).map(|change| workload.changed_by(change));
        self.report.record(id, decision.action, imagined.as_ref().unwrap_or(workload));
        let error = (decision.action == Action::Error).then_some(&decision.message);
        for message in error.into_iter().chain(&decision.warnings) {
            self.warn(workload, "InvalidConfiguration", message.clone());
        }
    }

    fn announce(&self, workload: &Workload, decision: &Decision, change: &Change, now: Timestamp) {
        let next = decision.next_change.map_or_else(|| "none".to_owned(), |at| format!("{at:.0}"));
        let message = format!("{} ({}: {}); next change: {next}", change.summary, decision.reason, decision.message);
        if self.writer.dry_run {
            return tracing::info!(object = %workload.id(), "would change {message}");
        }
        let reason = if decision.action == Action::Down {
            lock(&self.fights).entry(workload.id()).or_default().record_sleep(now);
            "ScaleDown"
        } else {
            "ScaleUp"
        };
        self.events.publish(Event::normal(&workload.kind.kind, &workload.meta, reason, message));
    }

    async fn warn_of_fight(&self, workload: &Workload, change: &Change, until: Timestamp) -> Result<(), ApiError> {
        // The cache may not show our own last write yet, and holds no managed fields.
        let Some(object) = self.writer.api.get::<Value>(&workload.kind.kind, &workload.meta.key()).await? else {
            return Ok(());
        };
        let mut asleep = Value::clone(&object);
        change.apply_to(&mut asleep);
        if asleep == *object {
            return Ok(());
        }
        let rival = rival(&object, change, &[&self.writer.sleep_manager, &self.writer.wake_manager])
            .unwrap_or("another writer");
        let message = format!(
            "{rival} keeps undoing its sleep, so it is left awake until {until:.0}. Have that ignore the fields of {}, \
             or turn the downscaler's webhook on",
            self.writer.sleep_manager
        );
        self.report.fail(&workload.id(), Failure::Conflict);
        self.warn(workload, "ScalingConflict", message);
        Ok(())
    }

    fn warn_unreadable(&self, id: &Target, Unreadable { metadata, error }: &Unreadable) {
        self.forget(id);
        let message = format!("it is left alone until this is mended: {error}");
        self.events.publish(Event::warning(&id.kind.kind, metadata, "InvalidConfiguration", message).once_per(QUIET));
    }

    fn warn(&self, workload: &Workload, reason: &str, message: String) {
        self.events.publish(Event::warning(&workload.kind.kind, &workload.meta, reason, message).once_per(QUIET));
    }

    fn forget(&self, id: &Target) {
        lock(&self.fights).remove(id);
        self.report.forget(id);
    }
}
