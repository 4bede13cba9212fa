//! Keeps one PodDisruptionBudget for each Deployment, StatefulSet and LeaderWorkerSet, as policies ask.

mod cli;
mod confirm;
mod controller;
mod crd;
mod explain;
mod guard;
mod metrics;
mod namespace;
mod policies;
mod progress;
mod report;
mod watch;

use cli::{Cli, Command};
use std::process::ExitCode;

const NAME: &str = "pdb-operator";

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
        .with_crd(trimtab_core::pdb::crd())
        .assert_fresh();
}
