//! The caches, and which workloads a change in them concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use trimtab_core::downscaler::{Config, Manifest, Target, Workload, WorkloadKind};
use trimtab_core::object::{Key, Kind, TextMap};
use trimtab_runtime::api::Bare;
use trimtab_runtime::cache::{Change, Interner};
use trimtab_runtime::{App, Cache, Query, Store, Versioned, lock};

pub struct Caches {
    pub config: Arc<Config>,
    pub store: Store,
    /// The annotations of each Namespace.
    pub namespaces: Cache<TextMap>,
    pub workloads: BTreeMap<&'static WorkloadKind, Cache<Workload>>,
    /// The HPAs and ScaledObjects that scale each workload.
    pub autoscalers: Mutex<BTreeMap<Target, BTreeSet<Target>>>,
}

impl Caches {
    /// A running controller goes on without any kind that is missing or forbidden, and keeps trying to watch it.
    pub fn to_watch(config: Config) -> Self {
        let (namespaces, kinds) = (config.namespaces.clone(), config.kinds_read());
        Self::new(config, &namespaces, kinds.into_iter().map(|kind| (kind, true)), true)
    }

    /// A command must be able to list the included kinds.
    pub fn to_list(config: Config, namespaces: &[String]) -> Self {
        let kinds: Vec<_> = config.kinds_read().into_iter().map(|it| (it, !config.includes_kind(&it.kind))).collect();
        Self::new(config, namespaces, kinds, true)
    }

    /// `restore` must be able to list every kind, and reads no Namespace.
    pub fn to_restore(config: Config) -> Self {
        let namespaces = config.namespaces.clone();
        Self::new(config, &namespaces, WorkloadKind::all().iter().map(|kind| (kind, false)), false)
    }

    /// Covers these `namespaces`, or all if there are none. Each of `kinds` comes with whether it is optional.
    fn new(
        config: Config,
        namespaces: &[String],
        kinds: impl IntoIterator<Item = (&'static WorkloadKind, bool)>,
        reads_namespaces: bool,
    ) -> Self {
        let (config, mut store) = (Arc::new(config), Store::default());
        let in_each = |all: Query, narrow: fn(Query, &str) -> Query| match namespaces {
            [] => vec![all],
            _ => namespaces.iter().map(|namespace| narrow(all.clone(), namespace)).collect(),
        };
        // Namespaces are read by name where names are given, so that RBAC can limit the controller to those.
        let queries = in_each(Query::all(Kind::NAMESPACE), |query, namespace| query.named(namespace).optional());
        let namespaces = store.cache(queries.into_iter().filter(|_| reads_namespaces), |mut namespace: Bare| {
            Config::slim_namespace(&mut namespace.metadata.annotations);
            Some(namespace.metadata.annotations)
        });
        let workloads = kinds.into_iter().map(|(kind, is_optional)| {
            let (config, mut interner) = (config.clone(), Interner::default());
            let slim = move |manifest: Manifest| {
                let mut workload = Workload::new(kind, manifest);
                config.slim(&mut workload);
                interner.share_meta(&mut workload.meta);
                Some(workload)
            };
            let all = Query::all(kind.kind.clone()).optional_if(is_optional);
            (kind, store.cache(in_each(all, |query, namespace| query.within(namespace)), slim))
        });
        Self { workloads: workloads.collect(), config, store, namespaces, autoscalers: Mutex::default() }
    }

    /// Starts the watches. `wake` gets each workload whose decision a change could alter, and `appeared` each new one.
    pub fn watch(
        self: &Arc<Self>,
        app: &mut App,
        wake: impl Fn(Target) + Clone + Send + Sync + 'static,
        appeared: impl Fn(&Workload) + Clone + Send + Sync + 'static,
    ) {
        let (caches, push) = (self.clone(), wake.clone());
        app.watch(&self.namespaces, move |change| caches.in_namespace(&change.key.name).for_each(&push));
        for (&kind, cache) in &self.workloads {
            let (caches, push, appeared) = (self.clone(), wake.clone(), appeared.clone());
            app.watch(cache, move |change| {
                caches.index(change.old.as_deref(), change.new.as_deref());
                caches.concerned(Target { kind, key: change.key.clone() }, change).into_iter().for_each(&push);
                if let (None, Some(new)) = (&change.old, &change.new) {
                    appeared(new);
                }
            });
        }
    }

    /// Indexes the autoscalers after the store has been filled without watches.
    pub fn index_all(&self) {
        self.all_workloads().for_each(|workload| self.index(None, Some(&workload)));
    }

    pub fn all_workloads(&self) -> impl Iterator<Item = Versioned<Workload>> {
        self.workloads.values().flat_map(|cache| cache.readable(None))
    }

    /// Whether the Namespace has been read. One that has not could hold an exclusion.
    pub fn has_namespace(&self, name: &str) -> bool {
        self.namespaces.peek(&Key::cluster_wide(name)).is_some()
    }

    /// Whether the watches show all that a decision in this namespace reads.
    pub fn can_decide_in(&self, namespace: &str) -> bool {
        self.has_namespace(namespace) && self.store.is_synced()
    }

    fn index(&self, old: Option<&Workload>, new: Option<&Workload>) {
        let mut index = lock(&self.autoscalers);
        if let Some(old @ Workload { target: Some(target), .. }) = old
            && let Some(autoscalers) = index.get_mut(target)
        {
            autoscalers.remove(&old.id());
            if autoscalers.is_empty() {
                index.remove(target);
            }
        }
        if let Some(new @ Workload { target: Some(target), .. }) = new {
            index.entry(target.clone()).or_default().insert(new.id());
        }
    }

    fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = Target> {
        self.workloads
            .iter()
            .flat_map(move |(&kind, cache)| cache.keys(namespace).into_iter().map(move |key| Target { kind, key }))
    }

    /// The object itself, what it scales, and the workloads whose decisions read it.
    fn concerned(&self, id: Target, change: &Change<Workload>) -> Vec<Target> {
        let mut ids: Vec<_> = change.sides().filter_map(|workload| workload.target.clone()).collect();
        let readers = self.workloads.iter().filter(|(kind, _)| kind.may_read(id.kind));
        let readers = readers.flat_map(|(_, cache)| cache.readable(&*id.key.namespace));
        ids.extend(readers.filter(|other| other.related().as_ref() == Some(&id)).map(|other| other.id()));
        ids.push(id);
        ids
    }
}
