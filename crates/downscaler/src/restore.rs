//! `restore`: wakes everything that carries saved state, whatever its schedule and exclusions.

use crate::caches::workload_queries;
use crate::cli::Cli;
use crate::listing::Listing;
use crate::write::{Writer, Written};
use anyhow::{Context, anyhow, ensure};
use trimtab_core::downscaler::{Action, Change, Config, Workload, WorkloadKind};
use trimtab_runtime::{Api, Versioned, explain};

pub async fn run(cli: &Cli, config: &Config) -> anyhow::Result<()> {
    let api = Api::connect(&cli.common, &cli.run.field_manager).await?.limited_to(cli.run.settings().rate);
    let queries = WorkloadKind::all().iter().flat_map(|kind| workload_queries(config, kind));
    let mut listing = Listing::of_cluster(&api, config, queries).await;
    let writer = Writer::new(api, cli);

    let mut rows = Vec::new();
    for workload in std::mem::take(&mut listing.workloads) {
        let id = workload.id();
        match wake(&writer, workload).await.with_context(|| format!("cannot wake {id}")) {
            Ok(Some(change)) => rows.push([
                id.key.namespace.to_string(),
                id.kind.kind.to_string(),
                id.key.name.to_string(),
                change.summary,
            ]),
            Ok(None) => {}
            Err(error) => listing.fail(&error),
        }
    }
    rows.sort();
    if !rows.is_empty() {
        explain::print(&explain::table(
            ["NAMESPACE", "KIND", "NAME", if writer.dry_run { "WOULD CHANGE" } else { "CHANGED" }],
            rows,
        ))?;
    } else if listing.failures == 0 {
        eprintln!("Nothing is asleep.");
    }
    ensure!(
        listing.failures == 0,
        "{} of the reads and writes failed, so something may still be asleep",
        listing.failures
    );
    Ok(())
}

async fn wake(writer: &Writer, mut workload: Versioned<Workload>) -> anyhow::Result<Option<Change>> {
    let mut conflicts = 0;
    while let Some(change) = workload.restore().map_err(|why| anyhow!(why))? {
        match writer.write(&workload, Action::Up, &change, &mut conflicts).await? {
            Written::Done => return Ok(Some(change)),
            Written::Outdated(current) => workload = current,
            Written::Gone => break,
        }
    }
    Ok(None)
}
