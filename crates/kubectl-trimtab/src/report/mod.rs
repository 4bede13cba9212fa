//! `report`. The arithmetic is in [`trimtab_core::report`].

mod gather;
mod html;
mod prometheus;
mod since;
mod summary;
mod text;

use crate::cli::{ReportFlags, ReportFormat};
use crate::connect::ClusterFlags;
use crate::output;
use jiff::Timestamp;
use summary::Summary;
use trimtab_core::report::{Prices, Report};

pub async fn run(cluster: &ClusterFlags, flags: &ReportFlags) -> anyhow::Result<()> {
    let prices = Prices { core_hour: flags.cpu_price, gib_hour: flags.memory_price };
    if let Some(period) = flags.since {
        return since::run(cluster.namespace(), flags, prices, period).await;
    }
    let now = flags.at.unwrap_or_else(Timestamp::now);
    let report = Report::of(&gather::input(cluster, flags, now).await?, prices, now);
    let summary = Summary::new(&report, &flags.currency, now);
    output::print(&match flags.output {
        ReportFormat::Table => text::render(&summary, flags.top),
        ReportFormat::Html => html::render(&summary),
        ReportFormat::Json => output::json(&report)?,
        ReportFormat::Canaries => {
            let manifests = report.findings().into_iter().filter_map(|finding| finding.remedy.manifest.as_ref());
            let manifests: Vec<_> = manifests.collect();
            if manifests.is_empty() {
                eprintln!("Found no size to try. That takes a VPA, or two days of usage in Prometheus.");
            }
            anstream::eprint!("{}", output::unread(&report.unread));
            serde_saphyr::to_string_multiple(&manifests)?
        }
    })
}
