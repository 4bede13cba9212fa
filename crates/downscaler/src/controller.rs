//! The controller: for as long as it runs, or for one pass.

use crate::caches::{Caches, namespace_queries, workload_queries};
use crate::cli::Cli;
use crate::listing::Listing;
use crate::metrics::Report;
use crate::reconcile::Reconciler;
use crate::webhook;
use crate::write::Writer;
use anyhow::{anyhow, ensure};
use futures::{StreamExt, stream};
use trimtab_core::downscaler::Config;
use trimtab_runtime::listener::ListenAddr;
use trimtab_runtime::{Api, App, Backoff, Events, Metrics, Query, Queue, Workers};

pub async fn run(cli: &Cli, config: Config) -> anyhow::Result<()> {
    let mut app = App::start(&cli.common, cli.run.settings()).await?;
    let kinds = config.kinds_read();
    let caches = Caches::new(config, kinds);
    let appeared = webhook::start(&mut app, cli, cli.webhook.webhook_addr.unwrap_or(ListenAddr::Off), &caches).await?;
    let queue = Queue::default();
    let pushed = queue.clone();
    caches.watch(&mut app, move |id| pushed.push(id), appeared);

    let report = Report::register(&app.metrics, cli.common.dry_run);
    let reconciler = Reconciler::new(Writer::new(app.api.clone(), cli), app.events.clone(), report);
    let mut workers = Workers::default();
    workers.backoff = Backoff { longest: cli.run.interval, ..workers.backoff };
    app.run(queue, workers, async |id| reconciler.cached(&caches, id).await).await
}

pub async fn once(cli: &Cli, config: Config) -> anyhow::Result<()> {
    let settings = cli.run.settings();
    let api = Api::connect(&cli.common, &settings.field_manager).await?.limited_to(settings.rate);
    let events = Events::start((!cli.common.dry_run).then(|| api.clone()), settings.component);
    let report = Report::register(&Metrics::default(), cli.common.dry_run);
    let reconciler = Reconciler::new(Writer::new(api.clone(), cli), events.clone(), report);

    let mut listing = Listing::of_cluster(&api, &config, queries(&config)).await;
    let inventory = listing.inventory();
    let (workloads, held_back): (Vec<_>, Vec<_>) = listing
        .workloads
        .iter()
        .cloned()
        .partition(|workload| listing.namespaces.contains_key(&workload.meta.namespace));
    for workload in held_back {
        listing.fail(&anyhow!("{} is left alone, because its Namespace could not be read", workload.id()));
    }
    let passes = stream::iter(workloads).map(|workload| reconciler.reconcile(&config, &inventory, workload));
    let results: Vec<_> = passes.buffer_unordered(Workers::default().concurrency).collect().await;
    events.flush().await;

    let failures = listing.failures + results.iter().filter(|result| result.is_err()).count();
    ensure!(failures == 0, "{failures} of the reads and writes failed");
    Ok(())
}

/// Everything that decisions read. Only the included kinds must be readable.
pub fn queries(config: &Config) -> Vec<Query> {
    let workloads = config.kinds_read().into_iter().flat_map(|kind| workload_queries(config, kind));
    let workloads = workloads.map(|query| if config.includes_kind(&query.kind) { query } else { query.optional() });
    namespace_queries(config).into_iter().chain(workloads).collect()
}
