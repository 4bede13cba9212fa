//! The controllers of the earliest release, for the suite that upgrades them while they work.

use std::process::Command;

use anyhow::{Context, Result};

use crate::{
    cargo::{self, Built},
    command::CommandExt,
    workspace::{create_folder, root},
};

pub const SUITE: &str = "earlier_release";

/// The commit that wrote `tests/fixtures/upgrade/v1`.
const COMMIT: &str = "f23e42b";

/// Debug builds, each named `<controller>-v1` so that its image can lie beside today's.
pub fn build(controllers: &[String]) -> Result<Built> {
    let sources = root().join("target").join(COMMIT);
    let archive = sources.with_extension("tar");
    create_folder(&sources)?;
    let exported = Command::new("git").args(["archive", COMMIT, "--output"]).arg(&archive).current_dir(root()).read();
    exported.with_context(|| format!("the suite {SUITE} needs a clone that has commit {COMMIT}"))?;
    Command::new("tar").arg("-xf").arg(&archive).current_dir(&sources).read()?;
    let binaries = cargo::build_in(&sources, controllers)?.binaries;
    let binaries = binaries.into_iter().map(|(name, binary)| (format!("{name}-v1"), binary)).collect();
    Ok(Built { binaries, ..Built::default() })
}
