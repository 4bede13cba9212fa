//! Collects the objects that bear on one VPA. What its [`Source`] does not give always comes from the caches.

use crate::custom::CustomKinds;
use crate::source::Source;
use crate::watch::Caches;
use anyhow::{Context, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use trimtab_core::leader_worker_set::{Member, NAME_LABEL};
use trimtab_core::object::{Kind, Owner, Text};
use trimtab_core::pod::Pod;
use trimtab_core::vpa::{Admission, Mode, Recount, Snapshot, Target, Vpa, Workloads};
use trimtab_core::workload::Workload;
use trimtab_runtime::cache::State;
use trimtab_runtime::{Cache, Versioned};

pub struct Gatherer {
    pub caches: Arc<Caches>,
    pub custom: CustomKinds,
    /// How long a Scale is believed.
    pub scale_lifetime: SignedDuration,
}

pub struct Gathered {
    pub vpa: Arc<Vpa>,
    pub snapshot: Snapshot,
    /// The `resourceVersion` of each pod, by name.
    pub versions: BTreeMap<Text, Text>,
    /// When to look at the target's Scale again, since no watch reports on it.
    pub recheck_at: Option<Timestamp>,
    /// Whether another VPA's pass could use up the same room, unchecked by the API server.
    pub is_contested: bool,
    /// Whether a budget may gain room with no change that wakes the VPA.
    pub is_unsettled: bool,
}

/// The last reading of a custom target.
pub struct KeptScale {
    target: Target,
    workload: Option<Workload>,
    expires: Timestamp,
}

impl Gatherer {
    /// `None` if the VPA is gone.
    pub async fn gather(
        &self,
        source: &mut Source<'_>,
        scale: &mut Option<KeptScale>,
    ) -> anyhow::Result<Option<Gathered>> {
        let (caches, key, namespace) = (&self.caches, source.key, &source.key.namespace);
        let Some(vpa) = source.vpa.clone() else { return Ok(None) };
        let target = &vpa.target;
        let (top, recheck_at) = match caches.workloads(&target.kind) {
            Some(kind) => (source.workload(kind, &target.name).await?, None),
            None => self.custom_target(&vpa, source, scale).await?,
        };

        let (mut snapshot, mut versions) = (Snapshot::default(), BTreeMap::new());
        if let Some(top) = top {
            snapshot.workloads.insert(&target.kind, Arc::clone(&top));
            let above = top.metadata.controller.clone();
            if let Some(custom) = self.climb(above, source, &mut snapshot.workloads).await?
                && let Some(workload) = self.custom.owner(&custom).await?
            {
                snapshot.workloads.insert(&custom.kind, Arc::new(workload));
            }
            add_pods(pods(&top, source).await?, &mut snapshot, &mut versions);
            for set in sets_of(snapshot.pods.iter().map(|pod| &**pod)) {
                if let Some(kind) = caches.workloads(&Kind::STATEFUL_SET.name)
                    && let Some(leaders) = source.workload(kind, &set).await?
                {
                    snapshot.workloads.insert(&kind.0.name, leaders);
                }
            }
            let owners = snapshot.pods.iter().filter_map(|pod| pod.metadata.controller.as_ref());
            let distinct: BTreeMap<_, _> = owners.map(|owner| ((&owner.kind, &owner.name), owner)).collect();
            for owner in distinct.into_values() {
                self.climb(Some(Arc::clone(owner)), source, &mut snapshot.workloads).await?;
            }
        }

        let rivals = caches.targeting(namespace, &target.kind, &target.name).into_iter().filter(|rival| rival != key);
        let rivals = rivals.filter_map(|rival| caches.vpas.get(&rival)).map(|rival| rival.object);
        snapshot.vpas = rivals.chain([Arc::clone(&vpa)]).collect();
        snapshot.limit_ranges = all(&caches.limit_ranges, Some(namespace)).context("LimitRanges are unknown")?;
        snapshot.budgets = all(&caches.budgets, Some(namespace)).context("PodDisruptionBudgets are unknown")?;
        if let Some(cache) = &caches.admission {
            let mut leases = all(cache, None).context("the admission controller's Lease is unknown")?;
            snapshot.admission = leases.pop().map_or(Admission::Missing, Admission::Lease);
        }
        let is_contested = snapshot.pods.iter().any(|pod| Member::of(&pod.metadata).is_some());
        let mut gathered = Gathered { vpa, snapshot, versions, recheck_at, is_contested, is_unsettled: false };
        self.recount_budgets(&mut gathered, source).await?;
        Ok(Some(gathered))
    }

    /// Recounts each budget over the gathered pods that a resize can use up, from all the pods that it covers.
    async fn recount_budgets(&self, gathered: &mut Gathered, source: &mut Source<'_>) -> anyhow::Result<()> {
        let Gathered { snapshot, versions, .. } = gathered;
        let (namespace, own) = (&source.key.namespace, snapshot.pods.len());
        for index in 0..snapshot.budgets.len() {
            let budget = Arc::clone(&snapshot.budgets[index]);
            let covers = |pod: &Pod| budget.selects(&pod.metadata);
            let exposes = |pod: &Pod| pod.may_restart_on_resize() && covers(pod);
            let is_exposed = snapshot.pods[..own].iter().any(|pod| covers(pod))
                && self.caches.pods.list(&**namespace).iter().any(|pod| exposes(pod.common()));
            let Some(query) = is_exposed.then(|| budget.label_query()).flatten() else { continue };
            // The recount and the pass must judge each pod by the same reading.
            add_pods(source.pods(query, covers).await?, snapshot, versions);
            let recount = Recount::of(&budget, snapshot.pods.iter().map(|pod| &**pod));
            snapshot.budgets[index] = recount.budget;
            gathered.is_contested = true;
            gathered.is_unsettled |= recount.is_unsettled;
        }
        Ok(())
    }

    async fn custom_target(
        &self,
        vpa: &Vpa,
        source: &mut Source<'_>,
        kept: &mut Option<KeptScale>,
    ) -> anyhow::Result<(Option<Arc<Workload>>, Option<Timestamp>)> {
        let (namespace, target, now) = (&vpa.metadata.namespace, &vpa.target, Timestamp::now());
        let usable = kept.take().filter(|kept| !source.is_anew() && kept.target == *target && now < kept.expires);
        let is_new = usable.is_none();
        let scale = kept.insert(match usable {
            Some(scale) => scale,
            None => KeptScale {
                target: target.clone(),
                workload: self.custom.target(namespace, target).await?,
                expires: now.checked_add(self.scale_lifetime).unwrap_or(Timestamp::MAX),
            },
        });
        // A decision made on a new and complete reading stands until a pod changes, so nothing is polled for it.
        let is_final = is_new && scale.workload.as_ref().is_some_and(|workload| workload.selector.is_some());
        let recheck_at = (!is_final && vpa.mode.is_some_and(Mode::is_active)).then_some(scale.expires);

        let Some(mut workload) = scale.workload.clone() else { return Ok((None, recheck_at)) };
        if Kind::ROLLOUT.matches(&target.api_version, &target.kind)
            && let Some(rollout) = source.workload((&Kind::ROLLOUT, &self.caches.rollouts), &target.name).await?
        {
            workload.metadata.annotations = rollout.metadata.annotations.clone();
        }
        Ok((Some(Arc::new(workload)), recheck_at))
    }

    /// Adds the well-known owners from `next` upward, and returns the first owner of another kind.
    async fn climb(
        &self,
        mut next: Option<Arc<Owner>>,
        source: &mut Source<'_>,
        workloads: &mut Workloads,
    ) -> anyhow::Result<Option<Arc<Owner>>> {
        while let Some(owner) = next.take().filter(|owner| workloads.get(&owner.kind, &owner.name).is_none()) {
            let Some(kind) = self.caches.workloads(&owner.kind) else { return Ok(Some(owner)) };
            let Some(workload) = source.workload(kind, &owner.name).await? else { break };
            next.clone_from(&workload.metadata.controller);
            workloads.insert(&owner.kind, workload);
        }
        Ok(None)
    }
}

/// The pods that `top` selects, and all pods of any LeaderWorkerSet among them. Some may be listed twice.
async fn pods(top: &Workload, source: &mut Source<'_>) -> anyhow::Result<Vec<Versioned<Pod>>> {
    let Some(query) = top.label_query() else { return Ok(Vec::new()) };
    let mut pods = source.pods(query, |pod| top.selects(&pod.metadata.labels)).await?;
    for set in sets_of(pods.iter().map(|pod| &**pod)) {
        let is_member = |pod: &Pod| pod.metadata.labels.get(NAME_LABEL) == Some(&set);
        pods.extend(source.pods(format!("{NAME_LABEL}={set}"), is_member).await?);
    }
    Ok(pods)
}

/// Of two readings of a pod the first stays, with its version.
fn add_pods(pods: Vec<Versioned<Pod>>, snapshot: &mut Snapshot, versions: &mut BTreeMap<Text, Text>) {
    for Versioned { object, version } in pods {
        if let Entry::Vacant(entry) = versions.entry(object.metadata.name.clone()) {
            entry.insert(version);
            snapshot.pods.push(object);
        }
    }
}

/// The names of the LeaderWorkerSets that these pods belong to.
fn sets_of<'a>(pods: impl Iterator<Item = &'a Pod>) -> BTreeSet<Text> {
    pods.filter_map(|pod| Some(Member::of(&pod.metadata)?.set.into())).collect()
}

/// A cache that has lost its permission is empty, and one that cannot decode an object leaves it out. Neither may pass
/// for there being no such objects.
fn all<T>(cache: &Cache<T>, namespace: Option<&str>) -> anyhow::Result<Vec<Arc<T>>> {
    ensure!(cache.state() == State::Synced, "the watch is refused; check the updater's RBAC");
    if let Some(object) = cache.unreadable(namespace).first() {
        bail!("{} cannot be read: {}", object.metadata.key(), object.error);
    }
    Ok(cache.list(namespace).into_iter().map(|listed| listed.object).collect())
}
