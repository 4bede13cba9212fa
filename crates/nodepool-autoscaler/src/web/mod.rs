//! The Node pools page and the HTTP API, and the operations that the MCP tools share with them.
//!
//! Nothing here has rights of its own. Every object is read and written with the caller's token, so the API server
//! decides who may do what, exactly as it does for kubectl.

pub mod bodies;
pub mod caller;
mod claims;
mod edits;
pub mod meter;
mod openapi;
pub mod refusal;
mod routes;
mod view;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use futures::FutureExt;
use trimtab_runtime::{
    App,
    listener::{self, Limits},
    webhook::tls_from_files,
};

use self::{
    bodies::{Block, autoresize_schema},
    caller::Caller,
    meter::Meter,
    refusal::Refusal,
};
use crate::{cli::Cli, measure::Measure, watch::Caches};

/// Far more than any request needs.
const BODY_BYTES: usize = 64 << 10;

/// Serves on every replica, leader or not.
pub async fn start(app: &mut App, cli: &Cli, measure: &Measure, caches: &Caches) -> anyhow::Result<()> {
    let flags = &cli.web;
    let files = flags.api_tls_cert.clone().zip(flags.api_tls_key.clone());
    let tls =
        files.map(|(chain, key)| tls_from_files(chain, key)).transpose().context("--api-tls-cert and --api-tls-key")?;
    let Some(socket) = flags.api_addr.bind("the page and the API").await? else { return Ok(()) };
    let meter =
        Meter::Watching { measure: Box::new(measure.clone()), caches: caches.clone(), settings: cli.settings()? };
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
