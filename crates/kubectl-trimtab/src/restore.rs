//! `restore`: the downscaler's command of that name, so that an uninstall needs no second program.

use crate::connect::ClusterFlags;
use crate::installation::DOWNSCALER;
use crate::output;
use downscaler::{Cli, Restored};
use std::ffi::OsString;
use trimtab_runtime::explain::{Format, printable};

pub async fn run(cluster: &ClusterFlags, dry_run: bool, format: Format) -> anyhow::Result<()> {
    let flags =
        [format!("--dry-run={dry_run}")].into_iter().chain(cluster.namespace().map(|it| format!("--namespace={it}")));
    let cli = Cli::try_parse_args([DOWNSCALER.to_owned()].into_iter().chain(flags).map(OsString::from))?;
    let config = cli.selection.config(&cli.values, |_| None)?;
    let restored = Restored::all(cluster.connect().await?, &cli, config).await?;
    output::print_as(format, &restored, |restored| {
        restored.errors.iter().fold(restored.table(), |text, error| text + &printable(error) + "\n")
    })?;
    restored.verdict()
}
