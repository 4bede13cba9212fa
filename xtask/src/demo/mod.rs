//! `cargo xtask demo`: a scene for each controller, on a real cluster.

mod downscaler;
mod pdb_operator;
mod resource_canary;
mod stage;
mod vpa_updater_gate;

use anyhow::{Context, Result, ensure};

pub use self::stage::Demo;
use crate::{
    cargo,
    cluster::{Backend, Session},
    command::check_interrupt,
    workspace,
};

type Scene = fn(&Demo<'_>) -> Result<()>;

/// In the order of the show.
const SCENES: [(&str, Scene); 4] = [
    ("downscaler", downscaler::play),
    ("pdb-operator", pdb_operator::play),
    ("vpa-updater-gate", vpa_updater_gate::play),
    ("resource-canary", resource_canary::play),
];

#[derive(clap::Args)]
pub struct Options {
    /// Only this controller's scene
    controller: Option<String>,
    /// Leaves the cluster up as the scenes left it, and prints its kubeconfig
    #[arg(long)]
    keep: bool,
    /// For a new cluster [default: the first that can run here]
    #[arg(long, env = "TRIMTAB_BACKEND")]
    backend: Option<Backend>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let deployed = workspace::controllers();
    let names = SCENES.iter().map(|(name, _)| (*name).to_owned()).filter(|name| deployed.contains(name)).collect();
    let names = workspace::select("scene", options.controller.as_deref(), names)?;
    ensure!(!names.is_empty(), "deploy/ holds no controller");
    // Said before the build, which takes minutes.
    let backend = Backend::resolve(options.backend);
    ensure!(backend != Backend::Api, "the demo runs pods, so it needs kind with Docker or Podman, or else root");

    let built = cargo::build(&names, &[])?;
    let cluster = Session::open(Some(backend), options.keep)?;
    cluster.load_controllers(&built)?;
    for (name, play) in SCENES.iter().filter(|(name, _)| names.iter().any(|wanted| wanted == name)) {
        let demo = Demo::new(&cluster, name, built.binaries.get(*name).context("the controller was not built")?);
        let played = demo.open().and_then(|()| play(&demo));
        check_interrupt()?;
        played.inspect_err(|_| demo.print_logs()).with_context(|| format!("in the scene of {name}"))?;
        if !options.keep {
            demo.close()?;
        }
    }
    Ok(())
}
