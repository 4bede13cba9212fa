//! The rules by which the API server refuses a bad policy.

use super::MAX_EXPRESSIONS;
use crate::pdb::{Amount, Class};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

pub const TIME: &str = "^([0-1]?[0-9]|2[0-3]):[0-5][0-9]$";

pub fn spec_rules() -> Value {
    let ranks: Vec<_> = Class::NAMES.iter().enumerate().map(|(rank, name)| format!("'{name}': {rank}")).collect();
    let rank = format!("{{{}}}", ranks.join(", "));
    let no_annotation = "!has(self.overrideRequiresAnnotation) || self.overrideRequiresAnnotation == ''";
    json!([
        {
            "rule": "self.availabilityClass != 'custom' || has(self.customPDBConfig) && \
                     has(self.customPDBConfig.minAvailable) != has(self.customPDBConfig.maxUnavailable)",
            "fieldPath": ".customPDBConfig",
            "message": "the class custom needs exactly one of minAvailable and maxUnavailable",
        },
        {
            "rule": format!(
                "self.enforcement != 'flexible' || !has(self.minimumClass) || \
                 {rank}[self.minimumClass] <= {rank}[self.availabilityClass]"
            ),
            "fieldPath": ".minimumClass",
            "message": "must not be above availabilityClass",
        },
        {
            "rule": "self.enforcement != 'strict' || !self.overrideRequiresReason",
            "fieldPath": ".overrideRequiresReason",
            "message": "strict enforcement allows no override",
        },
        {
            "rule": format!("self.enforcement != 'strict' || {no_annotation}"),
            "fieldPath": ".overrideRequiresAnnotation",
            "message": "strict enforcement allows no override",
        },
        {
            "rule": format!("self.enforcement != 'advisory' || self.allowOverride || {no_annotation}"),
            "fieldPath": ".overrideRequiresAnnotation",
            "message": "allowOverride: false allows no override",
        },
    ])
}

pub fn selector_rules() -> Value {
    let parts = ["matchLabels", "matchExpressions", "workloadNames", "workloadFunctions", "namespaces"];
    json!([{
        "rule": parts.map(|part| format!("has(self.{part}) && size(self.{part}) > 0")).join(" || "),
        "message": format!("needs at least one of {}", parts.join(", ")),
    }])
}

pub fn expressions(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": MAX_EXPRESSIONS,
        "items": {
            "type": "object",
            "required": ["key", "operator"],
            "properties": {
                "key": {"type": "string", "description": "The label's key."},
                "operator": {
                    "type": "string",
                    "enum": ["In", "NotIn", "Exists", "DoesNotExist"],
                    "description": "How the label relates to the values.",
                },
                "values": {"type": "array", "items": {"type": "string"}, "description": "For In and NotIn."},
            },
            "x-kubernetes-validations": [{
                "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
                "fieldPath": ".values",
                "message": "In and NotIn need values; Exists and DoesNotExist take none",
            }],
        },
    })
}

pub fn amount(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "pattern": Amount::PATTERN, "minimum": 0, "maximum": i32::MAX})
}
