//! The cluster's Prometheus, which scrapes every kubelet's cAdvisor.

use std::sync::OnceLock;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    api::encode,
    cluster::{Cluster, OrFail},
    manifest::{items, text},
    namespace::{Namespace, name_of},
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

    /// Has it scrape these too, in place of those given before: a list as for `file_sd_configs`.
    #[track_caller]
    pub fn scrape(&self, targets: &Value) {
        let (home, data) = (Namespace::named("monitoring"), json!({"targets.json": targets.to_string()}));
        home.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "targets"}, "data": data}));
        // The kubelet refreshes a pod's volumes when the pod changes, and otherwise only once a minute.
        for pod in home.pods("app=prometheus") {
            home.annotate(&format!("pod/{}", name_of(&pod)), "e2e.trimtab.dev/targets", Timestamp::now().to_string());
        }
    }

    /// The values of an instant query's series.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<f64> {
        let service = "/api/v1/namespaces/monitoring/services/prometheus:9090/proxy";
        let answer = Cluster::get().api.get(&format!("{service}/api/v1/query?query={}", encode(query))).or_fail();
        items(&answer["data"]["result"]).iter().map(|series| text(&series["value"][1]).parse().or_fail()).collect()
    }
}
