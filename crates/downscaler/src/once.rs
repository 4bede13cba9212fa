//! `--once`, and the single list of the cluster that it shares with `restore`.

use crate::apply::Controller;
use crate::caches::{Caches, Purpose};
use crate::cli::Cli;
use crate::holidays::USUAL_NAMESPACE;
use crate::metrics::Report;
use crate::write::Scaler;
use anyhow::{anyhow, ensure};
use futures::{StreamExt, stream};
use trimtab_core::downscaler::Config;
use trimtab_runtime::{Api, Events, Metrics, Store, Workers};

/// Reconciles every workload once. One that has to wait for another is left for the next run.
pub async fn reconcile_all(cli: &Cli, config: Config) -> anyhow::Result<()> {
    let api = connect(cli).await?;
    let (caches, mut failures) = list(&api, cli, Purpose::List, config).await?;
    let events = Events::start((!cli.common.dry_run).then(|| api.clone()), cli.run.settings().component);
    let report = Report::register(&Metrics::default(), cli.common.dry_run);
    let controller = Controller::new(&caches, Scaler::new(api, cli), events.clone(), report);

    let acted_on = caches.all_workloads().into_iter().filter(|workload| caches.config.acts_on(&workload.kind.kind));
    let (workloads, held_back): (Vec<_>, Vec<_>) =
        acted_on.partition(|workload| caches.has_namespace(&workload.meta.namespace));
    for workload in held_back {
        failures.log(&anyhow!("{} is left alone, because its Namespace could not be read", workload.id()));
    }
    let reconciles = stream::iter(workloads).map(|workload| controller.reconcile(workload));
    let results: Vec<_> = reconciles.buffer_unordered(Workers::default().concurrency).collect().await;
    events.flush().await;

    let failures = failures.0.len() + results.iter().filter(|result| result.is_err()).count();
    ensure!(failures == 0, "{failures} of the reads and writes failed");
    Ok(())
}

pub async fn connect(cli: &Cli) -> anyhow::Result<Api> {
    Ok(Api::connect(&cli.common, &cli.run.field_manager).await?.limited_to(cli.run.settings().rate))
}

/// Fills the caches with what can be read. One failure holds back nothing else.
pub async fn list(api: &Api, cli: &Cli, purpose: Purpose, config: Config) -> anyhow::Result<(Caches, Failures)> {
    // Outside a pod, the kubeconfig's context may name no namespace.
    let own = Some(api.own_namespace()).filter(|own| *own != "default").unwrap_or(USUAL_NAMESPACE);
    let covered = config.namespaces.clone();
    let (caches, mut failures) = (Caches::new(purpose, cli, config, covered, own), Failures::default());
    failures.fill(api, &caches.store).await?;
    failures.fill(api, &caches.add_custom_kinds()?).await?;
    caches.missing_definitions().for_each(|name| tracing::warn!("the CRD {name} is not installed"));
    caches.index_all();
    Ok((caches, failures))
}

/// The errors that were logged.
#[derive(Default)]
pub struct Failures(pub Vec<String>);

impl Failures {
    async fn fill(&mut self, api: &Api, store: &Store) -> anyhow::Result<()> {
        let go_on = |error| {
            self.log(&error);
            Ok(())
        };
        store.list_once(api, go_on).await?;
        store.decode_errors().iter().for_each(|error| self.log(error));
        Ok(())
    }

    pub fn log(&mut self, error: &anyhow::Error) {
        tracing::error!("{error:#}");
        self.0.push(format!("{error:#}"));
    }
}
