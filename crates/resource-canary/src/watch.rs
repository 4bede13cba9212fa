//! The caches, and which canaries a change wakes.

use crate::view::{ReplicaSet, View, WORKLOAD_KINDS};
use std::sync::Arc;
use trimtab_core::canary::keys::HOLD;
use trimtab_core::canary::{Canary, Workload, WorkloadKind};
use trimtab_core::disruption::Budget;
use trimtab_core::node::Node;
use trimtab_core::object::{Key, Kind, Meta, Text, TextMap};
use trimtab_core::pod::Pod;
use trimtab_core::vpa::Vpa;
use trimtab_runtime::cache::{Change, Interner, PackedPod, Packer, State};
use trimtab_runtime::{App, Cache, Query, Queue};

/// The cluster, as far as it bears on canaries.
pub struct Cluster {
    pub canaries: Cache<Canary>,
    workloads: [(WorkloadKind, Cache<Workload>); 3],
    replica_sets: Cache<ReplicaSet>,
    pods: Cache<PackedPod>,
    vpas: Cache<Vpa>,
    nodes: Cache<Node>,
    budgets: Cache<Budget>,
}

/// What is watched of a kind. Other projects' CRDs need not be installed, and only restarts need the budgets.
pub fn query(kind: Kind, namespace: Option<&str>) -> Query {
    let is_optional = [Kind::ROLLOUT, Kind::VERTICAL_POD_AUTOSCALER, Kind::POD_DISRUPTION_BUDGET].contains(&kind);
    let query = Query::all(kind).within(namespace);
    if is_optional { query.optional() } else { query }
}

/// Whether the cache has a place for the pod. A selected one that has lost its owner must still be rolled back.
pub fn is_kept(pod: &Pod) -> bool {
    pod.metadata.controller.as_ref().is_none_or(|owner| matches!(&*owner.kind, "ReplicaSet" | "StatefulSet"))
}

impl Cluster {
    pub fn new(namespace: Option<&str>) -> Self {
        Self {
            canaries: Cache::new(query(Canary::KIND, namespace)),
            workloads: WORKLOAD_KINDS.map(|kind| (kind, Cache::new(query(kind.kind(), namespace)))),
            replica_sets: Cache::new(query(Kind::REPLICA_SET, namespace)),
            pods: Cache::new(query(Kind::POD, namespace)),
            vpas: Cache::new(query(Kind::VERTICAL_POD_AUTOSCALER, namespace)),
            nodes: Cache::new(query(Kind::NODE, namespace)),
            budgets: Cache::new(query(Kind::POD_DISRUPTION_BUDGET, namespace)),
        }
    }

    /// Starts the watches. `on_rollout` hears of each new revision of a pod template.
    pub fn watch(
        self: &Arc<Self>,
        app: &mut App,
        queue: &Queue<Key>,
        on_rollout: impl Fn(&Key) + Clone + Send + Sync + 'static,
    ) {
        let slim = |mut canary: Canary| {
            canary.metadata.labels = TextMap::default();
            canary.metadata.annotations.retain(|key| key.starts_with("trimtab.dev/"));
            Some(canary)
        };
        app.watch(&self.canaries, slim, self.waking(queue, Self::rivals_of));
        for (kind, cache) in &self.workloads {
            let (kind, on_rollout, wake) = (*kind, on_rollout.clone(), self.waking(queue, Self::users_of_workload));
            let mut interner = Interner::default();
            let slim = move |mut workload: Workload| {
                workload.slim_as_target();
                interner.share_meta(&mut workload.metadata);
                Some(workload)
            };
            app.watch(cache, slim, move |change| {
                let revisions: Vec<_> = change.sides().map(|it| (&it.metadata.uid, it.revision(kind))).collect();
                if matches!(revisions[..], [(a, old), (b, new)] if a == b && !old.is_empty() && old != new) {
                    on_rollout(&change.key);
                }
                wake(change);
            });
        }
        let mut interner = Interner::default();
        let slim = move |mut set: ReplicaSet| {
            strip(&mut set.metadata);
            set.metadata.generation = 0;
            interner.share_meta(&mut set.metadata);
            set.metadata.controller.is_some().then_some(set)
        };
        app.watch(
            &self.replica_sets,
            slim,
            self.waking(queue, |cluster, change| cluster.owners_of(change, |set: &ReplicaSet| &set.metadata)),
        );
        let mut packer = Packer::default();
        let slim = move |mut pod: Pod| {
            if !is_kept(&pod) {
                return None;
            }
            slim_pod(&mut pod);
            Some(packer.pack(pod))
        };
        app.watch(
            &self.pods,
            slim,
            self.waking(queue, |cluster, change| cluster.owners_of(change, |pod: &PackedPod| &pod.common().metadata)),
        );
        let slim = |mut vpa: Vpa| {
            strip(&mut vpa.metadata);
            Some(vpa)
        };
        app.watch(&self.vpas, slim, self.waking(queue, Self::users_of_vpa));
        let mut interner = Interner::default();
        let slim = move |mut budget: Budget| {
            strip(&mut budget.metadata);
            interner.share_meta(&mut budget.metadata);
            Some(budget)
        };
        app.watch(
            &self.budgets,
            slim,
            self.waking(queue, |cluster, change| {
                cluster.canaries_in(&*change.key.namespace, |it| it.status.phase.is_run())
            }),
        );
        let slim = |mut node: Node| {
            node.keep_readiness_only();
            Some(node)
        };
        app.watch(
            &self.nodes,
            slim,
            self.waking(queue, |cluster, _| cluster.canaries_in(None, |it| it.status.phase.is_run())),
        );
    }

    /// Whether the caches show all there is. An empty one would look like pods that are gone.
    pub fn is_known(&self) -> bool {
        let [deployments, stateful_sets, rollouts] = self.workloads.each_ref().map(|(_, cache)| cache.state());
        let required = [self.canaries.state(), self.replica_sets.state(), self.pods.state(), self.nodes.state()];
        required.into_iter().chain([deployments, stateful_sets]).all(|state| state == State::Synced)
            && ![rollouts, self.vpas.state(), self.budgets.state()].contains(&State::Syncing)
    }

    pub fn view(&self, namespace: &str) -> View {
        View {
            replica_sets: self.replica_sets.list(namespace),
            pods: self.pods.unpack(namespace, |_| true),
            vpas: self.vpas.list(namespace),
            nodes: self.nodes.list(None),
            budgets: self.budgets.list(namespace),
            has_unknown_budgets: self.budgets.state() != State::Synced
                || !self.budgets.unreadable(namespace).is_empty(),
            ..self.view_for_admission(namespace)
        }
    }

    pub fn view_for_admission(&self, namespace: &str) -> View {
        let workloads =
            self.workloads.iter().flat_map(|(kind, cache)| cache.list(namespace).into_iter().map(|it| (*kind, it)));
        View { canaries: self.canaries.list(namespace), workloads: workloads.collect(), ..View::default() }
    }

    /// The `resourceVersion` at which the caches have an object of a kind that the controller writes.
    pub fn version_of(&self, kind: &Kind, key: &Key) -> Option<Text> {
        match self.workloads.iter().find(|(other, _)| other.kind() == *kind) {
            Some((_, cache)) => cache.get(key).map(|workload| workload.version),
            None if *kind == Kind::POD => self.pods.get(key).map(|pod| pod.version),
            None => self.canaries.get(key).map(|canary| canary.version),
        }
    }

    fn waking<T>(
        self: &Arc<Self>,
        queue: &Queue<Key>,
        affected: fn(&Self, &Change<T>) -> Vec<Key>,
    ) -> impl Fn(&Change<T>) + use<T> {
        let (cluster, queue) = (self.clone(), queue.clone());
        move |change| queue.extend(affected(&cluster, change))
    }

    fn canaries_in<'a>(&self, namespace: impl Into<Option<&'a str>>, wanted: impl Fn(&Canary) -> bool) -> Vec<Key> {
        self.canaries
            .list(namespace)
            .iter()
            .filter(|canary| wanted(canary))
            .map(|canary| canary.metadata.key())
            .collect()
    }

    /// The canary itself, and its neighbours if precedence among them may have changed.
    fn rivals_of(&self, change: &Change<Canary>) -> Vec<Key> {
        let rank = |side: &Option<Arc<Canary>>| {
            side.as_ref().map(|it| (it.metadata.uid.clone(), it.status.phase.is_run(), it.metadata.is_terminating()))
        };
        let mut keys = vec![change.key.clone()];
        if rank(&change.old) != rank(&change.new) {
            keys.extend(self.canaries.keys(&*change.key.namespace));
        }
        keys
    }

    /// The canary that a hold names is woken even if it is gone, so that the workload is released.
    fn users_of_workload(&self, change: &Change<Workload>) -> Vec<Key> {
        let Key { namespace, name } = &change.key;
        let borrows = change.sides().any(|workload| workload.borrows_from().is_some());
        let mut keys = self.canaries_in(&**namespace, |canary| borrows || self.uses(canary, name));
        let holds = change.sides().filter_map(|workload| workload.metadata.annotations.get(HOLD));
        keys.extend(holds.map(|canary| Key::new(namespace.clone(), canary)));
        keys
    }

    fn users_of_vpa(&self, change: &Change<Vpa>) -> Vec<Key> {
        self.canaries_in(&*change.key.namespace, |canary| {
            canary.vpa_name() == Some(&change.key.name) || change.sides().any(|vpa| self.uses(canary, &vpa.target.name))
        })
    }

    /// The canaries of the workload that a pod or a ReplicaSet belongs to; all in a run, if that cannot be told.
    fn owners_of<T>(&self, change: &Change<T>, meta: fn(&T) -> &Meta) -> Vec<Key> {
        let workload_of = |object: &T| {
            let owner = meta(object).controller.clone()?;
            if &*owner.kind != "ReplicaSet" {
                return Some(owner);
            }
            self.replica_sets
                .get(&Key::new(change.key.namespace.clone(), owner.name.clone()))?
                .metadata
                .controller
                .clone()
        };
        let workloads: Vec<_> = change.sides().map(workload_of).collect();
        self.canaries_in(&*change.key.namespace, |canary| {
            workloads
                .iter()
                .any(|it| it.as_ref().map_or(canary.status.phase.is_run(), |it| *it.name == *canary.target_name()))
        })
    }

    /// Whether a workload of this name may be the canary's target, or hold its template.
    fn uses(&self, canary: &Canary, name: &str) -> bool {
        let target = Key::new(canary.metadata.namespace.clone(), canary.target_name());
        let mut targets = self.workloads.iter().filter_map(|(_, cache)| cache.get(&target));
        canary.target_name() == name || targets.any(|target| target.borrows_from() == Some(name))
    }
}

/// Labels matter only to a disruption budget, and so only on a pod that a resize may restart.
pub fn slim_pod(pod: &mut Pod) {
    let labels = if pod.may_restart_on_resize() { pod.metadata.labels.clone() } else { TextMap::default() };
    (pod.metadata.labels, pod.metadata.annotations) = (labels, TextMap::default());
    pod.forget_placement();
}

/// For the kinds whose labels and annotations no rule reads.
pub fn strip(meta: &mut Meta) {
    (meta.labels, meta.annotations) = Default::default();
}
