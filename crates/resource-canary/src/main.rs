//! Proves new CPU and memory values on a workload's live pods, and rolls back on harm.

mod cli;
mod confirm;
mod controller;
mod explain;
mod metrics;
mod prometheus;
mod view;
mod watch;
mod webhook;
mod write;

use cli::{Cli, Command};
use std::process::ExitCode;

const NAME: &str = "resource-canary";

fn main() -> ExitCode {
    let cli: Cli = trimtab_runtime::cli::parse();
    trimtab_runtime::main(&cli.common, async {
        match &cli.command {
            Some(Command::Explain(flags)) => explain::run(&cli, flags).await,
            None => controller::run(&cli).await,
        }
    })
}

#[test]
fn generated_files_are_fresh() {
    trimtab_generate::Controller::new::<Cli>(metrics::DECLARED)
        .with_webhook()
        .with_crd(trimtab_core::canary::crd())
        .assert_fresh();
}
