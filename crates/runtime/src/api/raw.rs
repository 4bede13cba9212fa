//! Objects as they arrive: JSON text that is decoded only into the small type that a caller names.

use super::DecodeError;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;
use trimtab_core::object::{Key, Text};

/// An object, with the `resourceVersion` at which it was read.
#[derive(Debug)]
pub struct Versioned<T> {
    pub object: Arc<T>,
    pub version: Text,
}

impl<T> Clone for Versioned<T> {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), version: self.version.clone() }
    }
}

impl<T> Deref for Versioned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

/// An object of any kind that is not decoded yet, so one odd object cannot fail the list that it came in.
#[derive(Clone, Debug)]
pub struct Raw {
    /// Only the name, namespace and `resourceVersion`.
    identity: ObjectMeta,
    json: Box<RawValue>,
}

impl Raw {
    pub fn key(&self) -> Key {
        let text = |field: &Option<String>| Text::from(field.as_deref().unwrap_or_default());
        Key { namespace: text(&self.identity.namespace), name: text(&self.identity.name) }
    }

    pub fn version(&self) -> &str {
        self.identity.resource_version.as_deref().unwrap_or_default()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        // Tracking the path slows decoding down, so it is done only to describe a failure.
        serde_json::from_str(self.json.get()).or_else(|_| {
            let value: serde_json::Value =
                serde_json::from_str(self.json.get()).map_err(|error| DecodeError(error.to_string()))?;
            decode_value(&value)
        })
    }

    pub fn versioned<T: DeserializeOwned>(&self) -> Result<Versioned<T>, DecodeError> {
        Ok(Versioned { object: Arc::new(self.decode()?), version: self.version().into() })
    }
}

/// Decodes JSON; a failure names the field.
pub fn decode_value<T: DeserializeOwned>(value: &serde_json::Value) -> Result<T, DecodeError> {
    serde_path_to_error::deserialize(value).map_err(|error| DecodeError(error.to_string()))
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            metadata: Identity,
        }

        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata } = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let Identity { name, namespace, resource_version } = metadata;
        Ok(Self { identity: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}
