//! Finds the cluster and builds the client.

use super::exec::Plugin;
use super::{Api, middleware, transport};
use crate::Metrics;
use crate::cli::CommonFlags;
use crate::metrics::{Counter, common::API_REQUESTS};
use anyhow::Context;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use std::sync::Arc;
use trimtab_core::object::Text;

/// Loads `--kubeconfig` if it is given. Otherwise it uses the pod's service account, or the default kubeconfig when
/// this is not a pod or when `KUBECONFIG` or `--context` is set.
pub async fn config(flags: &CommonFlags) -> anyhow::Result<Config> {
    let file = match flags.kubeconfig.as_ref().filter(|path| !path.as_os_str().is_empty()) {
        Some(path) => {
            Kubeconfig::read_from(path).with_context(|| format!("cannot read --kubeconfig {}", path.display()))?
        }
        None => match Config::incluster() {
            Ok(config) if flags.context.is_none() && std::env::var_os("KUBECONFIG").is_none() => return Ok(config),
            _ => Kubeconfig::read().context("found no cluster: this is not a pod, and there is no kubeconfig")?,
        },
    };
    let options = KubeConfigOptions { context: flags.context.clone(), ..KubeConfigOptions::default() };
    Config::from_custom_kubeconfig(file, &options).await.context("cannot use the kubeconfig")
}

/// Makes clients of one cluster, which share a credential and count their requests together.
pub(crate) struct Connector {
    config: Config,
    plugin: Option<Arc<Plugin>>,
    manager: Text,
    requests: Counter<2>,
}

impl Connector {
    pub fn new(mut config: Config, manager: &str, metrics: &Metrics) -> anyhow::Result<Self> {
        let agent = format!("{manager}/{}", env!("CARGO_PKG_VERSION"));
        config.headers.push((http::header::USER_AGENT, agent.parse()?));
        let plugin = Plugin::take_from(&mut config.auth_info)?;
        Ok(Self { config, plugin, manager: manager.into(), requests: metrics.counter(&API_REQUESTS) })
    }

    /// A client with connections of its own, which the current Tokio runtime drives.
    pub fn api(&self) -> anyhow::Result<Api> {
        // This is built even with a plugin, so that a mistake in the kubeconfig fails at startup.
        let plain = transport::new(&self.config).context("cannot build a client for the cluster")?;
        let transport = self.plugin.clone().map_or(plain, |plugin| plugin.transport(self.config.clone()));
        let client = middleware::client(transport, &self.config.default_namespace, self.requests.clone());
        Ok(Api::over(client, self.manager.clone()))
    }
}
