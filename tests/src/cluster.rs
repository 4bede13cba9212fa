//! The cluster that `cargo xtask e2e` names in `TRIMTAB_CLUSTER`, and the programs in its state folder.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde_json::Value;

use crate::{api::Api, manifest::text};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the workspace")
}

/// The 34 of Kubernetes 1.34.
pub fn minor_version() -> u32 {
    static MINOR: LazyLock<u32> =
        LazyLock::new(|| text(&Cluster::get().api.get("/version").or_fail()["minor"]).parse().or_fail());
    *MINOR
}

pub(crate) struct Cluster {
    pub dir: PathBuf,
    pub api: Api,
    pub has_kubelets: bool,
    pub is_local: bool,
}

impl Cluster {
    pub fn find() -> Option<&'static Self> {
        static CLUSTER: LazyLock<Option<Cluster>> = LazyLock::new(|| {
            let dir = PathBuf::from(env::var_os("TRIMTAB_CLUSTER")?);
            let state = fs::read(dir.join("cluster.json")).expect("TRIMTAB_CLUSTER names a cluster that is up");
            let state: Value = serde_json::from_slice(&state).expect("cluster.json is JSON");
            Some(Cluster {
                api: Api::connect(&dir.join("kubeconfig")),
                has_kubelets: state["backend"] != "api",
                is_local: state["backend"] == "local",
                dir,
            })
        });
        CLUSTER.as_ref()
    }

    pub fn get() -> &'static Self {
        Self::find().expect("the test begins with `start!`")
    }

    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(self.dir.join("bin/kubectl"));
        command.env("KUBECONFIG", self.dir.join("kubeconfig")).env("KUBECACHEDIR", self.dir.join("kubectl-cache"));
        command
    }

    /// Runs `xtask cluster <args>`.
    pub fn xtask(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String, String> {
        output(Command::new(self.dir.join("bin/xtask")).arg("cluster").args(args))
    }

    /// A folder inside the state folder, which goes with the cluster.
    pub fn folder(&self, name: &str) -> PathBuf {
        let folder = self.dir.join(name);
        fs::create_dir_all(&folder).expect("the state folder is writable");
        folder
    }
}

/// The command's standard output, or all that it printed if it failed.
pub(crate) fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().map_err(|error| format!("{program}: {error}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(stdout.into_owned());
    }
    Err(format!("{program} ended with {}:\n{stdout}{}", output.status, String::from_utf8_lossy(&output.stderr)))
}

/// Ends the test at the caller's line with the error's own words.
pub(crate) trait OrFail<T> {
    #[track_caller]
    fn or_fail(self) -> T;
}

impl<T, E: std::fmt::Display> OrFail<T> for Result<T, E> {
    fn or_fail(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }
}
