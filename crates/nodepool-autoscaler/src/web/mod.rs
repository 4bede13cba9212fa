//! The Node pools page and the HTTP API, and the operations that the MCP tools share with them.
//!
//! Nothing here has rights of its own. Every object is read and written with the caller's token, so the API server
//! decides who may do what, exactly as it does for kubectl.

mod bodies;
mod caller;
mod claims;
mod edits;
mod meter;
mod openapi;
mod refusal;
mod routes;
mod view;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use futures::FutureExt;
use trimtab_runtime::{
    App,
    listener::{self, Limits, ListenAddr},
    webhook::tls_from_files,
};

pub use self::{
    bodies::{Block, autoresize_schema},
    caller::Caller,
    meter::Meter,
    refusal::Refusal,
};
use crate::{cli::Cli, measure::Measure, watch::Caches};

/// Far more than any request needs.
const BODY_BYTES: usize = 64 << 10;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Page, API and MCP")]
#[group(id = "web")]
#[expect(clippy::struct_field_names, reason = "they name the flags")]
pub struct Flags {
    /// Serves the page, /api/v1 and /mcp. Empty turns it off
    #[arg(long, value_name = "[HOST]:PORT", default_value = "127.0.0.1:8090")]
    api_addr: ListenAddr,
    /// Certificate chain in PEM, needed beyond loopback. Read again when it changes
    #[arg(long, value_name = "FILE")]
    api_tls_cert: Option<PathBuf>,
    /// Its private key in PEM
    #[arg(long, value_name = "FILE")]
    api_tls_key: Option<PathBuf>,
    /// Serve plain HTTP beyond loopback, behind a proxy that adds TLS
    #[arg(long)]
    api_insecure: bool,
    /// Host names under which /mcp is reached, besides loopback
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    api_allowed_hosts: Vec<String>,
}

impl Flags {
    /// Refuses flags under which callers' tokens would cross a network in the clear by accident.
    pub fn check(&self) -> anyhow::Result<()> {
        let has_tls = self.api_tls_cert.is_some();
        ensure!(has_tls == self.api_tls_key.is_some(), "--api-tls-cert and --api-tls-key go together");
        let is_local = match self.api_addr {
            ListenAddr::Off => true,
            ListenAddr::Port(_) => false,
            ListenAddr::Exact(addr) => addr.ip().is_loopback(),
        };
        ensure!(
            is_local || has_tls || self.api_insecure,
            "--api-addr is not on loopback, and requests carry tokens: \
             give --api-tls-cert and --api-tls-key, or --api-insecure behind a proxy that adds TLS"
        );
        Ok(())
    }
}

/// Serves on every replica, leader or not.
pub async fn start(app: &mut App, cli: &Cli, measure: &Measure, caches: &Caches) -> anyhow::Result<()> {
    let flags = &cli.web;
    let files = flags.api_tls_cert.clone().zip(flags.api_tls_key.clone());
    let tls =
        files.map(|(chain, key)| tls_from_files(chain, key)).transpose().context("--api-tls-cert and --api-tls-key")?;
    let Some(socket) = flags.api_addr.bind("the page and the API").await? else { return Ok(()) };
    let meter = Meter::Watching { measure: measure.clone(), caches: caches.clone(), settings: cli.settings()? };
    let door = caller::Door::new(trimtab_runtime::api::config(&cli.common).await?, Arc::new(meter));
    let router = routes::router(door, &flags.api_allowed_hosts);
    let limits = Limits { body_bytes: BODY_BYTES, request_time: Duration::from_secs(60), ..Limits::default() };
    let serving = match tls {
        Some(tls) => listener::serve_with(socket, router, limits, tls).boxed(),
        None => listener::serve(socket, router, limits).boxed(),
    };
    app.spawn("the API", serving.map(Ok));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beyond_loopback_takes_tls_or_consent() {
        let passes = |line: &str| {
            let args = ["x"].into_iter().chain(line.split_whitespace());
            trimtab_runtime::cli::try_parse_from::<Cli>(args).unwrap().web.check().is_ok()
        };
        let tls = "--api-addr=:1 --api-tls-cert=a --api-tls-key=b";
        assert!(["", "--api-addr=", "--api-addr=[::1]:1", "--api-addr=:1 --api-insecure", tls].into_iter().all(passes));
        assert!(!["--api-addr=:1", "--api-addr=10.0.0.1:1", "--api-tls-cert=a"].into_iter().any(passes));
    }
}
