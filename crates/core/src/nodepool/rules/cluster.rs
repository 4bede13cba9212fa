//! The input of a check, and the indexes over it.

use super::host::{Host, Hosts};
use super::local_data::LocalVolumes;
use super::node_index::NodeIndex;
use super::repulsion::Repulsion;
use crate::disruption::Budget;
use crate::nodepool::{Claim, Node, NodePool, Pod, Sample, StorageClass, Volume};
use crate::object::{Key, Text};
use crate::pod::Phase;
use crate::selector::BySelector;
use jiff::{SignedDuration, Timestamp};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

/// Every object that the rules read, in any order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each field holds all objects of its type")]
pub struct Objects {
    pub pools: Vec<Arc<NodePool>>,
    pub nodes: Vec<Arc<Node>>,
    pub pods: Vec<Arc<Pod>>,
    pub budgets: Vec<Arc<Budget>>,
    pub claims: Vec<Arc<Claim>>,
    pub volumes: Vec<Arc<Volume>>,
    pub storage_classes: Vec<Arc<StorageClass>>,
    pub samples: Arc<Samples>,
}

/// What `metrics.k8s.io` reports for nodes and pods.
#[derive(Clone, Debug, Default)]
pub struct Samples(BTreeMap<Text, HashMap<Text, Reading>>);

/// A time, and the nanocores and bytes at that time.
type Reading = (Timestamp, (i64, i64));

impl Samples {
    /// Adds the sample of a node or of a pod. Only a pod's has a namespace, so the two never collide.
    pub fn insert(&mut self, Sample { key: Key { namespace, name }, time, usage }: Sample) {
        let readings = self.0.entry(namespace).or_default();
        match time.zip(usage) {
            Some(reading) => readings.insert(name, reading),
            None => readings.remove(&name),
        };
    }
}

/// The controller's flags that bear on a decision.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// A sample or a reading that is older says nothing.
    pub metrics_max_age: SignedDuration,
    /// The first pause after a failed launch, start or join.
    pub backoff_initial: SignedDuration,
    /// The node that the controller runs on.
    pub own_node: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            metrics_max_age: SignedDuration::from_mins(3),
            backoff_initial: SignedDuration::from_mins(1),
            own_node: None,
        }
    }
}

/// A cluster at one instant.
pub struct Cluster<'a> {
    pub(super) objects: &'a Objects,
    pub(super) settings: &'a Settings,
    pub(super) now: Timestamp,
    pub(in crate::nodepool) nodes: NodeIndex<'a>,
    /// Unfinished pods by node.
    bound: HashMap<&'a str, Vec<&'a Pod>>,
    /// Pending pods that are not being deleted.
    pub(super) pending: Vec<&'a Pod>,
    /// The nodes with a Ready pod of the cluster's DNS.
    pub(super) nodes_with_dns: BTreeSet<&'a str>,
    pub(super) repulsion: Repulsion<'a>,
    open_hosts: OnceLock<Hosts>,
    budgets: BTreeMap<&'a str, BySelector<'a, &'a Budget>>,
    claims: BTreeMap<(&'a str, &'a str), &'a Claim>,
    volumes: BTreeMap<&'a str, &'a Volume>,
    pub(super) local_volumes: LocalVolumes<'a>,
}

impl<'a> Cluster<'a> {
    /// Indexes `objects`.
    pub fn new(objects: &'a Objects, settings: &'a Settings, now: Timestamp) -> Self {
        let (mut bound, mut budgets) = (HashMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        let (nodes, mut nodes_with_dns, mut pending) = (NodeIndex::new(&objects.nodes), BTreeSet::new(), Vec::new());
        let pods = objects.pods.iter().map(|pod| &**pod).filter(|pod| !pod.is_finished());
        for pod in pods.clone() {
            let stays = !pod.metadata.is_terminating();
            if stays && pod.phase == Phase::Pending {
                pending.push(pod);
            }
            let Some(node) = pod.node.as_deref() else { continue };
            bound.entry(node).or_default().push(pod);
            let is_dns = pod.metadata.labels.get("k8s-app") == Some("kube-dns");
            if is_dns && stays && pod.ready && nodes.by_name.contains_key(node) {
                nodes_with_dns.insert(node);
            }
        }
        for budget in &objects.budgets {
            budgets.entry(&*budget.metadata.namespace).or_default().push(&**budget);
        }
        let volumes: BTreeMap<_, _> =
            objects.volumes.iter().map(|volume| (&*volume.metadata.name, &**volume)).collect();
        let local_volumes = LocalVolumes::new(volumes.values().copied(), nodes.by_name.values().copied().collect());
        let claims = objects.claims.iter();
        Self {
            nodes_with_dns,
            objects,
            settings,
            now,
            nodes,
            bound,
            pending,
            repulsion: Repulsion::new(pods),
            open_hosts: OnceLock::new(),
            budgets: budgets.into_iter().map(|(namespace, budgets)| (namespace, Budget::index(budgets))).collect(),
            claims: claims.map(|claim| ((&*claim.metadata.namespace, &*claim.metadata.name), &**claim)).collect(),
            volumes,
            local_volumes,
        }
    }

    pub(super) fn pods_on(&self, node: &Node) -> &[&'a Pod] {
        self.bound.get(node.name()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn app_pods_on(&self, node: &Node) -> Vec<&'a Pod> {
        self.pods_on(node).iter().copied().filter(|pod| pod.is_app()).collect()
    }

    pub(super) fn budgets_of(&self, pod: &Pod) -> Vec<&'a Budget> {
        let nearby = self.budgets.get(&*pod.metadata.namespace).into_iter();
        nearby.flat_map(|budgets| budgets.selecting(&pod.metadata.labels)).copied().collect()
    }

    /// The nodes that take pods, by name.
    pub(super) fn open_hosts(&self) -> &Hosts {
        let open = self.nodes.by_name.values().filter(|node| node.ready && !node.cordoned);
        self.open_hosts.get_or_init(|| open.map(|node| Host::of(self, node)).collect())
    }

    /// The claims that a pod names; `None` for one that does not exist.
    pub(super) fn claims_of(&self, pod: &Pod) -> impl Iterator<Item = Option<&'a Claim>> {
        pod.claims().iter().map(|name| self.claims.get(&(&*pod.metadata.namespace, &**name)).copied())
    }

    pub(in crate::nodepool) fn claim_of(&self, volume: &Volume) -> Option<&'a Claim> {
        self.claims.get(&volume.claim()?).copied()
    }

    pub(super) fn volume_of(&self, claim: &Claim) -> Option<&'a Volume> {
        self.volumes.get(&*claim.spec.volume_name).copied()
    }

    pub(super) fn is_fresh(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| self.now.duration_since(time) <= self.settings.metrics_max_age)
    }

    /// Nanocores and bytes of a node or a pod, if they are fresh.
    pub(super) fn usage_of(&self, key: &Key) -> Option<(i64, i64)> {
        let &(time, usage) = self.objects.samples.0.get(&*key.namespace)?.get(&*key.name)?;
        self.is_fresh(Some(time)).then_some(usage)
    }

    pub(super) fn is_own(&self, node: &Node) -> bool {
        self.settings.own_node.as_deref() == Some(node.name())
    }
}
