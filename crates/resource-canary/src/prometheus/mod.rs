//! Asking Prometheus.
//!
//! Whoever may write a canary can name a Service. So such a URL gets no credential and reaches no local address,
//! no redirect is followed, and nothing that a server says finds its way into an error.

mod address;
mod answer;
#[cfg(test)]
mod tests;

use crate::cli::PrometheusFlags;
use address::Guard;
use anyhow::{Context, ensure};
use futures::StreamExt;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, ClientBuilder, Url, redirect};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::Duration;
use trimtab_core::canary::usage::{History, HistoryQuery};
use trimtab_core::canary::{Address, MetricsQuery, Query, RangeQuery, Sample, Series, Server};

const TIMEOUT: Duration = Duration::from_secs(10);
const HISTORY_TIMEOUT: Duration = Duration::from_secs(60);
const ANSWER_BYTES: usize = 4 << 20;
const TOO_LARGE: &str = "the answer is larger than 4 MiB";
const NO_RESULT: &str = "the answer is not the result of a Prometheus query";
const QUERIES_AT_ONCE: usize = 4;

/// A client for the servers that the flags and the canaries name.
pub struct Prometheus {
    flags: PrometheusFlags,
    /// For `--prometheus-url`.
    own: Option<Client>,
    /// For the others. Each is built when first needed, as it loads the system's CA certificates.
    allowed: OnceCell<Result<Client, String>>,
    services: OnceCell<Result<Client, String>>,
}

/// Where to send a query.
struct Endpoint<'a> {
    client: &'a Client,
    /// The URL up to `/api/v1`.
    api: String,
    headers: HeaderMap,
    timeout: Duration,
}

impl Prometheus {
    pub fn new(flags: PrometheusFlags) -> anyhow::Result<Self> {
        let has_credentials = flags.token_file.is_some() || flags.ca_file.is_some() || !flags.headers.is_empty();
        ensure!(flags.url.is_some() || !has_credentials, "a token, CA or header for Prometheus needs --prometheus-url");
        let mut builder = builder();
        if let Some(path) = &flags.ca_file {
            let context = || format!("cannot read --prometheus-ca-file {}", path.display());
            let roots =
                Certificate::from_pem_bundle(&std::fs::read(path).with_context(context)?).with_context(context)?;
            ensure!(!roots.is_empty(), "{}: it holds no certificate", context());
            builder = builder.tls_certs_only(roots);
        }
        let own =
            flags.url.as_ref().map(|_| builder.build()).transpose().context("cannot make a client for Prometheus")?;
        Ok(Self { flags, own, allowed: OnceCell::new(), services: OnceCell::new() })
    }

    /// The samples of the expressions that were answered; an error if none was. `count` hears of each.
    pub(crate) async fn ask(&self, query: &Query, count: impl Fn(&str)) -> Result<Vec<Sample>, String> {
        let endpoint = self.endpoint(&query.server).inspect_err(|_| count("error"))?;
        let expressions = query.expressions(&self.flags.labels);
        let sent = futures::stream::iter(&expressions).map(|expression| endpoint.evaluate(expression));
        let answers: Vec<_> = sent.buffered(QUERIES_AT_ONCE).collect().await;
        for answer in &answers {
            count(result_label(answer));
        }
        match answers.first() {
            Some(Err(error)) if answers.iter().all(Result::is_err) => Err(error.clone()),
            _ => Ok(answers.into_iter().flatten().flatten().collect()),
        }
    }

    /// The series of each of the user's metrics. `count` hears of each.
    pub(crate) async fn metrics(&self, query: &MetricsQuery, count: impl Fn(&str)) -> Vec<Result<Vec<Series>, String>> {
        let ask = async |ranges: Vec<RangeQuery>| {
            let (endpoint, mut series) = (self.endpoint(&query.server)?, Vec::new());
            for range in ranges {
                series.extend(endpoint.evaluate_range(&range).await?);
            }
            Ok(series)
        };
        let answers = futures::stream::iter(query.ranges(&self.flags.labels)).map(ask).buffered(QUERIES_AT_ONCE);
        answers.inspect(|answer| count(result_label(answer))).collect().await
    }

    /// What the containers of one workload have used. An error quotes nothing that the server said.
    pub async fn history(&self, query: &HistoryQuery) -> Result<History, String> {
        let endpoint = Endpoint { timeout: HISTORY_TIMEOUT, ..self.endpoint(&query.server)? };
        let memory = endpoint.evaluate_range(&query.memory(&self.flags.labels)).await?;
        for range in query.cpu(&self.flags.labels) {
            match endpoint.evaluate_range(&range).await {
                Err(error) if error == TOO_LARGE => {}
                answer => return Ok(History { cpu: answer?, memory }),
            }
        }
        Err(TOO_LARGE.to_owned())
    }

    /// The present value of each series of `expression` at `--prometheus-url`, with its labels.
    pub async fn vector(&self, expression: &str) -> Result<Vec<(BTreeMap<String, String>, f64)>, String> {
        let body = self.endpoint(&Server::default())?.post("query", &[("query", expression)]).await?;
        answer::vector(&body).ok_or_else(|| NO_RESULT.to_owned())
    }

    fn endpoint(&self, Server { address, tenant, .. }: &Server) -> Result<Endpoint<'_>, String> {
        let (base, client, mut headers) = match address {
            Address::Own => {
                let (url, client) = self.flags.url.as_ref().zip(self.own.as_ref()).ok_or("no Prometheus URL is set")?;
                (url, client, self.credentials()?)
            }
            Address::Allowed(url) => (url, guarded(&self.allowed, Guard::Allowed, url)?, HeaderMap::new()),
            Address::Service(url) => (url, guarded(&self.services, Guard::Service, url)?, HeaderMap::new()),
        };
        if let Some(tenant) = tenant {
            headers.insert(
                "x-scope-orgid",
                HeaderValue::from_bytes(tenant.as_bytes()).map_err(|_| "the tenant is no header value")?,
            );
        }
        Ok(Endpoint { client, api: format!("{}/api/v1", base.trim_end_matches('/')), headers, timeout: TIMEOUT })
    }

    fn credentials(&self) -> Result<HeaderMap, String> {
        let mut headers: HeaderMap = self.flags.headers.iter().cloned().collect();
        if let Some(path) = &self.flags.token_file {
            let token =
                std::fs::read_to_string(path).map_err(|error| format!("cannot read the token file: {error}"))?;
            let bearer = HeaderValue::from_str(&format!("Bearer {}", token.trim()));
            let mut bearer = bearer.map_err(|_| "the token file holds more than a token")?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        Ok(headers)
    }
}

impl Endpoint<'_> {
    async fn evaluate(&self, expression: &str) -> Result<Vec<Sample>, String> {
        answer::samples(&self.post("query", &[("query", expression)]).await?).ok_or_else(|| NO_RESULT.to_owned())
    }

    async fn evaluate_range(&self, query: &RangeQuery) -> Result<Vec<Series>, String> {
        let [start, end, step] = [query.start, query.end, query.step].map(|seconds| seconds.to_string());
        let form = [("query", &*query.expression), ("start", &start), ("end", &end), ("step", &step)];
        answer::series(&self.post("query_range", &form).await?).ok_or_else(|| NO_RESULT.to_owned())
    }

    async fn post(&self, path: &str, form: &[(&str, &str)]) -> Result<Vec<u8>, String> {
        let request = self.client.post(format!("{}/{path}", self.api)).headers(self.headers.clone());
        let request = request.timeout(self.timeout).form(form);
        let describe = |error: reqwest::Error| {
            if error.is_timeout() { format!("no answer within {:?}", self.timeout) } else { cause(&error) }
        };
        let mut response = request.send().await.map_err(describe)?;
        if !response.status().is_success() {
            let code = response.status().as_u16();
            return Err(format!("HTTP {code}{}", if code == 404 { ", so its URL is probably wrong" } else { "" }));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            if body.len() + chunk.len() > ANSWER_BYTES {
                return Err(TOO_LARGE.to_owned());
            }
            body.extend(chunk);
        }
        Ok(body)
    }
}

/// The client for a URL that a canary names.
fn guarded<'a>(client: &'a OnceCell<Result<Client, String>>, guard: Guard, url: &str) -> Result<&'a Client, String> {
    let url = Url::parse(url).map_err(|error| format!("the URL is invalid: {error}"))?;
    guard.check_literal(&url).map_err(|refused| refused.to_string())?;
    // A proxy would resolve the name itself, unchecked.
    let build = || builder().no_proxy().dns_resolver(guard).build().map_err(|error| cause(&error));
    Ok(client.get_or_init(build).as_ref()?)
}

pub(crate) fn result_label<T>(answer: &Result<T, String>) -> &'static str {
    if answer.is_ok() { "success" } else { "error" }
}

fn builder() -> ClientBuilder {
    let agent = concat!("trimtab-resource-canary/", env!("CARGO_PKG_VERSION"));
    Client::builder().redirect(redirect::Policy::none()).user_agent(agent)
}

/// The layers above the last only say that a request failed.
fn cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
