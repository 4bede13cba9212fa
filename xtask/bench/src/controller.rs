//! The controllers under test.

use crate::Options;
use crate::cluster::Cluster;
use crate::fleet::POLICY_NAMESPACE;
use crate::process::Process;
use crate::stand_ins::CLUSTER_ID;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::process::Command;

/// pdb-operator is first, so that the others find its PDBs.
pub const NAMES: [&str; 5] =
    ["pdb-operator", "downscaler", "vpa-updater-gate", "resource-canary", "nodepool-autoscaler"];

/// A controller's binary, which lies beside this one, with the flags that the fleet needs. The stand-ins never renew
/// what they say.
pub fn command(name: &str) -> Result<Command> {
    let flags = match name {
        "pdb-operator" => format!("--global-policy-namespaces={POLICY_NAMESPACE}"),
        "downscaler" => "--grace-period=0".into(),
        "vpa-updater-gate" => "--admission-controller-status-lease-namespace=kube-system \
                               --admission-controller-status-lease-timeout=24h"
            .into(),
        "resource-canary" => "--webhook=false".into(),
        _ => format!("--cluster-id={CLUSTER_ID} --metrics-max-age=24h --api-addr="),
    };
    let mut command = Command::new(std::env::current_exe()?.with_file_name(name));
    command.env_clear().args(flags.split_whitespace());
    Ok(command)
}

pub struct Controller {
    pub name: &'static str,
    pub process: Process,
    metrics: kube::Client,
}

impl Controller {
    /// Returns once its caches have synced.
    pub async fn start(options: &Options, cluster: &Cluster, name: &'static str, flags: &[String]) -> Result<Self> {
        let mut command = command(name)?;
        command.arg("--kubeconfig").arg(cluster.dir.join("kubeconfig"));
        command.args(["--metrics-addr=127.0.0.1:0", "--health-addr="]).args(flags);
        let log = options.state.join(format!("{name}{}.log", if flags.is_empty() { "" } else { "-again" }));
        let mut process = Process::start(&mut command, log)?;
        let line = process.logged(&["serving metrics"]).await?;
        process.logged(&["caches have synced"]).await?;
        let address = line.split_once("addr=").context("the log names no address")?.1;
        let metrics = kube::Config::new(format!("http://{address}").parse()?).try_into()?;
        Ok(Self { name, process, metrics })
    }

    /// Its requests to the API server so far, by verb and status code. Reading them is a whole scrape.
    pub async fn requests(&self) -> Result<BTreeMap<(String, String), u32>> {
        let text = self.metrics.request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
        let series = |line: &str| {
            let (labels, count) = line.strip_prefix("trimtab_api_requests_total{")?.split_once("} ")?;
            let label = |name| Some(labels.split_once(&format!("{name}=\""))?.1.split_once('"')?.0.to_owned());
            Some(((label("verb")?, label("code")?), count.parse().ok()?))
        };
        Ok(text.lines().filter_map(series).collect())
    }

    pub async fn pages_listed(&self) -> Result<u32> {
        self.requests().await?.remove(&("list".into(), "200".into())).context("no list was counted")
    }
}
