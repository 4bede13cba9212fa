//! Puts workloads to sleep and wakes them on a schedule. The rules are in [`trimtab_core::downscaler`].

mod apply;
mod caches;
mod cli;
mod gather;
mod holidays;
mod metrics;
mod once;
mod restore;
mod scopes;
mod table;
mod watch;
mod webhook;
mod week;
mod write;

pub use cli::Cli;
pub use restore::Restored;
pub use table::Explainer;

use apply::Controller;
use caches::Caches;
use cli::Command;
use metrics::Report;
use std::process::ExitCode;
use std::sync::Arc;
use trimtab_core::downscaler::Config;
use trimtab_runtime::explain::{Explain, ExplainFlags, Format};
use trimtab_runtime::listener::ListenAddr;
use trimtab_runtime::{App, Backoff, Queue, Workers};
use watch::Watches;
use write::Scaler;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    trimtab_runtime::main(&cli.common, async {
        let config = cli.selection.config(&cli.values, |name| std::env::var(name).ok())?;
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        match &cli.command {
            None if cli.run.once => once::reconcile_all(&cli, config).await,
            None => run(&cli, config).await,
            Some(Command::Webhook { .. }) => webhook::run_alone(&cli, config).await,
            Some(Command::Explain { flags, week }) => {
                explain(&cli, flags, Explainer::new(&cli, config, flags, *week)).await
            }
            Some(Command::Restore) => restore::run(&cli, config).await,
        }
    })
}

async fn run(cli: &Cli, config: Config) -> anyhow::Result<()> {
    let mut app = App::start(&cli.common, cli.run.settings()).await?;
    let (caches, queue) = (Caches::to_watch(cli, config, &app.api), Queue::default());
    let appeared = webhook::start(&mut app, cli, cli.webhook.webhook_addr.unwrap_or(ListenAddr::Off), &caches).await?;
    Watches { caches: caches.clone(), queue: Some(queue.clone()), appeared: Arc::new(appeared) }.start(&mut app);

    let report = Report::register(&app.metrics, cli.common.dry_run);
    let controller = Controller::new(&caches, Scaler::new(app.api.clone(), cli), app.events.clone(), report);
    let mut workers = Workers::default();
    workers.backoff = Backoff { longest: cli.run.interval, ..workers.backoff };
    app.run(queue, workers, async |id| controller.reconcile_key(id).await).await
}

/// Unlike [`ExplainFlags::run`], this goes on past an object in the cluster that cannot be decoded, and fails at the
/// end. One odd workload must not hide all others.
async fn explain(cli: &Cli, flags: &ExplainFlags, mut explainer: Explainer) -> anyhow::Result<()> {
    let store = explainer.store().clone();
    let api = flags.fill(&cli.common, &store, |object| explainer.inspect(object)).await?;
    explainer.prepare(api.as_ref()).await?;
    let errors = explainer.store().decode_errors();
    for error in &errors {
        tracing::error!("{error:#}");
    }
    let printed = flags.print(&explainer);
    // These are no decisions, so they stay out of the JSON.
    let notes = explainer.not_included();
    match flags.output {
        Format::Table => trimtab_runtime::explain::print(&notes)?,
        Format::Json => eprint!("{notes}"),
    }
    printed?;
    anyhow::ensure!(errors.is_empty(), "{} objects could not be read", errors.len());
    Ok(())
}

#[test]
fn generated_files_are_fresh() {
    trimtab_generate::Controller::new::<Cli>(metrics::DECLARED)
        .with_reasons("downscaler/reason.rs", &["Reason"])
        .with_webhook()
        .with_savings()
        .assert_fresh();
}
