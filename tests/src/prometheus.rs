//! The cluster's Prometheus, which scrapes every kubelet's cAdvisor.

use std::sync::OnceLock;

use crate::{
    api::encode,
    cluster::{Cluster, OrFail},
    manifest::{items, text},
};

/// A real Prometheus, shared by all tests: none may stop it.
#[derive(Debug)]
pub struct Prometheus {
    url: String,
}

impl Prometheus {
    pub(crate) fn get() -> &'static Self {
        static PROMETHEUS: OnceLock<Prometheus> = OnceLock::new();
        PROMETHEUS.get_or_init(|| Self { url: Cluster::get().xtask(["prometheus"]).or_fail().trim().into() })
    }

    /// Where pods reach it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The values of an instant query's series.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<f64> {
        let service = "/api/v1/namespaces/monitoring/services/prometheus:9090/proxy";
        let answer = Cluster::get().api.get(&format!("{service}/api/v1/query?query={}", encode(query))).or_fail();
        items(&answer["data"]["result"]).iter().map(|series| text(&series["value"][1]).parse().or_fail()).collect()
    }
}
