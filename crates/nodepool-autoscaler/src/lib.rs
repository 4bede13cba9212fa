//! Adds and removes Kubernetes nodes by measured usage. The rules are in [`trimtab_core::nodepool`].

mod cli;
mod controller;
mod disk_monitor;
mod explain;
mod mcp;
mod measure;
mod metrics;
pub mod provider;
mod watch;
mod web;

use cli::{Cli, Command};
use std::process::ExitCode;

const NAME: &str = "nodepool-autoscaler";

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let cli: Cli = trimtab_runtime::cli::parse();
    trimtab_runtime::main(&cli.common, async {
        match &cli.command {
            Some(Command::Explain(flags)) => explain::run(&cli, flags).await,
            Some(Command::DiskMonitor(flags)) => disk_monitor::run(&cli.common, cli.own_node.as_deref(), flags).await,
            Some(Command::GrowXfs { root, mount_path }) => disk_monitor::grow_xfs(root, mount_path),
            Some(Command::Mcp) => mcp::over_stdio(&cli).await,
            None => controller::run(&cli).await,
        }
    })
}

#[test]
fn generated_files_are_fresh() {
    trimtab_generate::Controller::new::<Cli>(metrics::DECLARED).with_crd(trimtab_core::nodepool::crd()).assert_fresh();
}

/// Property tests draw the same inputs on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(0x7ab), failure_persistence: None, ..Config::default() }
}
