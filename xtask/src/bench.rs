//! Builds the benchmark in `xtask/bench`, runs it, and ends whatever it has started.

use std::{
    env,
    os::unix::process::CommandExt as _,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{
    cargo,
    cluster::BenchCluster,
    command::forget_interrupt,
    daemon,
    workspace::{self, lock},
};

const DRIVER: &str = "trimtab-bench";

#[derive(clap::Args)]
pub struct Options {
    /// The size of the fleet; all else in it follows from this
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(200..=15_000))]
    deployments: u32,
    /// Only this part
    #[arg(long, value_parser = ["cluster", "explain"])]
    only: Option<String>,
    /// Uses debug builds, to try the benchmark itself; the figures then mean nothing
    #[arg(long)]
    debug: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut names = workspace::controllers();
    names.push(DRIVER.into());
    let built = if options.debug { cargo::build(&names, &[]) } else { cargo::build_static(&names) }?;
    let driver = built.binaries.get(DRIVER).context("Cargo built no benchmark")?;
    let state = BenchCluster::folder();
    let _exclusive = lock(&state.join("lock"), "another benchmark")?;

    let mut command = Command::new(driver);
    command.arg("--xtask").arg(env::current_exe()?).arg("--state").arg(&state);
    command.arg(format!("--deployments={}", options.deployments));
    command.args(options.only.iter().map(|part| format!("--only={part}")));
    // In a group of its own, so that the controllers can be ended with it.
    let mut child = command.process_group(0).stdin(Stdio::null()).spawn()?;
    let status = daemon::wait_for_group(&mut child);
    forget_interrupt();
    BenchCluster::Stop.run()?;
    ensure!(status?.success(), "the benchmark failed; the logs are in {}", state.display());
    Ok(())
}
