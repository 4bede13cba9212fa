//! Calls to Cargo. Debug builds take the whole workspace and filter by target, so that all share one feature set.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fs::File,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    command::CommandExt,
    platform::Platform,
    workspace::{self, CLUSTER_SUITE, root},
};

/// Executables by the name of their target.
#[derive(Default)]
pub struct Built {
    pub binaries: BTreeMap<String, PathBuf>,
    pub suites: BTreeMap<String, PathBuf>,
}

/// Debug builds of controllers and end-to-end suites.
pub fn build(controllers: &[String], suites: &[String]) -> Result<Built> {
    let mut cargo = cargo();
    cargo.args(["build", "--workspace"]).args(flags("--bin", controllers)).args(flags("--test", suites));
    if suites.is_empty() {
        // Without a test among the targets, the features of dev-dependencies would be off, and much be built twice.
        cargo.args(flags("--test", [CLUSTER_SUITE]));
    }
    executables(&mut cargo)
}

/// Debug builds of another workspace. They go into its own folder, where they replace none of this one's.
pub fn build_in(workspace: &Path, binaries: &[String]) -> Result<Built> {
    let mut cargo = cargo();
    cargo.current_dir(workspace).args(["build", "--locked", "--workspace", "--target-dir=target"]);
    executables(cargo.args(flags("--bin", binaries)))
}

/// Static release builds. They depend neither on which others are asked for, nor on where the sources lie.
pub fn build_static(binaries: &[String]) -> Result<Built> {
    build_static_for(Platform::HOST, &["--release"], binaries)
}

/// Builds for images. A debug build for another platform is static too, as this machine's libraries would not fit it.
pub fn build_for(platform: Platform, debug: bool, binaries: &[String]) -> Result<Built> {
    match (debug, platform == Platform::HOST) {
        (true, true) => build(binaries, &[]),
        (true, false) => build_static_for(
            platform,
            &["--config=profile.dev.debug=false", "--config=profile.dev.strip=true"],
            binaries,
        ),
        (false, _) => build_static_for(platform, &["--release"], binaries),
    }
}

fn build_static_for(platform: Platform, profile: &[&str], binaries: &[String]) -> Result<Built> {
    let mut cargo = cargo();
    // With an explicit target the flags spare procedural macros, which cannot be static.
    cargo.args(["build", "--locked", "--target", &platform.rust_target()]).args(profile).envs(platform.cross_linker());
    let remaps = source_folders()?.into_iter().map(|folder| format!("--remap-path-prefix={}=/src", folder.display()));
    let rust_flags: Vec<_> = remaps.chain(["-Ctarget-feature=+crt-static".into()]).collect();
    cargo.env("CARGO_ENCODED_RUSTFLAGS", rust_flags.join("\x1f"));
    executables(cargo.arg("--workspace").args(flags("--bin", binaries)))
}

/// The folders that would show in the messages of panics.
fn source_folders() -> Result<BTreeSet<PathBuf>> {
    let metadata =
        cargo().args(["metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]).read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let fetched = metadata["packages"].as_array().into_iter().flatten().filter(|package| package["source"].is_string());
    let registries = fetched.filter_map(|package| Path::new(package["manifest_path"].as_str()?).ancestors().nth(2));
    let toolchain = Command::new("rustc").arg("--print=sysroot").current_dir(root()).read()?;
    let others = [metadata["target_directory"].as_str().context("Cargo named no target folder")?, toolchain.trim()];
    Ok(registries.chain(others.map(Path::new)).map(Path::to_owned).collect())
}

pub fn test_without_cluster() -> Result<()> {
    let unit = unit_tests()?.run();
    cargo().args(["test", "--workspace", "--doc"]).run().and(unit)
}

/// Tests named `generated*` compare a committed file with what the code gives; with this variable they rewrite it.
pub fn generate() -> Result<()> {
    unit_tests()?.arg("generated").env("TRIMTAB_GENERATE", "1").run()
}

/// `cargo test` for all but the documentation and the end-to-end suites.
fn unit_tests() -> Result<Command> {
    let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    let targets = packages.filter_map(|package| package["targets"].as_array()).flatten();
    let tests = targets.filter(|target| target["kind"][0] == "test" && !is_suite(target));
    let names: BTreeSet<_> = tests.filter_map(|target| target["name"].as_str()).collect();
    let mut cargo = cargo();
    cargo.args(["test", "--workspace", "--no-fail-fast", "--lib", "--bins"]).args(flags("--test", names));
    Ok(cargo)
}

fn is_suite(target: &Value) -> bool {
    target["src_path"].as_str().is_some_and(|path| PathBuf::from(path).starts_with(root().join("tests/tests")))
}

fn flags(flag: &str, values: impl IntoIterator<Item: AsRef<str>>) -> impl Iterator<Item = String> {
    values.into_iter().map(move |value| format!("{flag}={}", value.as_ref()))
}

fn executables(cargo: &mut Command) -> Result<Built> {
    let messages = root().join(format!("target/cargo-messages-{}.json", std::process::id()));
    workspace::write(&messages, "")?;
    let outcome = cargo.arg("--message-format=json-render-diagnostics").stdout(File::create(&messages)?).run();
    let lines = workspace::read(&messages)?;
    std::fs::remove_file(&messages)?;
    outcome?;
    let mut built = Built::default();
    for message in lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let (target, Some(executable)) = (&message["target"], message["executable"].as_str()) else { continue };
        let name = target["name"].as_str().context("Cargo named no target")?;
        if is_suite(target) {
            built.suites.insert(name.into(), executable.into());
        } else if target["kind"][0] == "bin" {
            built.binaries.insert(name.into(), executable.into());
        }
    }
    Ok(built)
}

fn cargo() -> Command {
    // A cluster that is up stays responsive during the build.
    let mut cargo = Command::new("nice");
    cargo.arg(env::var_os("CARGO").unwrap_or("cargo".into())).current_dir(root());
    // `cargo run` describes xtask in these, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}
