//! The command line.

use clap::{Parser, Subcommand};
use std::path::PathBuf;
use std::time::Duration;
use trimtab_core::nodepool::Settings;
use trimtab_runtime::cli::{CommonFlags, positive_duration};
use trimtab_runtime::explain::ExplainFlags;

const EXAMPLES: &str = "Examples:
  nodepool-autoscaler explain                 What the next check would do with each pool, and why
  nodepool-autoscaler explain -f dump.yaml    The same for files, with no cluster
  nodepool-autoscaler --dry-run               Report decisions in each pool's status, and touch no node or VM";

/// Adds and removes nodes by measured usage
#[derive(Debug, Parser)]
#[command(name = crate::NAME, version, after_help = EXAMPLES)]
pub struct Cli {
    /// The longest time between two checks of a pool
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    pub check_interval: Duration,
    /// Older metrics count as absent. It must be above --check-interval
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = positive_duration)]
    pub metrics_max_age: Duration,
    /// The pause after a failed launch, start or join. It doubles with each failure, up to 30m
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = positive_duration)]
    pub backoff_initial: Duration,
    /// The node that the controller runs on, which stays when its pool stops
    #[arg(long, value_name = "NAME", env = "NODE_NAME")]
    pub own_node: Option<String>,
    /// Tells this cluster's VMs from those of others in the same account [default: the UID of namespace kube-system]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub cluster_id: Option<String>,
    /// Act only on the pools that this label selector matches [default: all]
    #[arg(long, value_name = "SELECTOR")]
    pub pool_selector: Option<String>,
    /// Grow the claims that have the annotation trimtab.dev/autoresize-max-size
    #[arg(long)]
    pub storage_autoresize: bool,
    /// Let AWS credentials come from the instance metadata service
    #[arg(long)]
    pub aws_imds: bool,
    #[command(flatten)]
    pub web: crate::web::Flags,
    #[command(flatten)]
    pub common: CommonFlags,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what would happen to each pool, disk and claim, and why. Writes nothing, and calls no provider
    Explain(ExplainFlags),
    /// Serve the MCP tools on standard input and output, with the rights of your kubeconfig
    Mcp,
    /// Report how full this node's data disk is, and grow its filesystem after the disk. Runs as a DaemonSet
    DiskMonitor(crate::disk_monitor::Flags),
    #[command(hide = true)]
    GrowXfs { root: PathBuf, mount_path: PathBuf },
}

impl Cli {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let is_usable = self.metrics_max_age > self.check_interval;
        anyhow::ensure!(is_usable, "--metrics-max-age must be above --check-interval");
        let mut settings = Settings::default();
        settings.metrics_max_age = self.metrics_max_age.try_into()?;
        settings.backoff_initial = self.backoff_initial.try_into()?;
        settings.own_node.clone_from(&self.own_node);
        Ok(settings)
    }
}
