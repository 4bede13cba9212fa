//! Puts workloads to sleep and wakes them on a schedule. The rules are in `trimtab_core::downscaler`.

mod caches;
mod cli;
mod controller;
mod explain;
mod listing;
mod metrics;
mod reconcile;
mod restore;
mod webhook;
mod write;

use cli::{Cli, Command};
use std::process::ExitCode;

fn main() -> ExitCode {
    let cli = Cli::parse();
    trimtab_runtime::main(&cli.common, async {
        let config = cli.selection.config(&cli.values)?;
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        match &cli.command {
            None if cli.run.once => controller::once(&cli, config).await,
            None => controller::run(&cli, config).await,
            Some(Command::Webhook { .. }) => webhook::run_alone(&cli, config).await,
            Some(Command::Explain(options)) => explain::run(&cli.common, options, &config).await,
            Some(Command::Restore) => restore::run(&cli, &config).await,
        }
    })
}

#[test]
fn generated_files_are_fresh() {
    trimtab_generate::Controller::new::<Cli>(metrics::DECLARED).with_webhook().assert_fresh();
}
