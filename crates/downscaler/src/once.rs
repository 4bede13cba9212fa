//! The commands that list the cluster once, write and exit: `--once` and `restore`.

use crate::apply::Controller;
use crate::cli::Cli;
use crate::metrics::Report;
use crate::watch::Caches;
use crate::write::{Outcome, Scaler};
use anyhow::{Context, anyhow, ensure};
use futures::{StreamExt, stream};
use trimtab_core::downscaler::{Action, Change, Config, Target, Workload};
use trimtab_runtime::{Api, Events, Metrics, Versioned, Workers, explain};

/// Reconciles every workload once.
pub async fn reconcile_all(cli: &Cli, config: Config) -> anyhow::Result<()> {
    let namespaces = config.namespaces.clone();
    let caches = Caches::to_list(config, &namespaces);
    let (api, mut failures) = list(cli, &caches).await?;
    let events = Events::start((!cli.common.dry_run).then(|| api.clone()), cli.run.settings().component);
    let report = Report::register(&Metrics::default(), cli.common.dry_run);
    let controller = Controller::new(&caches, Scaler::new(api, cli), events.clone(), report);

    let (workloads, held_back): (Vec<_>, Vec<_>) =
        caches.all_workloads().partition(|workload| caches.has_namespace(&workload.meta.namespace));
    for workload in held_back {
        failures.log(&anyhow!("{} is left alone, because its Namespace could not be read", workload.id()));
    }
    let reconciles = stream::iter(workloads).map(|workload| controller.reconcile(workload));
    let results: Vec<_> = reconciles.buffer_unordered(Workers::default().concurrency).collect().await;
    events.flush().await;

    let failures = failures.0 + results.iter().filter(|result| result.is_err()).count();
    ensure!(failures == 0, "{failures} of the reads and writes failed");
    Ok(())
}

/// Wakes everything that carries saved state, whatever its schedule and exclusions.
pub async fn restore(cli: &Cli, config: Config) -> anyhow::Result<()> {
    let caches = Caches::to_restore(config);
    let (api, mut failures) = list(cli, &caches).await?;
    let (scaler, mut rows) = (Scaler::new(api, cli), Vec::new());
    for workload in caches.all_workloads() {
        let id = workload.id();
        match wake(&scaler, workload).await.with_context(|| format!("cannot wake {id}")) {
            Ok(Some(change)) => {
                let Target { key, kind } = id;
                rows.push([key.namespace.to_string(), kind.kind.to_string(), key.name.to_string(), change.summary]);
            }
            Ok(None) => {}
            Err(error) => failures.log(&error),
        }
    }
    rows.sort();
    if !rows.is_empty() {
        let changed = if cli.common.dry_run { "WOULD CHANGE" } else { "CHANGED" };
        explain::print(&explain::table(["NAMESPACE", "KIND", "NAME", changed], rows))?;
    } else if failures.0 == 0 {
        eprintln!("Nothing is asleep.");
    }
    ensure!(failures.0 == 0, "{} of the reads and writes failed, so something may still be asleep", failures.0);
    Ok(())
}

async fn wake(scaler: &Scaler, mut workload: Versioned<Workload>) -> anyhow::Result<Option<Change>> {
    let mut conflicts = 0;
    while let Some(change) = workload.restore().map_err(|why| anyhow!(why))? {
        match scaler.write(&workload, Action::Up, &change, &mut conflicts).await? {
            Outcome::Done => return Ok(Some(change)),
            Outcome::Outdated(current) => workload = current,
            Outcome::Gone => break,
        }
    }
    Ok(None)
}

/// Connects, and fills the caches with what can be read. One failure holds back nothing else.
async fn list(cli: &Cli, caches: &Caches) -> anyhow::Result<(Api, Failures)> {
    let api = Api::connect(&cli.common, &cli.run.field_manager).await?.limited_to(cli.run.settings().rate);
    let mut failures = Failures(0);
    let go_on = |error| {
        failures.log(&error);
        Ok(())
    };
    caches.store.list_once(&api, go_on).await?;
    caches.store.decode_errors().iter().for_each(|error| failures.log(error));
    caches.index_all();
    Ok((api, failures))
}

/// Counts the errors that were logged.
struct Failures(usize);

impl Failures {
    fn log(&mut self, error: &anyhow::Error) {
        tracing::error!("{error:#}");
        self.0 += 1;
    }
}
