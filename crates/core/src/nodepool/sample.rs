//! Decodes the `NodeMetrics` and `PodMetrics` of `metrics.k8s.io`.

use crate::object::{Key, Kind, Text};
use crate::quantity::{Bytes, Millicores};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de};

/// A `NodeMetrics` or a `PodMetrics`: what one node, or the containers of one pod, used.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(from = "Stored")]
pub struct Sample {
    /// The node or the pod.
    pub key: Key,
    pub(in crate::nodepool) time: Option<Timestamp>,
    /// Nanocores and bytes. Absent unless both are reported, for every container.
    pub(in crate::nodepool) usage: Option<(i64, i64)>,
}

impl Sample {
    /// Where the API serves the samples of nodes.
    pub const NODE_KIND: Kind = Kind::cluster_wide("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes");
    /// Where the API serves the samples of pods.
    pub const POD_KIND: Kind = Kind::namespaced("metrics.k8s.io/v1beta1", "PodMetrics", "pods");
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Name,
    timestamp: Option<Timestamp>,
    usage: Option<Usage>,
    containers: Option<Vec<Container>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    namespace: Text,
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    usage: Usage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    #[serde(deserialize_with = "nanocores")]
    cpu: Option<i64>,
    memory: Option<Bytes>,
}

impl From<Stored> for Sample {
    fn from(Stored { metadata, timestamp, usage, containers }: Stored) -> Self {
        let parts = usage.into_iter().chain(containers.into_iter().flatten().map(|container| container.usage));
        let usage = parts.map(|part| Some((part.cpu?, part.memory?.0))).reduce(|sum, part| {
            let (sum, part) = sum.zip(part)?;
            Some((sum.0.saturating_add(part.0), sum.1.saturating_add(part.1)))
        });
        Self { key: Key::new(metadata.namespace, metadata.name), time: timestamp, usage: usage.flatten() }
    }
}

/// Millicores would round every container up. Moving the suffix nine places reads the amount exactly.
fn nanocores<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    let text = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => text,
        number => number.to_string(),
    };
    let mut shifted = [("n", ""), ("u", "k"), ("m", "M"), ("", "G")].into_iter();
    let exact = shifted.find_map(|(from, to)| format!("{}{to}", text.strip_suffix(from)?).parse::<Bytes>().ok());
    match exact {
        Some(Bytes(nanocores)) => Ok(Some(nanocores)),
        None => text.parse().map(|Millicores(cpu)| Some(cpu.saturating_mul(1_000_000))).map_err(de::Error::custom),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    fn usage(containers: &[Value]) -> Option<(i64, i64)> {
        let containers: Vec<_> = containers.iter().map(|usage| json!({"usage": usage})).collect();
        serde_json::from_value::<Sample>(json!({"containers": containers})).unwrap().usage
    }

    #[test]
    fn cpu_is_read_to_the_nanocore() {
        let parts = [json!("7n"), json!("3u"), json!("2m"), json!(0.5), json!("1e0")];
        assert_eq!(usage(&parts.map(|cpu| json!({"cpu": cpu, "memory": "1Ki"}))), Some((1_502_003_007, 5120)));
    }

    #[test]
    fn a_missing_figure_is_unknown_and_not_zero() {
        assert_eq!(usage(&[json!({"cpu": "1", "memory": "1"}), json!({"cpu": "1"})]), None);
        assert_eq!(usage(&[]), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_text_panics_or_goes_negative(cpu in "-?[0-9.]{0,25}([numkE]|e-?[0-9]{1,3}|\\PC)?") {
            prop_assert!(nanocores(json!(cpu)).ok().flatten().is_none_or(|cpu| cpu >= 0));
        }
    }
}
