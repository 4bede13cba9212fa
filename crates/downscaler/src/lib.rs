//! Puts workloads to sleep and wakes them on a schedule. The rules are in [`trimtab_core::downscaler`].

mod apply;
mod cli;
mod gather;
mod metrics;
mod once;
mod scopes;
mod table;
mod watch;
mod webhook;
mod week;
mod write;

pub use cli::Cli;
pub use table::Explainer;

use apply::Controller;
use cli::Command;
use metrics::Report;
use std::process::ExitCode;
use std::sync::Arc;
use trimtab_core::downscaler::Config;
use trimtab_runtime::explain::{Explain, ExplainFlags};
use trimtab_runtime::listener::ListenAddr;
use trimtab_runtime::{App, Backoff, Queue, Workers};
use watch::Caches;
use write::Scaler;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    trimtab_runtime::main(&cli.common, async {
        let config = cli.selection.config(&cli.values)?;
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        match &cli.command {
            None if cli.run.once => once::reconcile_all(&cli, config).await,
            None => run(&cli, config).await,
            Some(Command::Webhook { .. }) => webhook::run_alone(&cli, config).await,
            Some(Command::Explain { flags, week }) => explain(&cli, flags, Explainer::new(config, flags, *week)).await,
            Some(Command::Restore) => once::restore(&cli, config).await,
        }
    })
}

async fn run(cli: &Cli, config: Config) -> anyhow::Result<()> {
    let mut app = App::start(&cli.common, cli.run.settings()).await?;
    let (caches, queue) = (Arc::new(Caches::to_watch(config)), Queue::default());
    let appeared = webhook::start(&mut app, cli, cli.webhook.webhook_addr.unwrap_or(ListenAddr::Off), &caches).await?;
    let pushed = queue.clone();
    caches.watch(&mut app, move |id| pushed.push(id), appeared);

    let report = Report::register(&app.metrics, cli.common.dry_run);
    let controller = Controller::new(&caches, Scaler::new(app.api.clone(), cli), app.events.clone(), report);
    let mut workers = Workers::default();
    workers.backoff = Backoff { longest: cli.run.interval, ..workers.backoff };
    app.run(queue, workers, async |id| controller.reconcile_key(id).await).await
}

/// Unlike [`ExplainFlags::run`], this goes on past an object in the cluster that cannot be decoded, and fails at the
/// end. One odd workload must not hide all others.
async fn explain(cli: &Cli, flags: &ExplainFlags, mut explainer: Explainer) -> anyhow::Result<()> {
    let api = flags.fill(&cli.common, explainer.store(), |_| Ok(())).await?;
    let errors = explainer.store().decode_errors();
    for error in &errors {
        tracing::error!("{error:#}");
    }
    explainer.prepare(api.as_ref()).await?;
    flags.print(explainer.decisions(flags.now())?, Explainer::table)?;
    anyhow::ensure!(errors.is_empty(), "{} objects could not be read", errors.len());
    Ok(())
}

#[test]
fn generated_files_are_fresh() {
    trimtab_generate::Controller::new::<Cli>(metrics::DECLARED).with_webhook().assert_fresh();
}
