//! `explain`: the controller's decisions on files or on a cluster, with nothing written.

use crate::cli::Cli;
use crate::watch::KINDS;
use serde::Serialize;
use std::collections::BTreeSet;
use trimtab_core::object::Kind;
use trimtab_core::pdb::{
    self, Action, Budget, Change, Class, Function, NoticeReason, Pdb, Policy, Reason, Snapshot, Source,
    UnhealthyPodEviction, Workload, WorkloadKind,
};
use trimtab_core::selector::Selector;
use trimtab_runtime::Query;
use trimtab_runtime::explain::{self, ExplainFlags, Kept, Object};

type Row = explain::Decision<Option<Details>>;

pub async fn run(cli: &Cli, flags: &ExplainFlags) -> anyhow::Result<()> {
    let watched = cli.watch.namespace();
    let only = flags.only_namespace.as_deref().or(watched);
    let kinds = KINDS.map(WorkloadKind::kind).into_iter().chain([Kind::POD_DISRUPTION_BUDGET, Policy::KIND]);
    let mut queries: Vec<_> = kinds.map(|kind| Query::all(kind).within(only)).collect();
    if only.is_some() && watched.is_none() {
        // Policies elsewhere may reach into this namespace, but its tenant may not be allowed to list them.
        queries.push(Query::all(Policy::KIND).optional());
    }
    let mut input = Input::default();
    let add = |object: Object| {
        if watched.is_none_or(|watched| watched == object.namespace()) { input.add(&object) } else { Ok(()) }
    };
    flags.read(&cli.common, &queries, add).await?;

    let (settings, now) = (cli.settings(), flags.now());
    let policies = input.policies.into_vec();
    let mut rows: Vec<_> = policies.iter().filter_map(|policy| policy_row(policy)).collect();
    for namespace in input.workloads.iter().flat_map(Kept::namespaces).collect::<BTreeSet<_>>() {
        let workloads = KINDS.into_iter().zip(&input.workloads);
        let workloads = workloads.flat_map(|(kind, kept)| kept.within(namespace).map(move |it| (kind, &**it)));
        let policies = policies.iter().map(|policy| &**policy).filter(|policy| policy.reaches(namespace, &settings));
        let snapshot = Snapshot::new(workloads, input.pdbs.within(namespace).map(|pdb| &**pdb), policies);
        rows.extend(pdb::plan(&snapshot, &settings, now).iter().map(workload_row));
    }
    rows.sort_by(|a, b| (&a.namespace, &a.name, &a.kind).cmp(&(&b.namespace, &b.name, &b.kind)));
    flags.print(rows, table)
}

#[derive(Default)]
struct Input {
    policies: Kept<Policy>,
    pdbs: Kept<Pdb>,
    workloads: [Kept<Workload>; KINDS.len()],
}

impl Input {
    fn add(&mut self, object: &Object) -> anyhow::Result<()> {
        if object.is(&Policy::KIND) {
            self.policies.add(object)
        } else if object.is(&Kind::POD_DISRUPTION_BUDGET) {
            self.pdbs.add(object)
        } else if let Some(index) = KINDS.iter().position(|kind| object.is(&kind.kind())) {
            self.workloads[index].add_slim(object, |workload, pools| {
                workload.slim();
                pools.share_meta(&mut workload.metadata);
            })
        } else {
            Ok(())
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    change: Change,
    warnings: Vec<NoticeReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pdb: Option<String>,
    #[serde(flatten)]
    applied: Option<Applied>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conflicts_with: Option<String>,
    /// What the table says of the warnings, where the message does not.
    #[serde(skip)]
    remarks: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Applied {
    #[serde(flatten)]
    budget: Budget,
    selector: Selector,
    unhealthy_pod_eviction_policy: UnhealthyPodEviction,
    class: Class,
    function: Function,
    source: Source,
    disruptions_allowed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    desired_groups: Option<u32>,
}

fn workload_row(decision: &pdb::Decision<'_>) -> Row {
    let warnings = || decision.notices.iter().filter(|notice| notice.reason.is_warning());
    let applied = decision.target.as_ref().map(|target| Applied {
        budget: target.budget,
        selector: target.selector.clone(),
        unhealthy_pod_eviction_policy: target.unhealthy_pod_eviction,
        class: target.class,
        function: target.function,
        source: target.ruling.source(),
        disruptions_allowed: target.disruptions_allowed,
        desired_groups: target.desired_groups,
    });
    Row {
        kind: decision.kind.to_string(),
        namespace: decision.workload.metadata.namespace.clone(),
        name: decision.workload.metadata.name.clone(),
        action: decision.reason.action().to_string(),
        reason: decision.reason.to_string(),
        message: decision.message(),
        details: Some(Details {
            change: decision.change(),
            warnings: warnings().map(|notice| notice.reason).collect(),
            policy: decision.policy.map(|policy| policy.metadata.key().to_string()),
            pdb: decision.pdb_name().map(str::to_owned),
            remarks: warnings()
                .filter(|_| applied.is_some())
                .map(|it| format!("{}: {}", it.reason, it.message))
                .collect(),
            applied,
            conflicts_with: decision.conflicts_with.clone(),
        }),
    }
}

fn policy_row(policy: &Policy) -> Option<Row> {
    Some(Row {
        message: policy.fault()?.to_owned(),
        kind: Policy::KIND.to_string(),
        namespace: policy.metadata.namespace.clone(),
        name: policy.metadata.name.clone(),
        action: Action::Error.to_string(),
        reason: Reason::PolicyInvalid.to_string(),
        details: None,
    })
}

fn table(rows: &[Row]) -> String {
    let object = |row: &Row| format!("{}/{}", row.kind, row.name);
    let cells = rows.iter().map(|row| {
        let details = row.details.as_ref();
        let pdb = details.and_then(|details| Some(format!("{} {}", details.change, details.pdb.as_ref()?)));
        let policy = details.and_then(|details| details.policy.clone());
        let [pdb, policy] = [pdb, policy].map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
        [row.namespace.to_string(), object(row), pdb, policy, row.reason.clone(), row.message.clone()]
    });
    let mut lines = vec![explain::table(["NAMESPACE", "OBJECT", "PDB", "POLICY", "REASON", "WHY"], cells)];
    for row in rows {
        for remark in row.details.iter().flat_map(|details| &details.remarks) {
            let line = format!("Warning: {} in {}: {remark}", object(row), row.namespace);
            lines.push(format!("{}\n", explain::printable(&line)));
        }
    }
    lines.concat()
}
