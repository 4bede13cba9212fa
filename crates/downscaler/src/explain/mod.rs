//! `explain`: the decision on each workload, with the scopes that it comes from or the week that it leads to.

mod scopes;
mod week;

use crate::controller;
use crate::listing::Listing;
use anyhow::ensure;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use std::fmt::Write as _;
use trimtab_core::downscaler::{Config, ScopeTable, Snapshot, Workload};
use trimtab_core::object::Kind;
use trimtab_runtime::cli::CommonFlags;
use trimtab_runtime::explain::{Decision, ExplainFlags, printable};
use week::Week;

#[derive(clap::Args, Debug)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    flags: ExplainFlags,
    /// Show the hours asleep and awake over seven days, in place of the scopes
    #[arg(long)]
    week: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    replicas: Option<Value>,
    original: Option<String>,
    patch: Option<Value>,
    next_change: Option<Timestamp>,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "scopes::serialize")]
    table: Option<ScopeTable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    week: Option<Week>,
}

pub async fn run(common: &CommonFlags, options: &Options, config: &Config) -> anyhow::Result<()> {
    let flags = &options.flags;
    let mut scope = config.clone();
    if let Some(only) = &flags.only_namespace {
        scope.namespaces = vec![only.clone()];
    }
    let (queries, mut listing) = (controller::queries(&scope), Listing::default());
    let read = flags.read(common, &queries, |object| match listing.add(config, &object) {
        // A file can be mended and read again. In a cluster, one odd object must not hide all others.
        Err(error) if flags.is_live() => {
            listing.fail(&error);
            Ok(())
        }
        added => added,
    });
    listing.incomplete = read.await?;

    let (inventory, now) = (listing.inventory(), flags.now());
    let may_be_included =
        |workload: &&Workload| config.includes_kind(&workload.kind.kind) || workload.kind.kind == Kind::JOB;
    let explain = |workload| explain(Snapshot::new(config, &inventory, workload), workload, now, options.week);
    let mut workloads: Vec<_> = inventory.workloads().filter(may_be_included).collect();
    workloads.sort_by_key(|workload| (&workload.meta.namespace, &workload.kind.kind.name, &workload.meta.name));
    flags.print(workloads.into_iter().filter_map(explain), |decisions| decisions.iter().map(render).collect())?;
    ensure!(listing.failures == 0, "{} objects could not be read", listing.failures);
    Ok(())
}

fn explain(snapshot: Snapshot<'_>, workload: &Workload, now: Timestamp, week: bool) -> Option<Decision<Details>> {
    let decision = Some(snapshot.decide(now)).filter(|decision| decision.included)?;
    let changed = decision.change.as_ref().map(|change| workload.changed_by(change));
    let after = changed.as_ref().unwrap_or(workload);
    Some(Decision {
        kind: workload.kind.kind.to_string(),
        namespace: workload.meta.namespace.clone(),
        name: workload.meta.name.clone(),
        action: decision.action.to_string(),
        reason: decision.reason.to_string(),
        message: decision.message,
        details: Details {
            replicas: after.replicas(),
            original: after.original().map(str::to_owned),
            patch: decision.change.map(|change| change.patch),
            next_change: decision.next_change,
            warnings: decision.warnings,
            table: snapshot.table(now),
            // The grace period would show all the hours before a new workload's creation as awake.
            week: week.then(|| Week::of(&snapshot.without_grace(), now)).flatten(),
        },
    })
}

fn render(decision: &Decision<Details>) -> String {
    let Decision { kind, namespace, name, action, reason, message, details } = decision;
    let next = details.next_change.map_or_else(|| "none".to_owned(), |at| at.to_string());
    let mut text =
        printable(&format!("{kind} {namespace}/{name}: {action} ({reason}), next change: {next}")).into_owned() + "\n";
    match (&details.week, &details.table) {
        (Some(week), _) => text += &week.render(),
        (None, Some(table)) => text += &scopes::render(table),
        (None, None) => {}
    }
    let error = (action == "error").then_some(("error", message));
    for (label, message) in error.into_iter().chain(details.warnings.iter().map(|warning| ("warning", warning))) {
        writeln!(text, "{label}: {}", printable(message)).ok();
    }
    text + "\n"
}
