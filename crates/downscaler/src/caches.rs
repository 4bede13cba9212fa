//! What the downscaler watches, and which workloads a change concerns.

use std::collections::BTreeMap;
use std::sync::Arc;
use trimtab_core::downscaler::{Cluster, Config, Manifest, Target, Workload, WorkloadKind};
use trimtab_core::object::{Key, Kind, TextMap};
use trimtab_runtime::api::Bare;
use trimtab_runtime::cache::{Change, Interner, State, Unreadable};
use trimtab_runtime::{App, Cache, Query, Versioned};

pub struct Caches {
    pub config: Config,
    /// The annotations of each Namespace.
    namespaces: Cache<TextMap>,
    workloads: BTreeMap<&'static WorkloadKind, Cache<Workload>>,
}

/// The objects of `kind` in each of the configured namespaces, or in all.
pub fn workload_queries(config: &Config, kind: &WorkloadKind) -> Vec<Query> {
    per_namespace(config, Query::all(kind.kind.clone()), |query, namespace| query.within(namespace))
}

/// Namespaces are read by name where names are given, so that RBAC can limit the controller to those.
pub fn namespace_queries(config: &Config) -> Vec<Query> {
    per_namespace(config, Query::all(Kind::NAMESPACE), |query, namespace| query.named(namespace).optional())
}

fn per_namespace(config: &Config, all: Query, narrow: impl Fn(Query, &str) -> Query) -> Vec<Query> {
    if config.namespaces.is_empty() {
        return vec![all];
    }
    config.namespaces.iter().map(|namespace| narrow(all.clone(), namespace)).collect()
}

impl Caches {
    pub fn new(config: Config, kinds: impl IntoIterator<Item = &'static WorkloadKind>) -> Arc<Self> {
        let cache = |kind| Cache::over(workload_queries(&config, kind).into_iter().map(Query::optional));
        let workloads = kinds.into_iter().map(|kind| (kind, cache(kind))).collect();
        Arc::new(Self { namespaces: Cache::over(namespace_queries(&config)), workloads, config })
    }

    /// Starts the watches. `redecide` gets each workload whose decision a change could alter, and `appeared` each new one.
    pub fn watch(
        self: &Arc<Self>,
        app: &mut App,
        redecide: impl Fn(Target) + Clone + Send + Sync + 'static,
        appeared: impl Fn(&Workload) + Clone + Send + Sync + 'static,
    ) {
        let (caches, push) = (self.clone(), redecide.clone());
        let slim = |mut namespace: Bare| {
            Config::slim_namespace(&mut namespace.metadata.annotations);
            Some(namespace.metadata.annotations)
        };
        app.watch(&self.namespaces, slim, move |change| caches.in_namespace(&change.key.name).for_each(&push));

        for (&kind, cache) in &self.workloads {
            let (caches, mut interner) = (self.clone(), Interner::default());
            let slim = move |manifest: Manifest| {
                let mut workload = Workload::new(kind, manifest);
                caches.config.slim(&mut workload);
                interner.share_meta(&mut workload.meta);
                Some(workload)
            };
            let (caches, push, appeared) = (self.clone(), redecide.clone(), appeared.clone());
            app.watch(cache, slim, move |change| {
                caches.concerned(Target { kind, key: change.key.clone() }, change).into_iter().for_each(&push);
                if let (None, Some(new)) = (&change.old, &change.new) {
                    appeared(new);
                }
            });
        }
    }

    pub fn lookup(&self, id: &Target) -> Option<Result<Versioned<Workload>, Arc<Unreadable>>> {
        self.workloads.get(id.kind)?.lookup(&id.key)
    }

    /// Whether workloads in this namespace can be decided. One that was not seen yet, or may not be read, could hold
    /// an exclusion.
    pub fn knows(&self, namespace: &str) -> bool {
        self.namespaces.get(&Key::cluster_wide(namespace)).is_some()
            && self.workloads.values().all(|cache| cache.state() != State::Syncing)
    }

    fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = Target> {
        self.workloads
            .iter()
            .flat_map(move |(&kind, cache)| cache.keys(namespace).into_iter().map(move |key| Target { kind, key }))
    }

    /// The object itself, what it scales, and the workloads whose decisions read it.
    fn concerned(&self, id: Target, change: &Change<Workload>) -> Vec<Target> {
        let mut ids: Vec<_> = change.sides().filter_map(|workload| workload.target.clone()).collect();
        let others = self.find(&id.key.namespace, |kind| kind.may_read(id.kind));
        ids.extend(others.filter(|other| other.related().as_ref() == Some(&id)).map(|other| other.id()));
        ids.push(id);
        ids
    }

    fn find(&self, namespace: &str, of_kind: impl Fn(&WorkloadKind) -> bool) -> impl Iterator<Item = Arc<Workload>> {
        let caches = self.workloads.iter().filter(move |(kind, _)| of_kind(kind));
        caches.flat_map(move |(_, cache)| cache.list(namespace)).map(|workload| workload.object)
    }
}

impl Cluster for Caches {
    fn namespace(&self, name: &str) -> TextMap {
        self.namespaces
            .get(&Key::cluster_wide(name))
            .map(|annotations| TextMap::clone(&annotations))
            .unwrap_or_default()
    }

    fn workload(&self, id: &Target) -> Option<Arc<Workload>> {
        Some(self.lookup(id)?.ok()?.object)
    }

    fn may_hide(&self, id: &Target) -> bool {
        self.lookup(id).is_some() || self.workloads.get(id.kind).is_some_and(|cache| cache.state() < State::Missing)
    }

    fn autoscalers(&self, target: &Target) -> Vec<Arc<Workload>> {
        let autoscalers = self.find(&target.key.namespace, WorkloadKind::is_autoscaler);
        autoscalers.filter(|autoscaler| autoscaler.target.as_ref() == Some(target)).collect()
    }
}
