//! One object of the input.

use crate::api::{Raw, decode_value};
use anyhow::{Context, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::fmt;
use trimtab_core::object::Kind;

/// Maps whose values are strings, however they were typed.
const TEXT_MAPS: [&str; 4] = ["annotations", "labels", "matchLabels", "nodeSelector"];

/// An object of any kind, not yet decoded.
#[derive(Clone, Debug)]
pub struct Object(Value);

impl Object {
    /// Takes an object as a person wrote it.
    pub(super) fn written(mut value: Value) -> anyhow::Result<Self> {
        tidy(&mut value);
        let object = Self(value);
        if object.0.get("metadata").is_some_and(|metadata| !metadata.is_object()) {
            bail!("{object}: metadata is not a map");
        }
        if object.0.pointer("/metadata/namespace").is_some_and(|namespace| !namespace.is_string()) {
            bail!("{object}: metadata.namespace is not text; put it in quotes");
        }
        for field in ["kind", "apiVersion"] {
            if object.text(&[field]).is_empty() {
                bail!("{object} has no {field}");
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
