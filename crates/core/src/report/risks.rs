//! Outages that are waiting for a drain or a spike, and what keeps nodes from being drained.

use super::counted;
use super::fleet::{App, Fleet};
use super::nodes::is_control_plane;
use super::remedy::{Remedy, kubectl, named};
use super::sizes::{Source, whole_mebibytes};
use crate::disruption::Budget;
use crate::nodepool::{self, Blocker};
use crate::object::{Key, Kind, Text};
use crate::pod::{Container, Pod};
use crate::quantity::Bytes;
use crate::selector::{BySelector, query};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// From this share of its limit on, in percent, a container's memory is near it.
const NEAR: i64 = 90;

/// One thing that can cost availability, or that keeps savings out of reach.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Risk {
    /// The kind of the object that has it.
    pub kind: Text,
    /// Empty for a node.
    pub namespace: Text,
    /// The object's name.
    pub name: Text,
    /// What it is, in one stable word.
    pub reason: RiskReason,
    /// What it is, for people.
    pub message: String,
    /// How to remove it.
    #[serde(flatten)]
    pub remedy: Remedy,
}

/// The sorts of risk, the worst first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[non_exhaustive]
pub enum RiskReason {
    /// The drain of one node leaves the workload with no pod.
    DrainTakesDown,
    /// The budget allows no eviction even while all its pods are healthy.
    BudgetBlocksDrains,
    /// The API server refuses to evict a pod that two budgets select.
    UnderTwoBudgets,
    /// A container is close to its memory limit, or was killed at it.
    NearMemoryLimit,
    /// Something keeps the node for good.
    NodeNotRemovable,
    /// The workload has no budget, and it is not known that its pods are on different nodes.
    NoBudget,
}

/// The risks, worst first, and the names of the nodes that can never be removed.
pub(super) fn find(fleet: &Fleet<'_>) -> (Vec<Risk>, BTreeSet<Text>) {
    let budgets = Budgets::new(fleet);
    let mut risks: Vec<_> = budgets.blocking.values().map(|(budget, pods)| blocks_drains(budget, *pods)).collect();
    for app in fleet.apps.values() {
        let knows_budgets = !fleet.input.incomplete.contains(&Kind::POD_DISRUPTION_BUDGET);
        risks.extend(knows_budgets.then(|| taken_down(fleet, app, &budgets)).flatten());
        if !app.is_daemon_set() {
            risks.extend(app.pods.iter().find_map(|(pod, _)| budgets.doubled(app.kind, app.key(), pod)));
        }
        risks.extend(near_limit(fleet, app.kind, &app.key(), app.live.iter().map(|pod| &***pod), Some(app)));
    }
    for pod in &fleet.other_pods {
        risks.extend(budgets.doubled(&Kind::POD, pod.metadata.key(), pod));
        risks.extend(near_limit(fleet, &Kind::POD, &pod.metadata.key(), [&***pod].into_iter(), None));
    }
    let nodes = kept_nodes(fleet, &budgets);
    let kept = nodes.iter().map(|risk| risk.name.clone()).collect();
    risks.extend(nodes);
    risks.sort_by_cached_key(|risk| (risk.reason, risk.namespace.clone(), risk.name.clone()));
    (risks, kept)
}

fn risk(kind: &Kind, key: Key, reason: RiskReason, message: String, command: String) -> Risk {
    Risk {
        kind: (*kind.name).into(),
        namespace: key.namespace,
        name: key.name,
        reason,
        message,
        remedy: Remedy::run(command),
    }
}

struct Budgets<'a> {
    by_namespace: BTreeMap<&'a str, BySelector<'a, &'a Budget>>,
    /// Those that never allow an eviction, each with the number of its pods.
    blocking: BTreeMap<Key, (&'a Budget, u64)>,
}

impl<'a> Budgets<'a> {
    fn new(fleet: &Fleet<'a>) -> Self {
        let mut all = BTreeMap::<&str, Vec<_>>::new();
        fleet.input.objects.budgets.iter().for_each(|it| all.entry(&it.metadata.namespace).or_default().push(&**it));
        let by_namespace = all.into_iter().map(|(namespace, budgets)| (namespace, Budget::index(budgets))).collect();
        let (mut budgets, mut covered) = (Self { by_namespace, blocking: BTreeMap::new() }, BTreeMap::new());
        // A drain evicts no pod of a DaemonSet.
        let of_apps = fleet.apps.values().filter(|app| !app.is_daemon_set()).flat_map(|app| &app.pods);
        for (pod, count) in
            of_apps.map(|(pod, count)| (pod, *count)).chain(fleet.other_pods.iter().map(|pod| (*pod, 1)))
        {
            for budget in budgets.over(pod) {
                covered.entry(budget.metadata.key()).or_insert((budget, 0)).1 += u64::from(count);
            }
        }
        covered.retain(|_, (budget, pods)| budget.budget().is_some_and(|it| it.disruptions_allowed(*pods) == 0));
        budgets.blocking = covered;
        budgets
    }

    /// Sorted by name.
    fn over(&self, pod: &Pod) -> Vec<&'a Budget> {
        let index = self.by_namespace.get(&*pod.metadata.namespace);
        let mut budgets: Vec<_> = index.iter().flat_map(|it| it.selecting(&pod.metadata.labels)).copied().collect();
        budgets.sort_by_key(|budget| &budget.metadata.name);
        budgets
    }

    /// The budget for which the eviction of `pod` is always refused.
    fn refusing(&self, pod: &Pod) -> Option<&'a Budget> {
        let budgets = self.over(pod);
        budgets.iter().copied().find(|it| self.blocking.contains_key(&it.metadata.key())).or(budgets.get(1).copied())
    }

    fn doubled(&self, kind: &Kind, key: Key, pod: &Pod) -> Option<Risk> {
        let names: Vec<_> = self.over(pod).iter().map(|budget| &*budget.metadata.name).collect();
        let command = kubectl(&["delete", "pdb", names.get(1)?], &key.namespace);
        let whose = if *kind == Kind::POD { "it" } else { "its pods" };
        let message =
            format!("the budgets {} select {whose}, so the API server refuses every eviction", names.join(" and "));
        Some(risk(kind, key, RiskReason::UnderTwoBudgets, message, command))
    }
}

fn blocks_drains(budget: &Budget, pods: u64) -> Risk {
    let (key, asked) = (budget.metadata.key(), budget.budget().map(|it| it.to_string()).unwrap_or_default());
    let message =
        format!("{asked} of {} never allows an eviction", counted(pods.try_into().unwrap_or(usize::MAX), "pod"));
    let patch = r#"{"spec":{"minAvailable":null,"maxUnavailable":1}}"#;
    let command = kubectl(&["patch", "pdb", &key.name, "--type=merge", "-p", patch], &key.namespace);
    risk(&Kind::POD_DISRUPTION_BUDGET, key, RiskReason::BudgetBlocksDrains, message, command)
}

fn taken_down(fleet: &Fleet<'_>, app: &App<'_>, budgets: &Budgets<'_>) -> Option<Risk> {
    let (key, replicas, (pod, _)) = (app.key(), app.replicas(), app.pods.first()?);
    let covering = budgets.over(pod);
    let keeps_one =
        |it: &&Budget| it.budget().is_some_and(|it| it.disruptions_allowed(replicas.into()) < replicas.into());
    let is_protected = budgets.refusing(pod).is_some() || (replicas > 1 && covering.iter().any(keeps_one));
    let is_part_of_another = app.workload.metadata.controller.as_ref().is_some_and(|it| &*it.kind == "LeaderWorkerSet");
    if app.is_daemon_set() || is_part_of_another || is_protected || fleet.input.surging.contains(&app.id()) {
        return None;
    }
    let object = named(app.kind, &key);
    // A second copy of what keeps data, or is never to run twice, would do more harm than a drain.
    let is_single = *app.kind == Kind::STATEFUL_SET || app.workload.forbids_surge || !pod.claims().is_empty();
    let nodes: BTreeSet<_> = app.pods.iter().map(|(pod, _)| pod.node.as_deref()).collect();
    let (reason, message) = match Vec::from_iter(nodes)[..] {
        _ if replicas == 1 => {
            let advice = if is_single { "" } else { "; run two, or use pdb-operator" };
            (
                RiskReason::DrainTakesDown,
                format!("it has one replica, which a drain evicts with no other in place{advice}"),
            )
        }
        [Some(node)] => {
            (RiskReason::DrainTakesDown, format!("all {replicas} pods are on node {node}, and no budget keeps one"))
        }
        [None] | [None, Some(_)] if pod.placement().anti_affinity.is_empty() => {
            (RiskReason::NoBudget, format!("no budget keeps one of its {replicas} pods, which may share a node"))
        }
        _ => return None,
    };
    let command = if replicas == 1 && is_single {
        kubectl(&["describe", &object], &key.namespace)
    } else if replicas == 1 {
        kubectl(&["scale", &object, "--replicas=2"], &key.namespace)
    } else if let Some(budget) = covering.first() {
        kubectl(&["edit", "pdb", &budget.metadata.name], &key.namespace)
    } else {
        let selector = app.workload.selector.as_ref().map(query::format).unwrap_or_default();
        kubectl(&["create", "pdb", &key.name, &format!("--selector={selector}"), "--max-unavailable=1"], &key.namespace)
    };
    Some(risk(app.kind, key, reason, message, command))
}

/// The first container that was killed at its limit, uses nearly all of it, or is recommended all of it.
fn near_limit<'p>(
    fleet: &Fleet<'_>,
    kind: &Kind,
    key: &Key,
    live: impl Iterator<Item = &'p Pod>,
    app: Option<&'p App<'_>>,
) -> Option<Risk> {
    let sizes = app.and_then(|app| app.sizes.as_ref()).filter(|sizes| sizes.source != Source::MetricsServer);
    let judge = |pod: &Pod, container: &Container| {
        let Bytes(limit) = container.resources.limits.memory.filter(|limit| limit.0 > 0)?;
        let ends = pod.status.container(&container.name).into_iter().flat_map(|it| [&it.state, &it.last_state]);
        let was_killed = ends.filter_map(|it| it.terminated.as_ref()).any(|end| &*end.reason == "OOMKilled");
        let used = fleet.usage.get(&pod.metadata.key()).and_then(|usage| usage.of(&container.name)?.memory);
        let percent = used.map(|Bytes(used)| used.saturating_mul(100) / limit).filter(|percent| *percent >= NEAR);
        let needed = sizes.and_then(|it| it.requests.get(&container.name)?.memory).filter(|needed| needed.0 >= limit);
        let how = match (was_killed, percent, needed) {
            (true, ..) => "was killed at".to_owned(),
            (_, Some(percent), _) => format!("uses {percent}% of"),
            (.., Some(needed)) => format!("needs {}, and so all of", Bytes(whole_mebibytes(needed.0))),
            _ => return None,
        };
        let higher = Bytes(whole_mebibytes(needed.map_or(limit, |it| it.0).saturating_mul(5) / 4));
        let words =
            ["set", "resources", &named(kind, key), "-c", &container.name, &format!("--limits=memory={higher}")];
        let command = if app.is_some() && *kind != Kind::ROLLOUT {
            kubectl(&words, &key.namespace)
        } else {
            kubectl(&["describe", &named(kind, key)], &key.namespace)
        };
        let message = format!("container {} {how} its memory limit of {}", container.name, Bytes(limit));
        Some(risk(kind, key.clone(), RiskReason::NearMemoryLimit, message, command))
    };
    let mut pods = live.chain(app.and_then(|app| app.pods.last()).map(|(pod, _)| &**pod));
    pods.find_map(|pod| pod.spec.resizable_containers().find_map(|container| judge(pod, container)))
}

fn kept_nodes(fleet: &Fleet<'_>, budgets: &Budgets<'_>) -> Vec<Risk> {
    let (objects, settings) = (&fleet.input.objects, nodepool::Settings::default());
    let cluster = nodepool::Cluster::new(objects, &settings, fleet.period.start);
    let mut refused = BTreeMap::new();
    for pod in fleet.apps.values().flat_map(|app| &app.live).chain(&fleet.other_pods).filter(|pod| pod.is_app()) {
        if let Some((node, budget)) = pod.node.as_deref().zip(budgets.refusing(pod)) {
            refused.entry(node).or_insert((Blocker::DisruptionBudget, budget.metadata.key()));
        }
    }
    let workers = objects.nodes.iter().filter(|node| !is_control_plane(node));
    let kept = workers.filter_map(|node| {
        let (blocker, cause) = cluster.lasting_blocker(node).or_else(|| refused.remove(node.name()))?;
        let (kind, message) = match blocker {
            Blocker::ScaleDownDisabled => ("node", "an annotation disables its scale-down".to_owned()),
            Blocker::LocalData => ("pv", format!("PersistentVolume {cause} has its data on it")),
            Blocker::BarePod => ("pod", format!("pod {cause} has no controller that would create it again")),
            Blocker::HostPath => ("pod", format!("pod {cause} can write to a hostPath volume on it")),
            Blocker::DisruptionBudget => ("pdb", format!("budget {cause} refuses to let one of its pods go")),
            _ => ("pod", format!("an annotation forbids the eviction of pod {cause}")),
        };
        let command = kubectl(&["describe", kind, &cause.name], &cause.namespace);
        Some(risk(&Kind::NODE, node.metadata.key(), RiskReason::NodeNotRemovable, message, command))
    });
    kept.collect()
}
