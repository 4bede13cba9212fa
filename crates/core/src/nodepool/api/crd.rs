//! The CRD: the schema of the types, the rules that span fields, and the printer columns.

use super::{NodePool, Period, Spec, Status};
use crate::nodepool::ResourceList;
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

fn add_rules(schema: &mut Schema, rules: &[(&str, &str)]) {
    let rules = rules.iter().map(|(rule, message)| json!({"rule": rule, "message": message}));
    schema.insert("x-kubernetes-validations".into(), rules.collect());
}

pub(super) fn spec_rules(schema: &mut Schema) {
    let rules = [
        ("!has(self.stateful) || has(self.infrastructure.dataDisk)", "stateful needs infrastructure.dataDisk"),
        (
            "!has(self.infrastructure.provider.clusterAPI) || self.scaling.scaleDownAction != 'Stop'",
            "scaling.scaleDownAction must be Terminate: clusterAPI cannot stop a VM",
        ),
        (
            "!has(self.infrastructure.provider.aws) || !has(self.stateful) || !has(self.stateful.nodes) \
             || self.stateful.nodes.all(node, !has(node.vpusPerGB))",
            "stateful.nodes[].vpusPerGB must be left out: aws has no VPUs",
        ),
    ];
    add_rules(schema, &rules);
}

pub(super) fn scaling_rules(schema: &mut Schema) {
    let rules = [
        ("self.minNodes <= self.maxNodes", "minNodes must not be above maxNodes"),
        ("duration(self.scaleDownWindow) >= duration('1s')", "scaleDownWindow must be at least 1s"),
        ("duration(self.joinTimeout) >= duration('1s')", "joinTimeout must be at least 1s"),
        ("duration(self.drainTimeout) >= duration('1s')", "drainTimeout must be at least 1s"),
    ];
    add_rules(schema, &rules);
}

pub(super) fn autogrow_rules(schema: &mut Schema) {
    add_rules(schema, &[("!self.enabled || has(self.maxSizeGiB)", "maxSizeGiB is required when autogrow is enabled")]);
}

pub(super) fn stateful_node_rules(schema: &mut Schema) {
    let rule = "!has(self.dataDiskSizeGiB) || !has(oldSelf.dataDiskSizeGiB) \
                || self.dataDiskSizeGiB >= oldSelf.dataDiskSizeGiB";
    add_rules(schema, &[(rule, "dataDiskSizeGiB cannot be lowered: disks only grow")]);
}

pub(super) fn infrastructure_rules(schema: &mut Schema) {
    let rules = [
        ("self.region == oldSelf.region", "region cannot be changed; make a new pool"),
        (
            "self.region != '' || !(has(self.provider.aws) || has(self.provider.oci))",
            "region is required for aws and oci",
        ),
        (
            "!has(self.tags) || self.tags.all(key, !key.startsWith('trimtab-'))",
            "tags whose key starts with trimtab- are reserved",
        ),
        ("!has(self.provider.clusterAPI) || !has(self.dataDisk)", "dataDisk must be left out: clusterAPI has no disks"),
        (
            "!has(self.provider.aws) || !has(self.dataDisk) || self.dataDisk.iops >= 3000 && self.dataDisk.iops <= 80000",
            "dataDisk.iops must be 3000 to 80000",
        ),
        (
            "!has(self.provider.aws) || !has(self.dataDisk) \
             || self.dataDisk.throughputMiBps >= 125 && self.dataDisk.throughputMiBps <= 2000",
            "dataDisk.throughputMiBps must be 125 to 2000",
        ),
        (
            "!has(self.provider.oci) || !has(self.dataDisk) \
             || self.dataDisk.vpusPerGB >= 0 && self.dataDisk.vpusPerGB <= 120 && self.dataDisk.vpusPerGB % 10 == 0",
            "dataDisk.vpusPerGB must be 0 to 120, in tens",
        ),
    ];
    add_rules(schema, &rules);
}

pub(super) fn provider_rules(schema: &mut Schema) {
    let rules = [
        (
            "[has(self.aws), has(self.oci), has(self.clusterAPI), has(self.http)].exists_one(kind, kind)",
            "set exactly one of aws, oci, clusterAPI and http",
        ),
        (
            "has(self.aws) == has(oldSelf.aws) && has(self.oci) == has(oldSelf.oci) && has(self.http) == has(oldSelf.http)",
            "the kind of provider cannot be changed; make a new pool",
        ),
    ];
    add_rules(schema, &rules);
}

/// Stands for an instant in the schema.
pub(super) struct Time;

macro_rules! schemas {
    ($($type:ident: $schema:tt)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    Time: {"type": "string", "format": "date-time"}
    Period: {"type": "string", "maxLength": 32, "pattern": r"^(0|([0-9]+(\.[0-9]+)?(h|m|s|ms|us|ns))+)$"}
    ResourceList: {"type": "object", "additionalProperties": {
        "x-kubernetes-int-or-string": true,
        "pattern": r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
    }}
}
