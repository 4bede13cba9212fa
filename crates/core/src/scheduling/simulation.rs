//! Simulates the scheduling of pods, to see whether each would find a node.

use super::{Host, Hosts, Index};
use crate::model::node_selector::NodeSelector;
use crate::node::{Node, Toleration};
use crate::object::Labels;
use crate::pod::{AntiAffinity, Pod};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Pods that are placed one after the other, on copies of the hosts.
pub struct Simulation<'a> {
    index: &'a Index<'a>,
    hosts: &'a Hosts,
    /// The hosts that have taken a pod, by index.
    changed: BTreeMap<usize, Host>,
    placed: Vec<(&'a Pod, &'a Labels)>,
    /// A node that is taken to be gone, with its pods.
    without: Option<&'a str>,
    /// The first host that allows each set of constraints, so that similar pods skip the nodes of other pools.
    first_allowed: HashMap<Constraints<'a>, usize>,
}

/// All that [`Host::allows`] reads of a pod.
type Constraints<'a> = (&'a Labels, Option<&'a NodeSelector>, &'a [Toleration]);

/// The topology domains that anti-affinity closes to one pod, as label and value.
type Closed<'a> = BTreeSet<(&'a str, &'a str)>;

impl<'a> Simulation<'a> {
    pub fn new(index: &'a Index<'a>, hosts: &'a Hosts) -> Self {
        let (changed, placed, first_allowed) = Default::default();
        Self { index, hosts, changed, placed, without: None, first_allowed }
    }

    /// Forgets what was placed, and takes `node` to be gone.
    pub fn restart_without(&mut self, node: &'a Node) {
        self.changed.clear();
        self.placed.clear();
        self.without = Some(node.name());
    }

    /// Puts the pod on the first host that it fits, if there is one.
    pub fn place(&mut self, pod: &'a Pod) -> bool {
        let (hosts, placement, closed) = (&self.hosts.all, pod.placement(), self.closed_to(pod));
        let first = self.first_allowed.entry((
            &placement.node_selector,
            placement.node_affinity.as_ref(),
            &placement.tolerations,
        ));
        let first = *first.or_insert_with(|| hosts.iter().take_while(|host| !host.allows(pod)).count());
        let found = self.hosts.worth_trying(pod, first).find(|index| {
            let host = self.changed.get(index).unwrap_or(&hosts[*index]);
            self.without != Some(&host.name) && self.admits(host, pod, &closed)
        });
        let Some(index) = found else { return false };
        self.changed.entry(index).or_insert_with(|| hosts[index].clone()).take(pod);
        self.placed.push((pod, &hosts[index].labels));
        true
    }

    /// The hosts, with the room that is left after what was placed.
    pub fn into_hosts(mut self) -> Hosts {
        self.hosts
            .all
            .iter()
            .enumerate()
            .map(|(index, host)| self.changed.remove(&index).unwrap_or_else(|| host.clone()))
            .collect()
    }

    /// Whether the pod would fit one more host, beside all that is placed.
    pub fn would_fit(&self, pod: &'a Pod, host: &Host) -> bool {
        self.admits(host, pod, &self.closed_to(pod))
    }

    fn admits(&self, host: &Host, pod: &'a Pod, closed: &Closed<'_>) -> bool {
        host.allows(pod)
            && host.has_room_for(pod)
            && host.has_ports_for(pod)
            && host.reaches_volumes_of(self.index, pod)
            && (closed.is_empty() || !host.labels.iter().any(|label| closed.contains(&label)))
    }

    fn closed_to(&self, pod: &'a Pod) -> Closed<'a> {
        let domain =
            |term: &'a AntiAffinity, node: &'a Labels| Some((&*term.topology_key, node.get(&term.topology_key)?));
        let bound = self.index.anti_affinity.against(pod).into_iter().filter_map(|(other, term)| {
            let name = other.node.as_deref().filter(|name| self.without != Some(name))?;
            domain(term, &self.index.nodes.get(name)?.metadata.labels)
        });
        let placed = self.placed.iter().flat_map(|&(other, node)| {
            let own =
                pod.placement().anti_affinity.iter().filter(move |term| term.separates(&pod.metadata, &other.metadata));
            let theirs = other
                .placement()
                .anti_affinity
                .iter()
                .filter(move |term| term.separates(&other.metadata, &pod.metadata));
            own.chain(theirs).filter_map(move |term| domain(term, node))
        });
        bound.chain(placed).collect()
    }
}
