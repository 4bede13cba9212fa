//! The command line.
#![expect(clippy::doc_markdown, reason = "these comments are the help text")]

use crate::connect::{ClusterFlags, namespace};
use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::{SignedDuration, Timestamp};
use resource_canary::PrometheusFlags;
use std::path::PathBuf;
use trimtab_core::downscaler::Timespans;
use trimtab_core::duration;
use trimtab_runtime::cli::CommonFlags;
use trimtab_runtime::explain::{self, Format, ObjectName};

const EXAMPLES: &str = r#"Examples:
  kubectl trimtab report
  kubectl trimtab report -n staging --uptime "Mon-Fri 08:00-20:00 Europe/Berlin"
  kubectl trimtab why pod/web-6d4cf56db6-x7k2p -n shop
  kubectl trimtab pause --for 2h
  kubectl trimtab wake staging --for 3h"#;

/// What trimtab would save, what it did and why, and a brake for all of it
#[derive(Debug, Parser)]
#[command(name = "kubectl-trimtab", bin_name = "kubectl trimtab", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what could be saved each month, and what is at risk. Changes nothing
    Report(Box<ReportFlags>),
    /// Show what trimtab did to a workload, pod, node or pool, and what comes next
    Why {
        /// Such as deployment/web. A pod or a node may be gone already
        #[arg(value_name = "KIND/NAME")]
        object: ObjectName,
        #[command(flatten)]
        output: Output,
    },
    /// Show the controllers, and what is paused, asleep, in a run or blocked
    Status {
        #[command(flatten)]
        output: Output,
    },
    /// Stop all disruption: by every controller, in the namespace of -n, or of these objects
    Pause {
        /// Workloads, NodePools or Namespaces, such as deployment/web
        #[arg(value_name = "KIND/NAME")]
        objects: Vec<ObjectName>,
        /// How long, such as 30m, 2h or 1d
        #[arg(long = "for", value_name = "DURATION", value_parser = length)]
        length: SignedDuration,
        /// How long to wait for the controllers to confirm
        #[arg(long, value_name = "DURATION", value_parser = length, default_value = "15s")]
        timeout: SignedDuration,
        #[command(flatten)]
        output: Output,
    },
    /// End a pause: of every controller, of the namespace of -n, or of these objects
    Resume {
        /// As they were given to pause
        #[arg(value_name = "KIND/NAME")]
        objects: Vec<ObjectName>,
        #[command(flatten)]
        output: Output,
    },
    /// Keep the workloads of a namespace awake for a while, whatever their schedule
    Wake {
        #[arg(value_name = "NAMESPACE", value_parser = namespace)]
        name: String,
        /// How long, such as 30m, 2h or 1d
        #[arg(long = "for", value_name = "DURATION", value_parser = length, default_value = "2h")]
        length: SignedDuration,
        #[command(flatten)]
        output: Output,
    },
    /// Put the workloads of a namespace to sleep for a while, whatever their schedule
    Sleep {
        #[arg(value_name = "NAMESPACE", value_parser = namespace)]
        name: String,
        /// How long, such as 30m, 2h or 1d
        #[arg(long = "for", value_name = "DURATION", value_parser = length, default_value = "12h")]
        length: SignedDuration,
        #[command(flatten)]
        output: Output,
    },
    /// Wake everything that a downscaler has put to sleep, in all namespaces or that of -n. Uninstall it first
    Restore {
        /// Only list what would change
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args, Debug)]
pub struct Output {
    /// A table for people, or JSON for programs
    #[arg(short = 'o', long = "output", value_name = "FORMAT", value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args, Debug)]
#[command(mut_arg("url", |arg| arg.help("The server with the containers' usage and the controllers' metrics")))]
#[command(mut_arg("allowed_urls", |arg| arg.hide(true)), mut_arg("url_only", |arg| arg.hide(true)))]
pub struct ReportFlags {
    /// Manifests to read in place of the cluster: a file, a folder, or - for standard input. Repeatable
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-")]
    pub files: Vec<PathBuf>,
    /// Try this schedule on the workloads that have none, such as "Mon-Fri 08:00-20:00 Europe/Berlin"
    #[arg(long, value_name = "SPANS", value_parser = spans)]
    pub uptime: Option<String>,
    /// The kinds that may sleep, as for the downscaler [default: the downscaler's own]
    #[arg(long, value_name = "KINDS")]
    pub include_resources: Option<String>,
    /// The price of one core for an hour
    #[arg(long, value_name = "PRICE", value_parser = price, default_value = "0.032", allow_negative_numbers = true)]
    pub cpu_price: f64,
    /// The price of one GiB of memory for an hour
    #[arg(long, value_name = "PRICE", value_parser = price, default_value = "0.004", allow_negative_numbers = true)]
    pub memory_price: f64,
    /// What to print before an amount of money
    #[arg(long, value_name = "SIGN", default_value = "$")]
    pub currency: String,
    /// Show what the controllers have saved in this time, such as 7d, from their metrics in Prometheus
    #[arg(long, value_name = "DURATION", value_parser = length, requires = "url", conflicts_with_all = ["files", "uptime", "at"])]
    pub since: Option<SignedDuration>,
    /// Report as of this instant, such as 2026-03-09T07:00:00Z [default: now]
    #[arg(long, value_name = "RFC3339", value_parser = explain::instant)]
    pub at: Option<Timestamp>,
    /// How many rows each part of the table has at most; 0 for all
    #[arg(long, value_name = "COUNT", default_value_t = 8)]
    pub top: usize,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    pub output: ReportFormat,
    #[command(flatten)]
    pub prometheus: PrometheusFlags,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, ValueEnum)]
pub enum ReportFormat {
    /// For the terminal
    #[default]
    Table,
    /// For programs
    Json,
    /// One page with charts, which needs no other file
    Html,
    /// The ResourceCanaries that try the new sizes on live pods, for kubectl apply
    Canaries,
}

/// The flags of a controller that logs nothing. A command lists what it could not read, in its own words.
pub fn quiet() -> CommonFlags {
    #[derive(Parser)]
    struct Common {
        #[command(flatten)]
        flags: CommonFlags,
    }
    Common::parse_from(["", "--log-level=off"]).flags
}

/// A Go duration, which may begin with whole days.
fn length(text: &str) -> Result<SignedDuration, &'static str> {
    let (days, rest) = text.trim().split_once('d').unwrap_or(("0", text));
    let rest = if rest.is_empty() { Some(SignedDuration::ZERO) } else { duration::parse(rest).ok() };
    let total =
        days.parse::<u16>().ok().zip(rest).map(|(days, rest)| SignedDuration::from_hours(24 * i64::from(days)) + rest);
    total.filter(|total| total.as_secs() > 0).ok_or("write a second or more, with a unit, such as 30m, 2h or 7d")
}

fn price(text: &str) -> Result<f64, &'static str> {
    let price = text.trim().parse().ok().filter(|price| (0.0..1e12).contains(price));
    price.ok_or("write a number of zero or more, with no currency, such as 0.032")
}

fn spans(text: &str) -> Result<String, String> {
    text.parse::<Timespans>().map(|_| text.trim().to_owned()).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_may_have_days_and_is_never_zero() {
        let hours = |text| length(text).ok().map(|it| it.as_hours());
        assert_eq!(["2h", "7d", "1d12h", "90m"].map(hours), [2, 168, 36, 1].map(Some));
        assert_eq!(["", "0", "0d", "2", "-1h", "d", "1.5d", "99999999d", "1ms"].map(hours), [None; 9]);
    }
}
