//! The controller's flags that affect a decision.

use super::api::CpuThrottling;
use jiff::SignedDuration;

/// What the controller's flags and the server add to every canary's spec.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The Prometheus for canaries that name none.
    pub prometheus_url: Option<String>,
    /// Whether a canary that names another is invalid.
    pub prometheus_url_only: bool,
    /// The time between measurements.
    pub analysis_interval: SignedDuration,
    /// How long figures may be missing before `onMetricsUnavailable` decides.
    pub metrics_grace: SignedDuration,
    /// The API server's minor version: 34 for Kubernetes 1.34.
    pub server_minor_version: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            prometheus_url: None,
            prometheus_url_only: false,
            analysis_interval: SignedDuration::from_mins(1),
            metrics_grace: SignedDuration::from_mins(5),
            server_minor_version: 34,
        }
    }
}

impl Settings {
    pub(super) fn prometheus_for<'a>(&'a self, policy: &'a CpuThrottling) -> Option<&'a str> {
        policy.prometheus.url.as_deref().or(self.prometheus_url.as_deref())
    }

    pub(super) fn is_own_prometheus(&self, url: &str) -> bool {
        self.prometheus_url.as_ref().is_some_and(|own| own.trim_end_matches('/') == url.trim_end_matches('/'))
    }
}
