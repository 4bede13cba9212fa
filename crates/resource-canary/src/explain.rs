//! `explain`: one pass over each canary, on files or on a cluster, with nothing written.

use crate::cli::Cli;
use crate::view::{View, WORKLOAD_KINDS};
use crate::watch;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use trimtab_core::canary::{self, Details, Feedback};
use trimtab_core::object::{Key, Kind, Text};
use trimtab_runtime::Versioned;
use trimtab_runtime::explain::{self, ExplainFlags, Object};

type Row = explain::Decision<Details>;

pub async fn run(cli: &Cli, flags: &ExplainFlags) -> anyhow::Result<()> {
    let namespace = flags.only_namespace.as_deref().or(cli.watch_namespace());
    let kinds = [canary::KIND, Kind::REPLICA_SET, Kind::POD, Kind::VERTICAL_POD_AUTOSCALER];
    let kinds = kinds.into_iter().chain(WORKLOAD_KINDS.map(canary::WorkloadKind::kind));
    let mut queries: Vec<_> = kinds.map(|kind| watch::query(kind, namespace)).collect();
    // Whoever owns a namespace may not be allowed to list nodes.
    queries.push(watch::query(Kind::NODE, None).optional());

    let mut input = Input::default();
    flags.read(&cli.common, &queries, |object| input.add(&object)).await?;

    let (settings, now) = (cli.settings(), flags.now());
    let nodes = input.namespaces.remove("").unwrap_or_default().nodes;
    let mut rows = Vec::new();
    for (_, view) in input.namespaces.into_iter().filter(|(name, _)| namespace.is_none_or(|only| only == &**name)) {
        let view = View { nodes: nodes.clone(), ..view };
        let snapshot = view.snapshot();
        rows.extend(view.canaries.iter().map(|canary| {
            let decision = canary::decide(canary, &snapshot, &settings, &Feedback::default(), now);
            Row {
                kind: canary::KIND.to_string(),
                namespace: canary.metadata.namespace.clone(),
                name: canary.metadata.name.clone(),
                action: decision.action.to_string(),
                reason: decision.reason.to_string(),
                message: decision.message,
                details: decision.details,
            }
        }));
    }
    rows.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    flags.print(rows, table)
}

/// Of two objects with one identity the later stays, as after `kubectl apply`.
#[derive(Default)]
struct Input {
    namespaces: BTreeMap<Text, View>,
    /// Where each object is in its list.
    places: BTreeMap<(String, Key), usize>,
}

impl Input {
    fn add(&mut self, object: &Object) -> anyhow::Result<()> {
        if object.is(&canary::KIND) {
            self.put(object, |view| &mut view.canaries, |it| it)
        } else if object.is(&Kind::REPLICA_SET) {
            self.put(object, |view| &mut view.replica_sets, |it| it)
        } else if object.is(&Kind::POD) {
            self.put(object, |view| &mut view.pods, |it| it)
        } else if object.is(&Kind::VERTICAL_POD_AUTOSCALER) {
            self.put(object, |view| &mut view.vpas, |it| it)
        } else if object.is(&Kind::NODE) {
            self.put(object, |view| &mut view.nodes, |it| it)
        } else if let Some(kind) = WORKLOAD_KINDS.into_iter().find(|kind| object.is(&kind.kind())) {
            self.put(object, |view| &mut view.workloads, |it| (kind, it))
        } else {
            Ok(())
        }
    }

    fn put<T: DeserializeOwned, E>(
        &mut self,
        object: &Object,
        list: impl FnOnce(&mut View) -> &mut Vec<E>,
        entry: impl FnOnce(Versioned<T>) -> E,
    ) -> anyhow::Result<()> {
        let entry = entry(Versioned { object: object.decode::<T>()?.into(), version: Text::default() });
        let key = Key::new(object.namespace(), object.name());
        let list = list(self.namespaces.entry(key.namespace.clone()).or_default());
        let place = *self.places.entry((object.kind().to_owned(), key)).or_insert(list.len());
        match list.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => list.push(entry),
        }
        Ok(())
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
