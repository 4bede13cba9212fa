//! The component `monitoring`. Kustomize cannot edit inside a query, so the shared alerts are copied into each.

use crate::markdown::{code, table};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::fs;
use trimtab_runtime::metrics::Description;

/// What a query may hold besides metrics, their labels and calls of functions.
const OTHER_WORDS: [&str; 5] = ["job", "and", "or", "unless", "offset"];

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Alert {
    #[serde(rename = "alert")]
    name: String,
    expr: String,
    #[serde(rename = "for")]
    after: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl Alert {
    /// Panics on an undeclared metric or label. Prometheus would accept it, and the alert would never fire.
    pub fn assert_names_only(&self, metrics: &[Description]) {
        let unknown = unknown_words(&self.expr, metrics);
        assert!(unknown.is_empty(), "{} names {unknown:?}, which the controller does not export", self.name);
    }
}

pub fn alerts(controller: &str, has_webhook: bool) -> Vec<Alert> {
    let read = |file| {
        let path = format!("deploy/monitoring/alerts/{file}.yaml");
        let yaml = fs::read_to_string(crate::in_repository(&path)).expect(&path);
        serde_saphyr::from_str::<Vec<Alert>>(&yaml.replace("CONTROLLER", controller)).expect(&path)
    };
    [controller, "common"].into_iter().chain(has_webhook.then_some("webhook")).flat_map(read).collect()
}

pub fn reference(alerts: &[Alert]) -> String {
    let row = |alert: &Alert| {
        [
            code(&alert.name),
            alert.labels["severity"].clone(),
            alert.after.clone(),
            alert.annotations["description"].clone(),
        ]
    };
    format!(
        "## Alerts\n\nThese come with the component [`monitoring`](../monitoring.md).\n\n{}",
        table(["Alert", "Severity", "After", "Meaning"], alerts.iter().map(row))
    )
}

/// Returns the name and the contents of each file of the component.
pub fn component(controller: &str, alerts: &[Alert]) -> [(&'static str, String); 3] {
    let (job, labels) = (format!("trimtab-{controller}"), json!({"app.kubernetes.io/name": controller}));
    let object = |kind, spec| {
        let metadata = json!({"name": controller, "namespace": job, "labels": labels});
        json!({"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let endpoint = json!({
        "port": "metrics",
        // A series about a workload keeps that workload's namespace.
        "honorLabels": true,
        "relabelings": [{"action": "replace", "targetLabel": "job", "replacement": job}],
    });
    let monitor = object("PodMonitor", json!({"selector": {"matchLabels": labels}, "podMetricsEndpoints": [endpoint]}));
    let rules = object("PrometheusRule", json!({"groups": [{"name": job, "rules": alerts}]}));
    let kustomization = json!({
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "resources": ["podmonitor.yaml", "alerts.yaml"],
    });
    [("kustomization.yaml", kustomization), ("podmonitor.yaml", monitor), ("alerts.yaml", rules)]
        .map(|(file, contents)| (file, crate::yaml(&contents)))
}

/// The words of a query that are neither one of `metrics` nor a label of one that it names.
fn unknown_words<'a>(query: &'a str, metrics: &[Description]) -> Vec<&'a str> {
    // Strings, ranges and function calls match too, so that the words in them are skipped.
    let token =
        Regex::new(r#""[^"]*"|\[[^\]]*\]|\w+(?: by| without)? ?\(|\b([A-Za-z_]\w*)"#).expect("the pattern is valid");
    let mut words: Vec<_> = token.captures_iter(query).filter_map(|it| Some(it.get(1)?.as_str())).collect();
    let named: Vec<_> = metrics.iter().filter(|metric| words.contains(&metric.name)).collect();
    words.retain(|word| {
        !OTHER_WORDS.contains(word) && !named.iter().any(|it| it.name == *word || it.labels.contains(word))
    });
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_runtime::metrics::common::DECLARED;

    #[test]
    fn a_misspelt_metric_or_a_label_of_another_is_found() {
        let query = r#"sum by (job, verb) (rate(trimtab_reconciles_total{result="a b"}[5m])) > 1e3 or trimtab_leeder"#;
        assert_eq!(unknown_words(query, DECLARED), ["verb", "trimtab_leeder"]);
    }
}
