//! The project's chores: a test cluster, images, the test suites, the benchmark and the demo. Linux only.

mod bench;
mod cargo;
mod chart;
mod checksum;
mod cluster;
mod command;
mod daemon;
pub mod demo;
mod e2e;
mod earlier_release;
mod image;
mod platform;
mod plugin;
mod programs;
mod tally;
mod workspace;

use anyhow::Result;

/// Builds, tests and shows trimtab.
#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask")]
pub enum Task {
    /// Shows the controllers at work on a real cluster
    Demo(demo::Options),
    /// Runs every test: unit, documentation and end-to-end
    Test(e2e::RunOptions),
    /// Runs the end-to-end suites, on the cluster that is up or on a temporary one
    E2e(e2e::Options),
    /// Measures the controllers beside Go programs on a large fleet
    Bench(bench::Options),
    /// Starts, stops and changes this checkout's test cluster
    #[command(subcommand)]
    Cluster(cluster::Task),
    /// Writes the controllers' images to target/images as OCI archives, and can push them to a registry
    Image(image::Options),
    /// Writes the archive of kubectl-trimtab and its krew manifest to target/plugin
    Plugin(plugin::Options),
    /// Rewrites the generated files
    Generate {
        /// Only the Helm chart, which takes no build of the controllers
        #[arg(long)]
        chart: bool,
    },
    #[command(subcommand, hide = true)]
    Internal(cluster::Internal),
}

impl Task {
    pub fn run(self) -> Result<()> {
        if !matches!(self, Self::Internal(_)) {
            command::catch_interrupts()?;
        }
        match self {
            Self::Demo(options) => demo::run(&options),
            Self::Test(run) => {
                // A failure here should not hide what the suites would find.
                let without_cluster = cargo::test_without_cluster();
                e2e::run(&e2e::Options::everything(run)).and(without_cluster)
            }
            Self::E2e(options) => e2e::run(&options),
            Self::Bench(options) => bench::run(&options),
            Self::Cluster(task) => task.run(),
            Self::Image(options) => image::run(&options),
            Self::Plugin(options) => plugin::run(&options),
            Self::Generate { chart: true } => chart::generate(),
            // The chart holds the CRDs and the alerts, which are generated themselves.
            Self::Generate { chart: false } => cargo::generate().and_then(|()| chart::generate()),
            Self::Internal(task) => task.run(),
        }
    }
}
