//! The CRD: the schema of the types, and the printer columns.

use super::{NodePool, Period, Spec, Status};
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};
use std::borrow::Cow;

/// The `CustomResourceDefinition` of [`NodePool`].
pub fn crd() -> Value {
    let mut status = schema_of::<Status>();
    // A defaulted status field would look like a measurement.
    RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default"))).transform(&mut status);
    let root = json!({
        "description": "A group of VMs of one type, which grows and shrinks by measured usage.",
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": schema_of::<Spec>(), "status": status},
        "x-kubernetes-validations": [
            {"rule": "size(self.metadata.name) <= 40", "message": "metadata.name must have at most 40 characters"},
        ],
    });
    let kind = NodePool::KIND;
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": kind.crd_name(),
        },
        "spec": {
            "group": kind.group(),
            "scope": "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural, "singular": "nodepool", "shortNames": ["tnp"]},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns(),
                "schema": {"openAPIV3Schema": root},
            }],
        },
    })
}

fn columns() -> Vec<Value> {
    let columns = [
        ("Nodes", "integer", ".status.size", 0),
        ("Min", "integer", ".spec.scaling.minNodes", 0),
        ("Max", "integer", ".spec.scaling.maxNodes", 0),
        ("CPU%", "integer", ".status.autoscaler.cpuPercent", 0),
        ("Mem%", "integer", ".status.autoscaler.memoryPercent", 0),
        ("Decision", "string", ".status.autoscaler.lastDecision.action", 0),
        ("Reason", "string", ".status.autoscaler.lastDecision.reason", 0),
        ("Power", "string", ".status.power.state", 0),
        ("Age", "date", ".metadata.creationTimestamp", 0),
        ("CPU-Target", "integer", ".status.autoscaler.cpuTarget", 1),
        ("Mem-Target", "integer", ".status.autoscaler.memoryTarget", 1),
        ("CPU-Threshold", "integer", ".status.autoscaler.cpuThreshold", 1),
        ("Mem-Threshold", "integer", ".status.autoscaler.memoryThreshold", 1),
        ("Below-Since", "date", ".status.autoscaler.belowThresholdsSince", 1),
        ("Window", "string", ".spec.scaling.scaleDownWindow", 1),
        ("Type", "string", ".spec.infrastructure.nodeType.instanceType", 1),
    ];
    let column =
        |(name, r#type, path, priority)| json!({"name": name, "type": r#type, "jsonPath": path, "priority": priority});
    columns.into_iter().map(column).collect()
}

fn schema_of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    RecursiveTransform(make_structural).transform(&mut schema);
    schema
}

/// The API server wants one plain type per field. An absent field stands for `None`, so no null is needed.
fn make_structural(schema: &mut Schema) {
    schema.remove("title");
    if let Some([Value::Object(some), none]) = schema.get("anyOf").and_then(Value::as_array).cloned().as_deref()
        && none["type"] == "null"
    {
        schema.remove("anyOf");
        for (key, value) in some {
            schema.ensure_object().entry(key).or_insert_with(|| value.clone());
        }
    }
    if let Some(Value::Array(types)) = schema.get("type").cloned() {
        schema.insert("type".into(), types[0].clone());
    }
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), variants.iter().map(|variant| variant["const"].clone()).collect());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 32, "pattern": r"^(0|([0-9]+(\.[0-9]+)?(h|m|s|ms|us|ns))+)$"})
    }
}
