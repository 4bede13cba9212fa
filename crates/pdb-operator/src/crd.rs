//! What the controller needs to know of a CRD.

use serde::Deserialize;
use serde::de::IgnoredAny;
use trimtab_core::condition::Condition;
use trimtab_core::object::{Key, Kind, Meta};

#[derive(Debug, Deserialize, PartialEq)]
#[serde(from = "Stored")]
pub struct Crd {
    /// Established, and not being deleted.
    pub in_service: bool,
    /// PDB Operator's definition of PDBPolicy has no `status.workloadCount`, and the API server would drop it.
    pub keeps_workload_count: bool,
}

/// The key of the definition of `kind`.
pub fn key(kind: &Kind) -> Key {
    Key::cluster_wide(kind.crd_name())
}

impl From<Stored> for Crd {
    fn from(Stored { metadata, spec, status }: Stored) -> Self {
        let established = status.conditions.iter().flatten().any(|it| it.r#type == "Established" && it.holds());
        let mut statuses = spec.versions.iter().map(|version| &version.schema.root.properties.status);
        Self {
            in_service: established && !metadata.is_terminating(),
            keeps_workload_count: statuses.any(|status| status.properties.workload_count.is_some()),
        }
    }
}

/// Only the path to the status's fields is decoded: the schema of a LeaderWorkerSet is half a megabyte.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    schema: Validation,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Validation {
    #[serde(rename = "openAPIV3Schema")]
    root: Schema<Root>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Root {
    status: Schema<StatusFields>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusFields {
    workload_count: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Schema<P> {
    #[serde(default)]
    properties: P,
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn our_definition_keeps_the_count() {
        let ours: Crd = serde_json::from_value(json!(trimtab_core::pdb::crd())).unwrap();
        assert_eq!(ours, Crd { in_service: false, keeps_workload_count: true });
    }
}
