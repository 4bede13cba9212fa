//! Builds the PromQL query for CPU throttling. Pod and container names are escaped in it.

use super::Settings;
use super::api::CpuThrottling;
use crate::object::Text;
use std::collections::{BTreeMap, BTreeSet};

const PODS_PER_EXPRESSION: usize = 100;

/// The selected pods that can be throttled, each with its candidate containers that have a CPU limit.
pub(super) type Expected = BTreeMap<Text, Vec<Text>>;

/// A question for Prometheus.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Query {
    /// The server, with any path prefix.
    pub url: Option<String>,
    /// Whether that is the controller's own, the only one that may see its credentials.
    pub is_own: bool,
    /// The value of `X-Scope-OrgID`.
    pub tenant: Option<String>,
    namespace: Text,
    expected: Expected,
    window_seconds: i64,
}

/// One element of Prometheus's answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The label `pod`.
    pub pod: String,
    /// The label `container`.
    pub container: String,
    /// The share of throttled CPU periods.
    pub value: f64,
}

impl Query {
    /// The PromQL, 100 pods at a time, with `labels` as further matchers. Their names must be valid label names.
    ///
    /// `max by` collapses duplicate scrapes, `clamp_min` makes an idle container 0 and not NaN, and `count_over_time`
    /// drops a series that has stopped.
    pub fn expressions(&self, labels: &[(String, String)]) -> Vec<String> {
        let (window, half) = (self.window_seconds, (self.window_seconds + 1) / 2);
        let labels: Vec<_> = labels.iter().map(|(name, value)| format!(",{name}={}", quoted(value))).collect();
        let expected: Vec<_> = self.expected.iter().collect();
        let expression = |batch: &[(&Text, &Vec<Text>)]| {
            let selector = format!(
                "{{namespace={},pod=~{},container=~{}{}}}",
                quoted(&self.namespace),
                any_of(batch.iter().map(|(pod, _)| *pod)),
                any_of(batch.iter().flat_map(|(_, containers)| *containers)),
                labels.concat(),
            );
            format!(
                "max by (pod, container) ((increase(container_cpu_cfs_throttled_periods_total{selector}[{window}s]) \
                 / clamp_min(increase(container_cpu_cfs_periods_total{selector}[{window}s]), 1)) \
                 and count_over_time(container_cpu_cfs_periods_total{selector}[{half}s]))"
            )
        };
        expected.chunks(PODS_PER_EXPRESSION).map(expression).collect()
    }

    pub(super) fn new(settings: &Settings, namespace: &Text, policy: &CpuThrottling, expected: &Expected) -> Self {
        let url = settings.prometheus_for(policy);
        Self {
            url: url.map(str::to_owned),
            is_own: url.is_some_and(|url| settings.is_own_prometheus(url)),
            tenant: policy.prometheus.tenant.clone().filter(|tenant| !tenant.is_empty()),
            namespace: namespace.clone(),
            expected: expected.clone(),
            window_seconds: policy.window.whole_seconds(),
        }
    }
}

/// Accepts `http(s)://host[:port][/prefix]`. The error does not repeat the URL, which may hold a password.
///
/// ```
/// # use trimtab_core::canary::check_prometheus_url;
/// assert!(check_prometheus_url("https://mimir.example:8080/prometheus").is_ok());
/// assert!(check_prometheus_url("http://user:secret@prometheus").is_err());
/// ```
pub fn check_prometheus_url(url: &str) -> Result<(), &'static str> {
    let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"));
    let host = rest.ok_or("it must begin with http:// or https://")?.split('/').next().unwrap_or_default();
    if host.is_empty() {
        Err("it must name a host")
    } else if host.contains('@') {
        Err("it must hold no user or password")
    } else if url.contains(|c: char| c == '?' || c == '#' || c.is_ascii_whitespace()) {
        Err("it must hold no query, fragment or space")
    } else {
        Ok(())
    }
}

/// A regular expression for exactly these names, as a string literal.
fn any_of<'a>(names: impl Iterator<Item = &'a Text>) -> String {
    // A hyphen is special only inside brackets, and nearly every pod name has one.
    let escaped: BTreeSet<_> =
        names.map(|name| name.split('-').map(regex::escape).collect::<Vec<_>>().join("-")).collect();
    quoted(&Vec::from_iter(escaped).join("|"))
}

/// A JSON string is a double-quoted string of PromQL, and of YAML, with the same value.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
