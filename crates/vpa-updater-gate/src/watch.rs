//! The caches, and which VPAs a change in one of them concerns.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use trimtab_core::disruption::Budget;
use trimtab_core::leader_worker_set::Member;
use trimtab_core::object::{Key, Kind, Labels, Meta, Owner, Text};
use trimtab_core::pod::Pod;
use trimtab_core::vpa::{self, AdmissionLease, LimitRange, Settings, Target, Vpa, WELL_KNOWN};
use trimtab_core::workload::Workload;
use trimtab_runtime::cache::{Change, Interner, PackedPod, Packer};
use trimtab_runtime::{App, Cache, Query, Queue, lock};

/// More owners above a pod than this can only be a cycle.
const LONGEST_CHAIN: usize = 16;

pub struct Caches {
    pub vpas: Cache<Vpa>,
    pub pods: Cache<PackedPod>,
    pub limit_ranges: Cache<LimitRange>,
    pub budgets: Cache<Budget>,
    /// Watched only for the annotation of a canary; the rest of a Rollout comes from its Scale.
    pub rollouts: Cache<Workload>,
    /// `None` if the admission controller is not tested.
    pub admission: Option<Cache<AdmissionLease>>,
    workloads: Vec<(&'static Kind, Cache<Workload>)>,
    /// Each VPA's target and then its own name, so that a workload finds its VPAs without a scan.
    targets: Mutex<BTreeSet<(TargetId, Text)>>,
    queue: Queue<Key>,
}

/// A workload's namespace, kind and name.
type TargetId = (Text, Text, Text);

impl Caches {
    pub fn start(app: &mut App, queue: &Queue<Key>, settings: &Settings, admission_lease: Option<Key>) -> Arc<Self> {
        let query = |kind: Kind| Query::all(kind).within(settings.namespace.as_deref());
        let lease_query = |lease: Key| Query::all(Kind::LEASE).within(&*lease.namespace).named(&lease.name);
        let caches = Arc::new(Self {
            vpas: Cache::new(query(Kind::VERTICAL_POD_AUTOSCALER)),
            pods: Cache::new(query(Kind::POD)),
            limit_ranges: Cache::new(query(Kind::LIMIT_RANGE)),
            budgets: Cache::new(query(Kind::POD_DISRUPTION_BUDGET)),
            rollouts: Cache::new(query(Kind::ROLLOUT).optional()),
            admission: admission_lease.map(|lease| Cache::new(lease_query(lease))),
            workloads: WELL_KNOWN.iter().map(|kind| (kind, Cache::new(query(kind.clone())))).collect(),
            targets: Mutex::default(),
            queue: queue.clone(),
        });

        let mut watches = Watches { app, caches: &caches, settings };
        watches.add(
            &caches.vpas,
            |vpa| &mut vpa.metadata,
            |vpa, interner| slim(&mut vpa.metadata, interner),
            Self::on_vpa,
        );
        let mut packer = Packer::default();
        let pack = move |mut pod: Pod| {
            pod.forget_placement();
            packer.pack(pod)
        };
        watches.add_as(&caches.pods, |pod: &mut Pod| &mut pod.metadata, pack, Self::on_pod);
        watches.add(
            &caches.budgets,
            |it| &mut it.metadata,
            |it, interner| slim(&mut it.metadata, interner),
            Self::on_budget,
        );
        watches.add(
            &caches.limit_ranges,
            |range| &mut range.metadata,
            |range, interner| slim(&mut range.metadata, interner),
            |caches, change| caches.wake_namespace(&change.key.namespace),
        );
        let workloads = caches.workloads.iter().map(|(kind, cache)| (&*kind.name, cache));
        for (kind, cache) in workloads.chain([("Rollout", &caches.rollouts)]) {
            let kind = Text::from(kind);
            let on_change = move |caches: &Self, change: &Change<Workload>| caches.on_workload(&kind, change);
            watches.add(cache, |workload| &mut workload.metadata, slim_workload, on_change);
        }

        if let Some(cache) = &caches.admission {
            let (caches, timeout) = (Arc::clone(&caches), settings.admission_timeout);
            // The Lease is renewed every few seconds, which matters only if it was stale.
            app.watch(cache, Some, move |Change { old, new, .. }| {
                let now = Timestamp::now();
                let [was, is] = [old, new].map(|lease| lease.as_ref().is_some_and(|lease| now < lease.expiry(timeout)));
                if was != is {
                    caches.queue.extend(caches.vpas.keys(None));
                }
            });
        }
        caches
    }

    /// The cache of a well-known kind.
    pub fn workloads(&self, kind: &str) -> Option<(&'static Kind, &Cache<Workload>)> {
        self.workloads.iter().find(|(known, _)| known.name == kind).map(|(known, cache)| (*known, cache))
    }

    /// The VPAs that target a workload.
    pub fn targeting(&self, namespace: &Text, kind: &Text, name: &Text) -> Vec<Key> {
        let (target, targets) = ((namespace.clone(), kind.clone(), name.clone()), lock(&self.targets));
        let entries = targets.range((target.clone(), Text::default())..).take_while(|(other, _)| *other == target);
        entries.map(|(_, vpa)| Key::new(namespace.clone(), vpa.clone())).collect()
    }

    fn on_vpa(&self, change: &Change<Vpa>) {
        let Key { namespace, name } = &change.key;
        let entry = |vpa: &Vpa| ((namespace.clone(), vpa.target.kind.clone(), vpa.target.name.clone()), name.clone());
        if let Some(old) = &change.old {
            lock(&self.targets).remove(&entry(old));
        }
        lock(&self.targets).extend(change.new.as_deref().map(entry));

        self.queue.push(change.key.clone());
        for Vpa { target: Target { kind, name, .. }, .. } in change.sides() {
            self.queue.extend(self.targeting(namespace, kind, name));
        }
    }

    fn on_pod(&self, change: &Change<PackedPod>) {
        let pods = || change.sides().map(PackedPod::common);
        for pod in pods() {
            self.wake_owners(&pod.metadata);
        }
        // A group that is whole again frees the other groups of its set, which may have VPAs of their own.
        let serves = |pod: &Option<Arc<PackedPod>>| pod.as_deref().map(PackedPod::common).map(Pod::is_healthy);
        if serves(&change.old) != serves(&change.new) && pods().any(|pod| Member::of(&pod.metadata).is_some()) {
            self.wake_namespace(&change.key.namespace);
        }
    }

    fn on_workload(&self, kind: &Text, change: &Change<Workload>) {
        self.queue.extend(self.targeting(&change.key.namespace, kind, &change.key.name));
        for workload in change.sides() {
            self.wake_owners(&workload.metadata);
        }
    }

    /// Only pods that the budget covered can have been waiting for it.
    fn on_budget(&self, change: &Change<Budget>) {
        let Some(old) = &change.old else { return };
        let pods = self.pods.list(&*change.key.namespace);
        for pod in pods.iter().map(|pod| &pod.common().metadata).filter(|pod| old.selects(pod)) {
            self.wake_owners(pod);
        }
    }

    /// Wakes the VPAs that target any owner above an object.
    fn wake_owners(&self, object: &Meta) {
        let above = |owner: &Arc<Owner>| {
            let key = Key::new(object.namespace.clone(), owner.name.clone());
            self.workloads(&owner.kind)?.1.get(&key)?.metadata.controller.clone()
        };
        for owner in std::iter::successors(object.controller.clone(), above).take(LONGEST_CHAIN) {
            self.queue.extend(self.targeting(&object.namespace, &owner.kind, &owner.name));
        }
    }

    fn wake_namespace(&self, namespace: &str) {
        self.queue.extend(self.vpas.keys(namespace));
    }
}

struct Watches<'a> {
    app: &'a mut App,
    caches: &'a Arc<Caches>,
    settings: &'a Settings,
}

impl Watches<'_> {
    fn add<T: DeserializeOwned + PartialEq + Send + Sync + 'static>(
        &mut self,
        cache: &Cache<T>,
        metadata: fn(&mut T) -> &mut Meta,
        share: fn(&mut T, &mut Interner),
        on_change: impl Fn(&Caches, &Change<T>) + Send + Sync + 'static,
    ) {
        let mut interner = Interner::default();
        let slim = move |mut object| {
            share(&mut object, &mut interner);
            object
        };
        self.add_as(cache, metadata, slim, on_change);
    }

    /// Feeds `cache` with the objects of the namespaces that the updater acts in.
    fn add_as<W: DeserializeOwned + 'static, T: PartialEq + Send + Sync + 'static>(
        &mut self,
        cache: &Cache<T>,
        metadata: fn(&mut W) -> &mut Meta,
        mut slim: impl FnMut(W) -> T + Send + 'static,
        on_change: impl Fn(&Caches, &Change<T>) + Send + Sync + 'static,
    ) {
        let (caches, settings) = (Arc::clone(self.caches), self.settings.clone());
        let keep = move |mut object: W| {
            let metadata = metadata(&mut object);
            metadata.annotations.retain(vpa::keys::is_read);
            settings.covers(&metadata.namespace).then(|| slim(object))
        };
        self.app.watch(cache, keep, move |change| on_change(&caches, change));
    }
}

/// Rules read the labels of pods only.
fn slim(metadata: &mut Meta, interner: &mut Interner) {
    metadata.labels = Labels::default();
    interner.share_meta(metadata);
}

fn slim_workload(workload: &mut Workload, interner: &mut Interner) {
    workload.keep_scale_only();
    slim(&mut workload.metadata, interner);
    workload.selector.iter_mut().for_each(|selector| interner.maps.share(&mut selector.match_labels));
}
