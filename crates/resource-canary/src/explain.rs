//! `explain`: one pass over each canary, on files or on a cluster, with nothing written.

use crate::cli::Cli;
use crate::view::{ReplicaSet, WORKLOAD_KINDS};
use crate::watch;
use std::collections::BTreeSet;
use trimtab_core::canary::{self, Canary, Details, Feedback, Snapshot, Workload};
use trimtab_core::disruption::Budget;
use trimtab_core::node::Node;
use trimtab_core::object::{Kind, Meta};
use trimtab_core::pod::Pod;
use trimtab_core::vpa::Vpa;
use trimtab_runtime::cache::Interner;
use trimtab_runtime::explain::{self, ExplainFlags, Kept, Object};

type Row = explain::Decision<Details>;

pub async fn run(cli: &Cli, flags: &ExplainFlags) -> anyhow::Result<()> {
    let namespace = flags.only_namespace.as_deref().or(cli.watch.namespace());
    let kinds =
        [Canary::KIND, Kind::REPLICA_SET, Kind::POD, Kind::VERTICAL_POD_AUTOSCALER, Kind::POD_DISRUPTION_BUDGET];
    let kinds = kinds.into_iter().chain(WORKLOAD_KINDS.map(canary::WorkloadKind::kind));
    let mut queries: Vec<_> = kinds.map(|kind| watch::query(kind, namespace)).collect();
    // Whoever owns a namespace may not be allowed to list nodes.
    queries.push(watch::query(Kind::NODE, None).optional());

    let mut input = Input::default();
    flags.read(&cli.common, &queries, |object| input.add(&object)).await?;

    let (settings, now) = (cli.settings(), flags.now());
    let row = |(canary, snapshot): (&Canary, Snapshot<'_>)| {
        let decision = canary::decide(canary, &snapshot, &settings, &Feedback::default(), now);
        Row {
            kind: Canary::KIND.to_string(),
            namespace: canary.metadata.namespace.clone(),
            name: canary.metadata.name.clone(),
            action: decision.action.to_string(),
            reason: decision.reason.to_string(),
            message: decision.message,
            details: decision.details,
        }
    };
    let namespaces = input.canaries.namespaces().filter(|name| namespace.is_none_or(|only| only == &***name));
    flags.print(namespaces.flat_map(|name| input.snapshot(name).split().map(row).collect::<Vec<_>>()), table)
}

#[derive(Default)]
struct Input {
    canaries: Kept<Canary>,
    workloads: [Kept<Workload>; WORKLOAD_KINDS.len()],
    replica_sets: Kept<ReplicaSet>,
    pods: Kept<Pod>,
    vpas: Kept<Vpa>,
    nodes: Kept<Node>,
    budgets: Kept<Budget>,
}

impl Input {
    fn add(&mut self, object: &Object) -> anyhow::Result<()> {
        let strip = |metadata: &mut Meta, interner: &mut Interner| {
            watch::strip(metadata);
            interner.share_meta(metadata);
        };
        if object.is(&Canary::KIND) {
            self.canaries.add(object)
        } else if object.is(&Kind::REPLICA_SET) {
            self.replica_sets.add_slim(object, |set, interner| strip(&mut set.metadata, interner))
        } else if object.is(&Kind::POD) {
            self.pods.add_slim(object, |pod, interner| {
                watch::slim_pod(pod);
                interner.share_pod(pod);
            })
        } else if object.is(&Kind::VERTICAL_POD_AUTOSCALER) {
            self.vpas.add_slim(object, |vpa, interner| strip(&mut vpa.metadata, interner))
        } else if object.is(&Kind::NODE) {
            self.nodes.add_slim(object, |node, _| node.keep_readiness_only())
        } else if object.is(&Kind::POD_DISRUPTION_BUDGET) {
            self.budgets.add_slim(object, |budget, interner| strip(&mut budget.metadata, interner))
        } else if let Some(index) = WORKLOAD_KINDS.iter().position(|kind| object.is(&kind.kind())) {
            self.workloads[index].add_slim(object, |workload, _| workload.slim_as_target())
        } else {
            Ok(())
        }
    }

    fn snapshot(&self, namespace: &str) -> Snapshot<'_> {
        let workloads = WORKLOAD_KINDS.into_iter().zip(&self.workloads);
        let mut snapshot = Snapshot::default();
        snapshot.canaries = self.canaries.within(namespace).map(|it| &**it).collect();
        snapshot.workloads =
            workloads.flat_map(|(kind, kept)| kept.within(namespace).map(move |it| (kind, &**it))).collect();
        snapshot.replica_sets = self.replica_sets.within(namespace).map(|set| &set.metadata).collect();
        snapshot.pods = self.pods.within(namespace).map(|it| &**it).collect();
        snapshot.vpas = self.vpas.within(namespace).map(|it| &**it).collect();
        snapshot.budgets = self.budgets.within(namespace).map(|it| &**it).collect();
        let hosts: BTreeSet<_> = snapshot.pods.iter().filter_map(|pod| pod.node.as_deref()).collect();
        snapshot.nodes = hosts.into_iter().filter_map(|name| self.nodes.get("", name)).collect();
        snapshot
    }
}

fn table(rows: &[Row]) -> String {
    let cells = rows.iter().map(|row| {
        let Details { phase, step, step_pods, .. } = &row.details;
        let step = step
            .zip(step_pods.as_ref())
            .map_or_else(|| "-".to_owned(), |(at, all)| format!("{}/{}", at + 1, all.len()));
        let (namespace, name) = (row.namespace.to_string(), row.name.to_string());
        [namespace, name, row.action.clone(), row.reason.clone(), phase.to_string(), step, row.message.clone()]
    });
    explain::table(["NAMESPACE", "CANARY", "ACTION", "REASON", "PHASE", "STEP", "WHY"], cells)
}
