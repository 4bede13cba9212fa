//! One Kubernetes object as JSON, and the checks that an object from a file must pass.

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// The maps whose values Kubernetes requires to be strings.
const TEXT_MAPS: [&str; 4] = ["annotations", "labels", "matchLabels", "nodeSelector"];

/// A Kubernetes object of any kind, as JSON.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Manifest(Value);

/// Wraps an object that needs no checks, such as one from the API server.
impl From<Value> for Manifest {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

impl Manifest {
    /// Accepts an object from a file, unless it has a mistake that would silently change a decision.
    pub(crate) fn checked(mut value: Value) -> anyhow::Result<Self> {
        tidy(&mut value);
        let Some(fields) = value.as_object() else { bail!("{:.60} is not a Kubernetes object", value.to_string()) };
        if !fields.contains_key("kind") && !fields.contains_key("metadata") {
            let keys: Vec<_> = fields.keys().map(|key| key.escape_debug().to_string()).collect();
            bail!("it has no kind, only {:.60}", keys.join(", "));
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
            // A typo would otherwise look like an unknown kind, which every controller ignores.
            if let Some(odd) = text.chars().find(|&c| !c.is_ascii_alphanumeric() && !marks.contains(c)) {
                bail!("{object}: no {field} has the character {odd:?}");
            }
        }
        // With an invalid namespace, a workload would silently match neither its Namespace nor its policies.
        let is_namespace = object.kind() == "Namespace" && !object.api_version().contains('/');
        let namespace = if is_namespace { object.name() } else { object.namespace() };
        let is_allowed = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
        if (is_namespace && namespace.is_empty()) || !namespace.bytes().all(is_allowed) {
            bail!("{object}: {namespace:?} is not the name of a namespace, which has lower-case letters, digits and -");
        }
        Ok(object)
    }

    /// Sets the namespace of an object that has none. `None` clears the namespace, for a cluster-scoped kind.
    pub fn place(&mut self, namespace: Option<&str>) {
        if namespace.is_none() || self.namespace().is_empty() {
            self.0["metadata"]["namespace"] = namespace.unwrap_or_default().into();
        }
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

    fn text(&self, path: &[&str]) -> &str {
        path.iter().try_fold(&self.0, |value, field| value.get(field)).and_then(Value::as_str).unwrap_or_default()
    }
}

impl fmt::Display for Manifest {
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
                    // A decimal stays a number and fails to decode later, because the parser has turned `1.10` into
                    // `1.1`.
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
    fn generate_name_stands_in_for_a_missing_name() {
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "migrate-"}});
        assert_eq!(Manifest::checked(job).unwrap().name(), "migrate-");
    }

    #[test]
    fn a_type_that_no_api_could_serve_is_refused() {
        let read = |api_version, kind| Manifest::checked(json!({"apiVersion": api_version, "kind": kind}));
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
        let read = |kind, metadata| Manifest::checked(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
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
