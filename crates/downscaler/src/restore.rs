//! `restore`, of this program and of the kubectl plugin.

use crate::caches::Purpose;
use crate::cli::Cli;
use crate::once;
use crate::write::{Outcome, Records, Scaler};
use anyhow::{Context, anyhow, ensure};
use serde::Serialize;
use trimtab_core::downscaler::{Action, Change, Config, Target, Workload};
use trimtab_core::object::Text;
use trimtab_runtime::{Api, Versioned, explain};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    dry_run: bool,
    changed: Vec<Changed>,
    /// They have been logged too.
    pub errors: Vec<String>,
}

#[derive(Eq, Ord, PartialEq, PartialOrd, Serialize)]
struct Changed {
    namespace: Text,
    kind: String,
    name: Text,
    change: String,
}

pub async fn run(cli: &Cli, config: Config) -> anyhow::Result<()> {
    let restored = Restored::all(once::connect(cli).await?, cli, config).await?;
    explain::print(&restored.table())?;
    restored.verdict()
}

impl Restored {
    /// Wakes everything that carries saved state, whatever its schedule, exclusions and dependencies.
    pub async fn all(api: Api, cli: &Cli, config: Config) -> anyhow::Result<Self> {
        let (caches, mut failures) = once::list(&api, cli, Purpose::Restore, config).await?;
        let (scaler, mut changed) = (Scaler::new(api, cli), Vec::new());
        for workload in caches.all_workloads() {
            let id = workload.id();
            match wake(&scaler, workload).await.with_context(|| format!("cannot wake {id}")) {
                Ok(Some(Change { summary: change, .. })) => {
                    let Target { key, kind } = id;
                    changed.push(Changed {
                        namespace: key.namespace,
                        kind: kind.kind.to_string(),
                        name: key.name,
                        change,
                    });
                }
                Ok(None) => {}
                Err(error) => failures.log(&error),
            }
        }
        changed.sort();
        Ok(Self { dry_run: cli.common.dry_run, changed, errors: failures.0 })
    }

    /// Empty if nothing has changed.
    pub fn table(&self) -> String {
        if self.changed.is_empty() {
            return String::new();
        }
        let row = |it: &Changed| [it.namespace.to_string(), it.kind.clone(), it.name.to_string(), it.change.clone()];
        let changed = if self.dry_run { "WOULD CHANGE" } else { "CHANGED" };
        explain::table(["NAMESPACE", "KIND", "NAME", changed], self.changed.iter().map(row))
    }

    /// Fails if something may still be asleep, and says so if nothing was.
    pub fn verdict(&self) -> anyhow::Result<()> {
        let failures = self.errors.len();
        ensure!(failures == 0, "{failures} of the reads and writes failed, so something may still be asleep");
        if self.changed.is_empty() {
            eprintln!("Nothing is asleep.");
        }
        Ok(())
    }
}

async fn wake(scaler: &Scaler, mut workload: Versioned<Workload>) -> anyhow::Result<Option<Change>> {
    let mut conflicts = 0;
    while let Some(change) = workload.restore().map_err(|why| anyhow!(why))? {
        match scaler.write(&workload, Action::Up, &change, Records::Clear, &mut conflicts).await? {
            Outcome::Done => return Ok(Some(change)),
            Outcome::Outdated(current) => workload = current,
            Outcome::Gone => break,
        }
    }
    Ok(None)
}
