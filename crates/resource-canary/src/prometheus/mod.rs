//! Asking Prometheus.
//!
//! Whoever may write a canary chooses its URL. So such a URL gets no credential and reaches no link-local address,
//! no redirect is followed, and nothing that a server says finds its way into an error.

mod address;
#[cfg(test)]
mod tests;

use crate::cli::PrometheusFlags;
use anyhow::{Context, ensure};
use futures::StreamExt;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, ClientBuilder, Url, redirect};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::cell::OnceCell;
use std::time::Duration;
use trimtab_core::canary::{Query, Sample};

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: usize = 4 << 20;
const QUERIES_AT_ONCE: usize = 4;

pub struct Prometheus {
    flags: PrometheusFlags,
    /// For `--prometheus-url`.
    own: Option<Client>,
    /// For any other. Built when first needed, as it loads the system's CA certificates.
    guarded: OnceCell<Result<Client, String>>,
}

/// Where to send a query.
struct Endpoint<'a> {
    client: &'a Client,
    url: Url,
    headers: HeaderMap,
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
        Ok(Self { flags, own, guarded: OnceCell::new() })
    }

    /// The samples of the expressions that were answered; an error if none was. `count` hears of each.
    pub async fn ask(&self, query: &Query, count: impl Fn(&str)) -> Result<Vec<Sample>, String> {
        let endpoint = self.endpoint(query.url.as_deref(), query.is_own, query.tenant.as_deref());
        let endpoint = endpoint.inspect_err(|_| count("error"))?;
        let expressions = query.expressions(&self.flags.labels);
        let sent = futures::stream::iter(&expressions).map(|expression| endpoint.evaluate(expression));
        let answers: Vec<_> = sent.buffered(QUERIES_AT_ONCE).collect().await;
        for answer in &answers {
            count(if answer.is_ok() { "success" } else { "error" });
        }
        match answers.first() {
            Some(Err(error)) if answers.iter().all(Result::is_err) => Err(error.clone()),
            _ => Ok(answers.into_iter().flatten().flatten().collect()),
        }
    }

    fn endpoint(&self, base: Option<&str>, is_own: bool, tenant: Option<&str>) -> Result<Endpoint<'_>, String> {
        let base = base.ok_or("no Prometheus URL is set")?.trim_end_matches('/');
        let url =
            Url::parse(&format!("{base}/api/v1/query")).map_err(|error| format!("the URL is invalid: {error}"))?;
        let (client, mut headers) = if let Some(own) = self.own.as_ref().filter(|_| is_own) {
            (own, self.credentials()?)
        } else {
            address::check_literal(&url).map_err(|refused| refused.to_string())?;
            // A proxy would resolve the name itself, unchecked.
            let build =
                || builder().no_proxy().dns_resolver(address::Resolver).build().map_err(|error| describe(&error));
            (self.guarded.get_or_init(build).as_ref()?, HeaderMap::new())
        };
        if let Some(tenant) = tenant {
            headers.insert(
                "x-scope-orgid",
                HeaderValue::from_bytes(tenant.as_bytes()).map_err(|_| "the tenant is no header value")?,
            );
        }
        Ok(Endpoint { client, url, headers })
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
        let request = self.client.post(self.url.clone()).headers(self.headers.clone()).form(&[("query", expression)]);
        let mut response = request.send().await.map_err(|error| describe(&error))?;
        if !response.status().is_success() {
            return Err(format!("HTTP {}", response.status().as_u16()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| describe(&error))? {
            if body.len() + chunk.len() > ANSWER_BYTES {
                return Err("the answer is larger than 4 MiB".to_owned());
            }
            body.extend(chunk);
        }
        samples(&body).ok_or_else(|| "the answer is not the result of a Prometheus query".to_owned())
    }
}

fn samples(body: &[u8]) -> Option<Vec<Sample>> {
    let Answer { status, data } = serde_json::from_slice(body).ok()?;
    (status == "success").then(|| data.result.into_iter().map(Sample::from).collect())
}

fn builder() -> ClientBuilder {
    let agent = concat!("trimtab-resource-canary/", env!("CARGO_PKG_VERSION"));
    Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none()).user_agent(agent)
}

/// The layers above the last only say that a request failed.
fn describe(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("no answer within {TIMEOUT:?}");
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[derive(Deserialize)]
struct Answer {
    status: String,
    data: Vector,
}

#[derive(Deserialize)]
struct Vector {
    result: Vec<Element>,
}

#[derive(Deserialize)]
struct Element {
    metric: Labels,
    value: (IgnoredAny, String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labels {
    pod: String,
    container: String,
}

impl From<Element> for Sample {
    fn from(Element { metric: Labels { pod, container }, value: (_, value) }: Element) -> Self {
        Self { pod, container, value: value.parse().unwrap_or(f64::NAN) }
    }
}
