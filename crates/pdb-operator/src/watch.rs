//! The caches, what wakes the controller, and when the caches may be acted on.

use crate::controller::Task;
use crate::crd::{self, Crd};
use anyhow::Context;
use jiff::Timestamp;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use trimtab_core::object::{Kind, Text, TextMap};
use trimtab_core::pdb::{self, Decision, Pdb, Policy, Settings, Snapshot, Workload, WorkloadKind, keys};
use trimtab_runtime::cache::{Change, InternSet, Interner, State};
use trimtab_runtime::{Api, App, Cache, Query, Queue, Versioned};

pub const KINDS: [WorkloadKind; 3] =
    [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::LeaderWorkerSet];

/// The cluster, as far as it bears on PDBs.
pub struct Cluster {
    pub settings: Settings,
    pub workloads: [(WorkloadKind, Cache<Workload>); 3],
    pub pdbs: Cache<Pdb>,
    pub policies: Cache<Policy>,
    pub policy_query: Query,
    crds: Cache<Crd>,
    /// How many policies were seen to go, and how many of those are known not to have gone with their CRD.
    departures: AtomicU64,
    confirmed_departures: AtomicU64,
}

/// One namespace at one moment.
pub struct View {
    pub workloads: Vec<(WorkloadKind, Versioned<Workload>)>,
    /// By name.
    pub pdbs: Vec<Versioned<Pdb>>,
    policies: Vec<Versioned<Policy>>,
}

impl Cluster {
    pub fn watch(app: &mut App, namespace: Option<&str>, settings: Settings, queue: &Queue<Task>) -> Arc<Self> {
        let query = |kind| Query::all(kind).within(namespace);
        let definition = |kind| Query::all(Kind::CUSTOM_RESOURCE_DEFINITION).named(&crd::key(&kind).name);
        let cluster = Arc::new(Self {
            settings,
            workloads: KINDS.map(|kind| match kind {
                WorkloadKind::LeaderWorkerSet => (kind, Cache::new(query(kind.kind()).optional())),
                _ => (kind, Cache::new(query(kind.kind()))),
            }),
            pdbs: Cache::new(query(Kind::POD_DISRUPTION_BUDGET)),
            policies: Cache::new(query(Policy::KIND)),
            policy_query: query(Policy::KIND),
            crds: Cache::over([definition(Policy::KIND), definition(Kind::LEADER_WORKER_SET)]),
            departures: AtomicU64::new(0),
            confirmed_departures: AtomicU64::new(0),
        });

        for (_, cache) in &cluster.workloads {
            let mut interner = Interner::default();
            let slim = move |mut workload: Workload| {
                workload.slim();
                interner.share_meta(&mut workload.metadata);
                Some(workload)
            };
            app.watch(cache, slim, wake_namespace(queue));
        }
        let mut texts = InternSet::default();
        let slim = move |mut pdb: Pdb| {
            pdb.forget_status();
            for map in [&mut pdb.metadata.labels, &mut pdb.metadata.annotations] {
                *map = managed_entries(map, &mut texts);
            }
            Some(pdb)
        };
        app.watch(&cluster.pdbs, slim, wake_namespace(queue));
        let (seen, woken) = (cluster.clone(), queue.clone());
        app.watch(&cluster.policies, Some, move |change| seen.policy_changed(change, &woken));
        let (seen, woken) = (cluster.clone(), queue.clone());
        app.watch(&cluster.crds, Some, move |_| {
            seen.policies.retry_now();
            seen.workloads_of(WorkloadKind::LeaderWorkerSet).retry_now();
            woken.push(Task::Everything);
        });

        // Work that was skipped while a cache was unavailable must be made up for.
        let workloads = cluster.workloads.iter().map(|(_, cache)| cache.state_changes());
        let others = [cluster.pdbs.state_changes(), cluster.policies.state_changes(), cluster.crds.state_changes()];
        for mut changes in workloads.chain(others) {
            let queue = queue.clone();
            app.spawn("following a cache's state", async move {
                while changes.changed().await.is_ok() {
                    queue.push(Task::Everything);
                }
                Ok(())
            });
        }
        let probed = cluster.clone();
        app.health.ready.add(move || probed.policy_crd().is_none().then(|| "waiting for the PDBPolicy CRD".into()));
        cluster
    }

    /// Whether the caches show all there is. Policies that vanish with their CRD were not deleted by their authors.
    pub fn is_known(&self) -> bool {
        let complete = |(kind, cache): &(WorkloadKind, Cache<Workload>)| match kind {
            WorkloadKind::LeaderWorkerSet => cache.state() != State::Syncing,
            _ => cache.state() == State::Synced,
        };
        self.workloads.iter().all(complete)
            && [self.pdbs.state(), self.policies.state()] == [State::Synced; 2]
            && self.policy_crd().is_some()
    }

    /// As [`Self::is_known`], for a caller that will write. Watches are not ordered among each other, so a policy
    /// may be seen to go before its CRD is; only the API server can tell.
    pub async fn is_surely_known(&self, api: &Api) -> anyhow::Result<bool> {
        loop {
            let departures = self.departures.load(Relaxed);
            if !self.is_known() || departures == self.confirmed_departures.load(Relaxed) {
                return Ok(self.is_known());
            }
            let crd = api.get::<Crd>(&Kind::CUSTOM_RESOURCE_DEFINITION, &crd::key(&Policy::KIND)).await;
            if !crd.context("cannot read the PDBPolicy CRD")?.is_some_and(|crd| crd.in_service) {
                return Ok(false);
            }
            self.confirmed_departures.fetch_max(departures, Relaxed);
        }
    }

    /// The definition of PDBPolicy, while it is in service.
    pub fn policy_crd(&self) -> Option<Versioned<Crd>> {
        self.crds.get(&crd::key(&Policy::KIND)).filter(|crd| crd.in_service)
    }

    /// The namespaces that have a workload.
    pub fn namespaces(&self) -> BTreeSet<Text> {
        self.workloads.iter().flat_map(|(_, cache)| cache.keys(None)).map(|key| key.namespace).collect()
    }

    pub fn view(&self, namespace: &str) -> View {
        let workloads = self.workloads.iter().flat_map(|(kind, cache)| {
            let listed = cache.list(namespace);
            listed.into_iter().map(|workload| (*kind, workload))
        });
        let mut policies = self.policies.list(None);
        policies.retain(|policy| policy.reaches(namespace, &self.settings));
        View { workloads: workloads.collect(), pdbs: self.pdbs.list(namespace), policies }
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

impl View {
    pub fn plan(&self, settings: &Settings, now: Timestamp) -> Vec<Decision<'_>> {
        let workloads = self.workloads.iter().map(|(kind, workload)| (*kind, &**workload));
        pdb::plan(&Snapshot::new(workloads, self.pdbs.iter().map(|pdb| &**pdb), self.policies()), settings, now)
    }

    /// The policies that reach the namespace.
    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.policies.iter().map(|policy| &**policy)
    }

    /// The `resourceVersion` at which one of its PDBs was decided on.
    pub fn version_of(&self, pdb: &Pdb) -> &Text {
        &self.pdbs[self.pdbs.partition_point(|other| other.metadata.name < pdb.metadata.name)].version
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
