//! The caches, the tasks that a change in them queues, and when they are safe to act on.

use crate::crd::{self, Crd};
use anyhow::Context;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use trimtab_core::object::{Kind, Text, TextMap};
use trimtab_core::pdb::{Pdb, Policy, Settings, Workload, WorkloadKind, keys};
use trimtab_runtime::cache::{Change, InternSet, Interner};
use trimtab_runtime::{Api, App, Cache, Query, Queue, Store, Versioned};

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Task {
    /// The PDBs of one namespace. They are decided together, as they may not overlap.
    Namespace(Text),
    /// The status of all policies.
    Policies,
    /// All of the above.
    Everything,
}

pub struct Caches {
    pub settings: Settings,
    pub store: Store,
    pub workloads: [(WorkloadKind, Cache<Workload>); 3],
    pub pdbs: Cache<Pdb>,
    pub policies: Cache<Policy>,
    /// No decision reads the CRDs, so they are not in the store and `explain` does not list them.
    crds: Cache<Crd>,
    /// How many policies were seen to go, and how many of those are known not to have gone with their CRD.
    departures: AtomicU64,
    confirmed_departures: AtomicU64,
}

impl Caches {
    pub fn new(settings: Settings, namespace: Option<&str>) -> Self {
        let (mut store, query) = (Store::default(), |kind| Query::all(kind).within(namespace));
        let kinds = [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::LeaderWorkerSet];
        let workloads = kinds.map(|kind| {
            let mut interner = Interner::default();
            let slim = move |mut workload: Workload| {
                workload.slim();
                interner.share_meta(&mut workload.metadata);
                Some(workload)
            };
            (kind, store.cache([query(kind.kind()).optional_if(kind == WorkloadKind::LeaderWorkerSet)], slim))
        });
        let mut texts = InternSet::default();
        let pdbs = store.cache([query(Kind::POD_DISRUPTION_BUDGET)], move |mut pdb: Pdb| {
            pdb.forget_status();
            for map in [&mut pdb.metadata.labels, &mut pdb.metadata.annotations] {
                *map = managed_entries(map, &mut texts);
            }
            Some(pdb)
        });
        let policies = store.cache([query(Policy::KIND)], Some);
        let definition = |kind| Query::all(Kind::CUSTOM_RESOURCE_DEFINITION).named(&crd::key(&kind).name);
        let crds = Cache::new([Policy::KIND, Kind::LEADER_WORKER_SET].map(definition), Some);
        Self { settings, store, workloads, pdbs, policies, crds, departures: 0.into(), confirmed_departures: 0.into() }
    }

    /// Starts the watches.
    pub fn watch(self: &Arc<Self>, app: &mut App, queue: &Queue<Task>) {
        for (_, cache) in &self.workloads {
            app.watch(cache, wake_namespace(queue));
        }
        app.watch(&self.pdbs, wake_namespace(queue));
        let (caches, tasks) = (self.clone(), queue.clone());
        app.watch(&self.policies, move |change| caches.policy_changed(change, &tasks));
        let (caches, tasks) = (self.clone(), queue.clone());
        app.watch(&self.crds, move |_| {
            caches.policies.retry_now();
            caches.workloads_of(WorkloadKind::LeaderWorkerSet).retry_now();
            tasks.push(Task::Everything);
        });

        // Tasks are skipped while a cache is unavailable, so all of them are queued when its state changes.
        for mut changes in self.store.state_changes().into_iter().chain([self.crds.state_changes()]) {
            let queue = queue.clone();
            app.spawn("following a cache's state", async move {
                while changes.changed().await.is_ok() {
                    queue.push(Task::Everything);
                }
                Ok(())
            });
        }
        let probed = self.clone();
        app.health.ready.add(move || probed.policy_crd().is_none().then(|| "waiting for the PDBPolicy CRD".into()));
    }

    /// Whether the caches are synced and the policies' CRD is in service. Policies that vanish with their CRD were not
    /// deleted by their authors.
    pub fn is_usable(&self) -> bool {
        self.store.is_synced() && self.policy_crd().is_some()
    }

    /// As [`Self::is_usable`], for a caller that will write. Watches are not ordered among each other, so a policy
    /// may be seen to go before its CRD is; only the API server can tell.
    pub async fn is_safe_to_write(&self, api: &Api) -> anyhow::Result<bool> {
        loop {
            let departures = self.departures.load(Relaxed);
            if !self.is_usable() || departures == self.confirmed_departures.load(Relaxed) {
                return Ok(self.is_usable());
            }
            let crd = self.crds.get_uncached(api, &crd::key(&Policy::KIND)).await;
            if !crd.context("cannot read the PDBPolicy CRD")?.is_some_and(|crd| crd.in_service) {
                return Ok(false);
            }
            self.confirmed_departures.fetch_max(departures, Relaxed);
        }
    }

    /// The definition of PDBPolicy, while it is in service.
    pub fn policy_crd(&self) -> Option<Versioned<Crd>> {
        self.crds.peek(&crd::key(&Policy::KIND)).filter(|crd| crd.in_service)
    }

    /// The namespaces that have a workload.
    pub fn namespaces(&self) -> BTreeSet<Text> {
        self.workloads.iter().flat_map(|(_, cache)| cache.keys(None)).map(|key| key.namespace).collect()
    }

    pub fn workloads_of(&self, kind: WorkloadKind) -> &Cache<Workload> {
        &self.workloads.iter().find(|(other, _)| *other == kind).expect("every kind is watched").1
    }

    fn policy_changed(&self, change: &Change<Policy>, queue: &Queue<Task>) {
        let terms = |policy: &Option<Arc<Policy>>| {
            policy.as_ref().map(|it| (it.metadata.uid.clone(), it.metadata.generation, it.metadata.is_terminating()))
        };
        if change.new.as_ref().is_none_or(|policy| policy.metadata.is_terminating()) {
            self.departures.fetch_add(1, Relaxed);
        }
        if change.sides().next().is_none() {
            queue.push(Task::Everything);
        } else if terms(&change.old) != terms(&change.new) {
            let reached = |namespace: &Text| change.sides().any(|policy| policy.reaches(namespace, &self.settings));
            queue.extend(self.namespaces().into_iter().filter(reached).map(Task::Namespace));
        }
        queue.push(Task::Policies);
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

fn wake_namespace<T>(queue: &Queue<Task>) -> impl Fn(&Change<T>) + use<T> {
    let queue = queue.clone();
    move |change| queue.push(Task::Namespace(change.key.namespace.clone()))
}

/// The entries that are ours. Their keys, and most of their values, are the same on every PDB.
fn managed_entries(map: &TextMap, texts: &mut InternSet<Text>) -> TextMap {
    let mut shared = |text: &str| {
        let mut text = Text::from(text);
        texts.share(&mut text);
        text
    };
    map.iter()
        .filter(|(key, _)| key.starts_with(keys::PREFIX))
        .map(|(key, value)| (shared(key), shared(value)))
        .collect()
}
