//! Runs the end-to-end suites on one cluster: the tests of a suite side by side, and the suites in turn.
//!
//! One suite keeps two cores busy. Several at once end no sooner, and starve the controllers until their Leases expire.

use std::{
    io::BufReader,
    os::unix::process::CommandExt as _,
    path::Path,
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};

use crate::{
    cargo,
    cluster::{Backend, Cluster, Session, counterparts},
    daemon::{self, Process},
    earlier_release, plugin,
    tally::Tally,
    workspace::{self, CLUSTER_SUITE, read, root, same_name, write},
};

/// They need programs that take long to build.
const ONLY_WHEN_NAMED: [&str; 2] = [counterparts::SUITE, earlier_release::SUITE];

#[derive(clap::Args)]
pub struct Options {
    /// Only this suite: a folder of tests/tests. The suites counterparts and earlier-release run only if they are named
    suite: Option<String>,
    /// Only the tests whose names contain this
    filter: Option<String>,
    /// Only the run of all five controllers under random faults
    #[arg(long, conflicts_with = "suite")]
    chaos: bool,
    /// Chooses its faults. Several, such as 1,2,3, run side by side
    #[arg(long = "seed", value_name = "N", value_delimiter = ',', default_value = "1", requires = "chaos")]
    seeds: Vec<u64>,
    #[command(flatten)]
    run: RunOptions,
}

impl Options {
    pub fn everything(run: RunOptions) -> Self {
        Self { suite: None, filter: None, chaos: false, seeds: vec![1], run }
    }

    fn suite(&self) -> Option<&str> {
        if self.chaos { Some("together") } else { self.suite.as_deref() }
    }

    fn filter(&self) -> Option<&str> {
        if self.chaos { Some("chaos::") } else { self.filter.as_deref() }
    }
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
    /// Runs the release images in place of debug builds
    #[arg(long)]
    release: bool,
    /// How many tests run at once; they mostly wait
    #[arg(long, default_value = "8")]
    tests_at_once: std::num::NonZeroU16,
}

pub fn run(options: &Options) -> Result<()> {
    let suites = choose_suites(options.suite())?;
    let beside_counterparts = suites == [counterparts::SUITE];
    let controllers = controllers_for(&suites, &workspace::controllers());
    let uses_plugin =
        suites.iter().any(|suite| ["docs", "install"].contains(&&**suite) || same_name(suite, plugin::NAME));
    let binaries: Vec<_> = controllers.iter().cloned().chain(uses_plugin.then(|| plugin::NAME.to_owned())).collect();
    let mut built = cargo::build(&binaries, &suites)?;
    // It runs on this machine, so it needs no image.
    built.binaries.remove(plugin::NAME);
    let earlier = (suites == [earlier_release::SUITE]).then(|| earlier_release::build(&controllers)).transpose()?;
    let cluster = if beside_counterparts {
        counterparts::open(options.run.backend, options.run.keep, options.filter())?
    } else {
        Session::open(options.run.backend, options.run.keep).and_then(counterparts::refuse)?
    };
    earlier.iter().try_for_each(|earlier| cluster.load_controllers(earlier))?;
    // Under faults the controllers run as processes.
    if !options.chaos && !controllers.is_empty() {
        if options.run.release { cluster.load_release_images(&controllers) } else { cluster.load_controllers(&built) }?;
    }

    let (mut failed, mut tally) = (Vec::new(), Tally::default());
    for (name, binary) in &built.suites {
        eprintln!("Running {name}");
        if !run_suite(&cluster, name, binary, options, &mut tally).with_context(|| format!("suite {name}"))? {
            failed.push(name.as_str());
        }
    }
    if !failed.is_empty() {
        cluster.print_logs();
    }
    println!("{tally}");
    ensure!(failed.is_empty(), "these suites failed: {}", failed.join(", "));
    ensure!(tally.passed > 0, "no test ran");
    Ok(())
}

fn choose_suites(name: Option<&str>) -> Result<Vec<String>> {
    let mut suites = workspace::select("suite", name, workspace::suites())?;
    suites.retain(|suite| name.is_some() || !ONLY_WHEN_NAMED.contains(&&**suite));
    Ok(suites)
}

/// A suite named after a controller needs that one; any other needs all, unless it runs none.
fn controllers_for(suites: &[String], controllers: &[String]) -> Vec<String> {
    let needs = |suite: &String, controller: &String| {
        same_name(suite, controller)
            || (![CLUSTER_SUITE, "scheduler"].contains(&&**suite) && !controllers.iter().any(|c| same_name(suite, c)))
    };
    controllers.iter().filter(|controller| suites.iter().any(|suite| needs(suite, controller))).cloned().collect()
}

/// Returns whether no test failed.
fn run_suite(cluster: &Cluster, name: &str, binary: &Path, options: &Options, tally: &mut Tally) -> Result<bool> {
    let skips = cluster.dir.join("suites/skips");
    write(&skips, "")?;
    let (run, package) = (&options.run, root().join("tests"));
    let mut command = Command::new(binary);
    command.arg(format!("--test-threads={}", run.tests_at_once)).args(options.filter());
    command.current_dir(&package).env("CARGO_MANIFEST_DIR", &package).env("TRIMTAB_CLUSTER", &cluster.dir);
    command.env("TRIMTAB_SKIPS", &skips);
    command.envs(run.strict_timing.then_some(("TRIMTAB_STRICT_TIMING", "1")));
    command.envs(run.keep.then_some(("TRIMTAB_KEEP", "1")));
    command.env("TRIMTAB_SEEDS", options.seeds.iter().map(u64::to_string).collect::<Vec<_>>().join(","));
    // In a group of its own, so that what it starts can be ended with it.
    let mut child = command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    if let Some(process) = Process::find(child.id()) {
        write(cluster.dir.join(format!("suites/{name}.pid")), process.to_string())?;
    }
    let stdout = BufReader::new(child.stdout.take().expect("it is piped"));

    let status = thread::scope(|scope| {
        scope.spawn(|| tally.relay(name, stdout, || read(&skips).unwrap_or_default(), |text| println!("{text}")));
        daemon::wait_for_group(&mut child)
    })?;
    Ok(status.success())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suites_with_long_builds_run_only_when_they_are_named() {
        for suite in ONLY_WHEN_NAMED {
            assert!(!choose_suites(None).unwrap().contains(&suite.into()));
            assert_eq!(choose_suites(Some(suite)).unwrap(), [suite]);
        }
    }

    #[test]
    fn a_suite_builds_only_the_controllers_that_it_needs() {
        let needed = |suite: &str| controllers_for(&[suite.into()], &["a-b".into(), "c".into()]);
        assert_eq!(needed("a_b"), ["a-b"]);
        assert_eq!(needed("together"), ["a-b", "c"]);
        assert!(needed(CLUSTER_SUITE).is_empty());
    }
}
