//! The caches, and which changes in them call for a check.

use crate::cli::Cli;
use std::sync::Arc;
use trimtab_core::disruption::Budget;
use trimtab_core::node::Node;
use trimtab_core::nodepool::{Machine, NodePool, Objects, Samples, keys};
use trimtab_core::object::{Key, Kind, Meta};
use trimtab_core::pod::Pod;
use trimtab_core::storage::{Claim, Volume};
use trimtab_runtime::cache::{Change, Interner};
use trimtab_runtime::{ApiError, App, Cache, Query, Queue};

#[derive(Clone)]
pub struct Caches {
    pub pools: Cache<NodePool>,
    pub nodes: Cache<Node>,
    pub pods: Cache<Pod>,
    pub claims: Cache<Claim>,
    budgets: Cache<Budget>,
    pub volumes: Cache<Volume>,
}

pub fn pools(cli: &Cli) -> Query {
    Query { labels: cli.pool_selector.clone(), ..Query::all(NodePool::KIND) }
}

impl Caches {
    /// Starts the watches. They push the pools that a change bears on onto `queue`.
    pub fn start(app: &mut App, cli: &Cli, queue: &Queue<Key>) -> Self {
        let unfinished = Query::all(Kind::POD).with_fields("status.phase!=Succeeded,status.phase!=Failed");
        let caches = Self {
            pools: Cache::new(pools(cli)),
            nodes: Cache::new(Query::all(Kind::NODE)),
            pods: Cache::new(unfinished).named_by(|pod| &pod.metadata.name),
            claims: Cache::new(Query::all(Claim::KIND)),
            budgets: Cache::new(Query::all(Kind::POD_DISRUPTION_BUDGET)),
            volumes: Cache::new(Query::all(Volume::KIND)),
        };

        let woken = queue.clone();
        app.watch(&caches.pools, Some, move |change: &Change<NodePool>| {
            // Every check writes the status, which must not call for the next.
            let sides = change.old.as_ref().zip(change.new.as_ref());
            if sides.is_none_or(|(old, new)| old.metadata != new.metadata) {
                woken.push(change.key.clone());
            }
        });

        let (woken, pools) = (queue.clone(), caches.pools.clone());
        app.watch(&caches.nodes, Some, move |change: &Change<Node>| {
            let theirs = pools.list(None).into_iter().filter(|pool| change.sides().any(|node| may_hold(pool, node)));
            woken.extend(theirs.map(|pool| pool.metadata.key()));
        });

        let mut shared = Interner::default();
        let slim = move |mut pod: Pod| {
            share_pod(&mut pod, &mut shared);
            Some(pod)
        };
        let (woken, pools) = (queue.clone(), caches.pools.clone());
        app.watch(&caches.pods, slim, move |change: &Change<Pod>| {
            if change.sides().any(Pod::is_unschedulable) {
                woken.extend(pools.keys(None));
            }
        });

        app.watch(&caches.claims, slim_by(|claim: &mut Claim| &mut claim.metadata), |_| {});
        app.watch(&caches.budgets, slim_by(|budget: &mut Budget| &mut budget.metadata), |_| {});
        app.watch(&caches.volumes, slim_by(|volume: &mut Volume| &mut volume.metadata), |_| {});
        caches
    }

    pub fn objects(&self, samples: Arc<Samples>) -> Result<Objects, ApiError> {
        let mut objects = Objects::default();
        objects.pools = self.pools.objects()?;
        objects.nodes = self.nodes.objects()?;
        objects.pods = self.pods.objects()?;
        objects.claims = self.claims.objects()?;
        objects.budgets = self.budgets.objects()?;
        objects.volumes = self.volumes.objects()?;
        objects.samples = samples;
        Ok(objects)
    }
}

pub fn share_pod(pod: &mut Pod, shared: &mut Interner) {
    trimtab_core::nodepool::slim_pod(pod);
    shared.share_pod(pod);
}

/// Keeps our own annotations, and no labels.
fn slim_by<T>(metadata: fn(&mut T) -> &mut Meta) -> impl FnMut(T) -> Option<T> {
    let mut shared = Interner::default();
    move |mut object| {
        let metadata = metadata(&mut object);
        metadata.labels.retain(|_| false);
        metadata.annotations.retain(|key| key.starts_with("trimtab.dev/"));
        shared.share_meta(metadata);
        Some(object)
    }
}

/// Errs towards yes: a new Node may have neither the pool's label nor a provider ID that the status knows.
fn may_hold(pool: &NodePool, node: &Node) -> bool {
    let may_be_its = |machine: &Machine| machine.state.is_booting() || machine.node.as_deref() == Some(node.name());
    node.metadata.labels.get(keys::POOL_LABEL) == Some(&pool.metadata.name)
        || pool.status.machines.iter().any(may_be_its)
}
