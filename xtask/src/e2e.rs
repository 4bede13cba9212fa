//! Runs the end-to-end suites side by side on one cluster.

use std::{
    io::{BufRead, BufReader},
    os::unix::process::CommandExt as _,
    path::Path,
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::{
    cargo,
    cluster::{Backend, Cluster, Session},
    command::{check_interrupt, wait_for_child},
    daemon::{self, Process},
    workspace::{self, root, same_name, write},
};

/// The suite that tests the cluster and the harness, and no controller.
pub const CLUSTER_SUITE: &str = "cluster";

/// The most tests that one suite runs at once.
const THREADS: u16 = 8;

#[derive(clap::Args)]
pub struct Options {
    /// Only this suite: a folder of tests/tests
    pub suite: Option<String>,
    /// Only the tests whose names contain this
    pub filter: Option<String>,
    #[command(flatten)]
    pub run: RunOptions,
}

#[derive(clap::Args)]
pub struct RunOptions {
    /// For a new cluster [default: the first that can run here]
    #[arg(long, env = "TRIMTAB_BACKEND")]
    backend: Option<Backend>,
    /// Fails a test whose latency is above its bound; for a quiet machine
    #[arg(long)]
    strict_timing: bool,
    /// Leaves the cluster up, with the objects of the tests that failed
    #[arg(long)]
    keep: bool,
    /// How many tests run at once, in all suites together; they mostly wait
    #[arg(long, default_value = "14")]
    tests_at_once: std::num::NonZeroU16,
}

pub fn run(options: &Options) -> Result<()> {
    let suites = workspace::select("suite", options.suite.as_deref(), workspace::suites())?;
    let built = cargo::build(&controllers_for(&suites, &workspace::controllers()), &suites)?;
    let cluster = Session::open(options.run.backend, options.run.keep)?;
    cluster.load_controllers(&built)?;

    eprintln!("Running {}", suites.join(", "));
    let failures: Vec<_> = thread::scope(|scope| {
        let start = |(name, binary): (&String, &std::path::PathBuf)| {
            let (name, binary, cluster) = (name.clone(), binary.clone(), &cluster);
            scope.spawn(move || run_suite(cluster, &name, &binary, options).with_context(|| format!("suite {name}")))
        };
        let running: Vec<_> = built.suites.iter().map(start).collect();
        running.into_iter().filter_map(|suite| suite.join().unwrap_or(Err(anyhow!("a panic"))).err()).collect()
    });
    check_interrupt()?;
    if !failures.is_empty() {
        cluster.print_logs();
    }
    ensure!(
        failures.is_empty(),
        "{}",
        failures.iter().map(|error| format!("{error:#}")).collect::<Vec<_>>().join("; ")
    );
    Ok(())
}

/// A suite named after a controller needs that one; any other but the cluster's own needs all.
fn controllers_for(suites: &[String], controllers: &[String]) -> Vec<String> {
    let needs = |suite: &String, controller: &String| {
        same_name(suite, controller) || (suite != CLUSTER_SUITE && !controllers.iter().any(|c| same_name(suite, c)))
    };
    controllers.iter().filter(|controller| suites.iter().any(|suite| needs(suite, controller))).cloned().collect()
}

fn run_suite(cluster: &Cluster, name: &str, binary: &Path, options: &Options) -> Result<()> {
    let (run, package) = (&options.run, root().join("tests"));
    let mut command = Command::new(binary);
    command.arg(format!("--test-threads={}", run.tests_at_once.get().min(THREADS))).args(&options.filter);
    command.env("TRIMTAB_TESTS_AT_ONCE", run.tests_at_once.to_string());
    command.current_dir(&package).env("CARGO_MANIFEST_DIR", &package).env("TRIMTAB_CLUSTER", &cluster.dir);
    command.envs(run.strict_timing.then_some(("TRIMTAB_STRICT_TIMING", "1")));
    command.envs(run.keep.then_some(("TRIMTAB_KEEP", "1")));
    // In a group of its own, so that what it starts can be ended with it.
    let mut child = command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    if let Some(process) = Process::find(child.id()) {
        write(cluster.dir.join(format!("suites/{name}.pid")), process.to_string())?;
    }
    let stdout = BufReader::new(child.stdout.take().expect("it is piped"));

    let status = thread::scope(|scope| {
        scope.spawn(|| relay(name, stdout));
        let status = wait_for_child(&mut child);
        daemon::kill_group(child.id());
        status
    })?;
    ensure!(status.success(), "failed");
    Ok(())
}

/// Prints each test's verdict as it comes, and the failures and the closing line in one piece.
fn relay(suite: &str, output: impl BufRead) {
    let mut lines = output.lines().map_while(Result::ok).peekable();
    while let Some(line) = lines.next_if(|line| line != "failures:" && !line.starts_with("test result:")) {
        if !line.is_empty() {
            println!("{line}");
        }
    }
    println!("\n==== suite {suite} ====\n{}", lines.collect::<Vec<_>>().join("\n"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suite_builds_only_the_controllers_that_it_needs() {
        let needed = |suite: &str| controllers_for(&[suite.into()], &["a-b".into(), "c".into()]);
        assert_eq!(needed("a_b"), ["a-b"]);
        assert_eq!(needed("together"), ["a-b", "c"]);
        assert!(needed(CLUSTER_SUITE).is_empty());
    }
}
