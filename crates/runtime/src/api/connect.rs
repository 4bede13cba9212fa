//! Finding the cluster, and building the client.

use crate::Metrics;
use crate::cli::CommonFlags;
use crate::metrics::{Counter, common::API_REQUESTS};
use anyhow::Context;
use futures::future::BoxFuture;
use kube::client::{Body, ClientBuilder};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use std::task::Poll;
use tower::Service;

/// The named kubeconfig; else the pod's service account, unless `KUBECONFIG` or a context is given; else the usual file.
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

pub fn client(mut config: Config, agent: &str, metrics: &Metrics) -> anyhow::Result<Client> {
    // kube would retry a 429 for minutes, and an eviction that a budget refuses is one. Callers decide what to retry.
    config.default_retry = false;
    config.headers.push((http::header::USER_AGENT, agent.parse()?));
    let requests = metrics.counter(&API_REQUESTS);
    let counted = tower::layer::layer_fn(|inner| Counted { inner, requests: requests.clone() });
    Ok(ClientBuilder::try_from(config).context("cannot build a client for the cluster")?.with_layer(&counted).build())
}

/// Counts requests below the client, where watches pass too.
struct Counted<S> {
    inner: S,
    requests: Counter<2>,
}

impl<S, B> Service<http::Request<Body>> for Counted<S>
where
    S: Service<http::Request<Body>, Response = http::Response<B>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let (verb, requests) = (verb(&request), self.requests.clone());
        let response = self.inner.call(request);
        Box::pin(async move {
            let response = response.await;
            let status = response.as_ref().ok().map(http::Response::status);
            requests.inc([verb, status.as_ref().map_or("error", http::StatusCode::as_str)]);
            response
        })
    }
}

fn verb(request: &http::Request<Body>) -> &'static str {
    let has = |prefix| request.uri().query().unwrap_or_default().split('&').any(|pair| pair.starts_with(prefix));
    match request.method().as_str() {
        "GET" if has("watch=true") => "watch",
        "GET" if has("limit=") => "list",
        "GET" => "get",
        "POST" => "create",
        "PUT" => "update",
        "PATCH" => "patch",
        "DELETE" => "delete",
        _ => "other",
    }
}
