//! Brings the PDBs of one namespace in line with its plan.

use crate::confirm;
use crate::controller::Controller;
use crate::progress::Progress;
use crate::watch::View;
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use std::time::Duration;
use trimtab_core::object::{Key, Kind};
use trimtab_core::pdb::{Decision, Pdb, Reason, Write, keys};
use trimtab_runtime::queue::Reconciled;
use trimtab_runtime::{ApiError, Event, Patch};

const PDB: Kind = Kind::POD_DISRUPTION_BUDGET;
const WRITES_AT_ONCE: usize = 8;

type Step<'a> = (&'a Decision<'a>, Write<'a>);

impl Controller {
    pub async fn reconcile_namespace(&self, namespace: &str) -> Reconciled {
        let (view, now) = (self.cluster.view(namespace), Timestamp::now());
        let decisions = view.plan(&self.cluster.settings, now);
        let forget_at = self.reporter.observe(namespace, &decisions, now);
        self.report_unreadable(namespace);

        // A policy that cannot be read may select anything, so no PDB goes for want of a policy.
        let unsure = !self.cluster.policies.unreadable(None).is_empty();
        let sure = decisions.iter().filter(|decision| !(unsure && decision.reason == Reason::NotSelected));
        let steps = sure.flat_map(|decision| decision.writes(now).into_iter().map(move |write| (decision, write)));
        let mut progress = Progress::default();
        if self.dry_run {
            steps.for_each(|(decision, write)| self.reporter.would(decision, &write));
        } else {
            let (deletions, others) = steps.partition::<Vec<_>, _>(|(_, write)| matches!(write, Write::Delete(_)));
            let lingering = self.delete(namespace, &view, deletions, &mut progress).await?;
            let free = others.into_iter().filter(|(decision, _)| !lingering.iter().any(|pdb| decision.waits_for(pdb)));
            self.send_all(&view, free, &mut progress).await;
            self.release_workloads(&view, &mut progress).await;
        }
        progress.finish(decisions.iter().filter_map(|decision| decision.recheck_at).chain(forget_at).min()).await
    }

    /// Returns the PDBs that are still there: those that a finalizer holds, and those that were not deleted.
    async fn delete<'a>(
        &'a self,
        namespace: &str,
        view: &View,
        mut steps: Vec<Step<'a>>,
        progress: &mut Progress<'a>,
    ) -> Result<Vec<&'a Pdb>, ApiError> {
        let mut lingering: Vec<_> = steps.iter().filter_map(|(_, write)| write.pdb()).collect();
        steps.retain(|(_, write)| write.pdb().is_some_and(|pdb| !pdb.metadata.is_terminating()));
        let mut deleted = Vec::new();
        if !steps.is_empty() && confirm::policies(&self.api, &self.cluster, view, namespace).await? {
            for batch in steps.chunks(WRITES_AT_ONCE) {
                if progress.must_stop() {
                    break;
                }
                let answers = batch.iter().map(|(decision, _)| confirm::decision(&self.api, view, decision));
                let answers = try_join_all(answers).await?;
                let confirmed = batch.iter().zip(answers).filter(|(_, holds)| *holds).map(|(step, _)| step.clone());
                deleted.extend(self.send_all(view, confirmed, progress).await);
            }
        }
        lingering.retain(|pdb| !pdb.metadata.finalizers.is_empty() || !deleted.contains(&pdb.metadata.key()));
        Ok(lingering)
    }

    /// Returns the PDBs that were written.
    async fn send_all<'a>(
        &'a self,
        view: &View,
        steps: impl Iterator<Item = Step<'a>>,
        progress: &mut Progress<'a>,
    ) -> Vec<Key> {
        let (mut steps, mut written) = (steps.peekable(), Vec::new());
        while steps.peek().is_some() && !progress.must_stop() {
            let batch: Vec<_> = steps.by_ref().take(WRITES_AT_ONCE).collect();
            let results = join_all(batch.iter().map(|(decision, write)| self.send(view, decision, write))).await;
            for ((decision, write), result) in batch.iter().zip(results) {
                let name = write.pdb().map(|pdb| &*pdb.metadata.name).or(decision.pdb_name()).unwrap_or_default();
                let key = Key::new(decision.workload.metadata.namespace.clone(), name);
                if result.is_ok() {
                    self.reporter.wrote(decision, write);
                    written.push(key.clone());
                }
                let version = write.pdb().map(|pdb| view.version_of(pdb).clone());
                if let Some(error) = progress.record(&self.cluster.pdbs, key, version, result) {
                    self.reporter.failed(decision, write, &error);
                }
            }
        }
        written
    }

    async fn send(&self, view: &View, decision: &Decision<'_>, write: &Write<'_>) -> Result<(), ApiError> {
        match write {
            Write::Delete(pdb) => {
                self.api.delete(&PDB, &pdb.metadata.key(), &pdb.metadata.uid, Some(view.version_of(pdb))).await
            }
            Write::Update(pdb, patch) => {
                let patch = Patch::merge(patch.clone()).if_version(view.version_of(pdb));
                self.api.patch(&PDB, &pdb.metadata.key(), patch).await.map(drop)
            }
            Write::Create(pdb) => self.api.create(&PDB, &decision.workload.metadata.namespace, pdb).await.map(drop),
        }
    }

    async fn release_workloads<'a>(&'a self, view: &View, progress: &mut Progress<'a>) {
        for (kind, workload) in &view.workloads {
            let (meta, version) = (&workload.metadata, &workload.version);
            if meta.has_finalizer(keys::WORKLOAD_FINALIZER) && !progress.must_stop() {
                let result = self.remove_finalizer(&kind.kind(), meta, version, keys::WORKLOAD_FINALIZER).await;
                progress.record(self.cluster.workloads_of(*kind), meta.key(), Some(version.clone()), result);
            }
        }
    }

    /// Such a workload is left out of the plan, so its PDB counts as a user's and stays as it is.
    fn report_unreadable(&self, namespace: &str) {
        for (kind, cache) in &self.cluster.workloads {
            for object in cache.unreadable(namespace) {
                let message = format!("its PDB is left as it is until this field is mended: {}", object.error);
                let event =
                    Event::warning(&kind.kind(), &object.metadata, Reason::InvalidConfiguration.as_str(), message);
                self.events.publish(event.once_per(Duration::from_hours(1)));
            }
        }
    }
}
