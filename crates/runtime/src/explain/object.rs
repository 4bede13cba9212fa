//! One object of the input.

use super::printable;
use crate::api::{Raw, decode_value};
use anyhow::{Context, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;
use trimtab_core::object::{Kind, group_of};

/// Maps whose values are strings, however they were typed.
const TEXT_MAPS: [&str; 4] = ["annotations", "labels", "matchLabels", "nodeSelector"];

/// An object of any kind, not yet decoded.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Object(Value);

impl Object {
    /// Takes an object as a person wrote it.
    pub(super) fn written(mut value: Value) -> anyhow::Result<Self> {
        tidy(&mut value);
        let Some(fields) = value.as_object() else { bail!("{:.60} is not a Kubernetes object", value.to_string()) };
        if !fields.contains_key("kind") && !fields.contains_key("metadata") {
            bail!("it has no kind, only {:.60}", printable(&fields.keys().cloned().collect::<Vec<_>>().join(", ")));
        }
        let mut object = Self(value);
        if object.0.get("metadata").is_some_and(|metadata| !metadata.is_object()) {
            bail!("{object}: metadata is not a map");
        }
        if object.0.pointer("/metadata/namespace").is_some_and(|namespace| !namespace.is_string()) {
            bail!("{object}: metadata.namespace is not text; put it in quotes");
        }
        if let (None, Some(prefix)) = (object.0.pointer("/metadata/name"), object.0.pointer("/metadata/generateName")) {
            object.0["metadata"]["name"] = prefix.clone();
        }
        for (field, marks) in [("kind", "-"), ("apiVersion", "-./")] {
            let text = object.text(&[field]);
            ensure!(!text.is_empty(), "{object} has no {field}");
            // It would pass for an unknown kind.
            if let Some(odd) = text.chars().find(|&c| !c.is_ascii_alphanumeric() && !marks.contains(c)) {
                bail!("{object}: no {field} has the character {odd:?}");
            }
        }
        // The API would refuse it. Here it would silently part a workload from its Namespace and policies.
        let (namespace, is_one) =
            if object.is(&Kind::NAMESPACE) { (object.name(), true) } else { (object.namespace(), false) };
        let is_allowed = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
        if (is_one && namespace.is_empty()) || !namespace.bytes().all(is_allowed) {
            bail!("{object}: {namespace:?} is not the name of a namespace, which has lower-case letters, digits and -");
        }
        Ok(object)
    }

    /// Takes an item of a list from the API server, where built-in kinds carry no type.
    pub(super) fn listed(kind: &Kind, raw: &Raw) -> anyhow::Result<Self> {
        let mut value: Value = raw.decode()?;
        value["apiVersion"] = kind.api_version.clone().into();
        value["kind"] = kind.name.clone().into();
        Ok(Self(value))
    }

    /// Gives the object this namespace if it names none or, with `None`, takes its namespace away.
    pub(super) fn place(&mut self, namespace: Option<&str>) {
        if namespace.is_none() || self.namespace().is_empty() {
            self.0["metadata"]["namespace"] = namespace.unwrap_or_default().into();
        }
    }

    /// Whether it is of this kind, at any version.
    pub fn is(&self, kind: &Kind) -> bool {
        kind.matches(self.api_version(), self.kind())
    }

    /// Whether it is meant as this kind but no API server would take it so. A custom kind may share the name, and
    /// the group of one has a dot.
    pub(super) fn is_mistaken_for(&self, kind: &Kind) -> bool {
        let group = group_of(self.api_version());
        self.kind().eq_ignore_ascii_case(&kind.name)
            && !self.is(kind)
            && (group == kind.group() || !group.contains('.'))
    }

    pub fn api_version(&self) -> &str {
        self.text(&["apiVersion"])
    }

    pub fn kind(&self) -> &str {
        self.text(&["kind"])
    }

    pub fn namespace(&self) -> &str {
        self.text(&["metadata", "namespace"])
    }

    pub fn name(&self) -> &str {
        self.text(&["metadata", "name"])
    }

    pub fn json(&self) -> &Value {
        &self.0
    }

    /// Decodes it; a failure names the object and the field.
    pub fn decode<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        // Objects are told apart by name, so one without would stand in for another.
        ensure!(!self.name().is_empty(), "{self}: metadata.name is missing, or needs quotes to be text");
        decode_value(&self.0).with_context(|| self.to_string())
    }

    fn text(&self, path: &[&str]) -> &str {
        path.iter().try_fold(&self.0, |value, field| value.get(field)).and_then(Value::as_str).unwrap_or_default()
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind().is_empty() { "the object" } else { self.kind() };
        match (self.namespace(), self.name()) {
            (_, "") => f.write_str(kind),
            ("", name) => write!(f, "{kind} {name}"),
            (namespace, name) => write!(f, "{kind} {namespace}/{name}"),
        }
    }
}

/// Drops null fields, as the API server does, and reads an unquoted `true` or `3` in a label or annotation as text.
fn tidy(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            for (name, value) in fields {
                tidy(value);
                let texts = value.as_object_mut().filter(|_| TEXT_MAPS.contains(&name.as_str()));
                for text in texts.into_iter().flat_map(|texts| texts.values_mut()) {
                    // A decimal is left to be refused: `1.10` has lost its last digit by now.
                    if text.is_boolean() || text.is_i64() {
                        *text = text.to_string().into();
                    }
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn an_object_needs_a_name_or_a_prefix_for_one() {
        let job =
            |metadata| Object::written(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata})).unwrap();
        assert_eq!(job(json!({"generateName": "migrate-"})).name(), "migrate-");
        assert!(job(json!({})).decode::<Value>().unwrap_err().to_string().contains("metadata.name is missing"));
    }

    #[test]
    fn a_misspelt_type_is_told_from_a_custom_one() {
        let is_mistaken = |(api_version, kind)| {
            Object(json!({"apiVersion": api_version, "kind": kind})).is_mistaken_for(&Kind::STATEFUL_SET)
        };
        assert_eq!([("v1", "StatefulSet"), ("apps/v1", "Statefulset")].map(is_mistaken), [true; 2]);
        assert_eq!(
            [("apps/v1", "StatefulSet"), ("apps.kruise.io/v1beta1", "StatefulSet")].map(is_mistaken),
            [false; 2]
        );
    }

    #[test]
    fn a_type_that_no_api_could_serve_is_refused() {
        let read = |api_version, kind| Object::written(json!({"apiVersion": api_version, "kind": kind}));
        assert!(read("x-y.example.com/v1beta1", "S3Bucket").is_ok());
        for (api_version, kind, cause) in [
            ("apps/v1", "Deployment.", "no kind has the character '.'"),
            ("apps/v1", "Ｄeployment", "no kind has the character 'Ｄ'"),
            ("apps/v1", "Deployment\u{a0}", "no kind has the character"),
            ("apps / v1", "Deployment", "no apiVersion has the character ' '"),
        ] {
            let error = read(api_version, kind).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_namespace_that_the_api_would_refuse_is_refused() {
        let read = |kind, metadata| Object::written(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
        assert!(read("Pod", json!({"name": "web.1", "namespace": "shop-2"})).is_ok());
        for (kind, metadata, cause) in [
            ("Namespace", json!({"name": "Shop"}), "\"Shop\" is not the name of a namespace"),
            ("Namespace", json!({}), "\"\" is not the name of a namespace"),
            ("Pod", json!({"namespace": "shop."}), "\"shop.\" is not the name of a namespace"),
            ("Pod", json!({"namespace": 2026}), "put it in quotes"),
        ] {
            let error = read(kind, metadata).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
