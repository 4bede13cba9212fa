//! Objects as they arrive: JSON text that is decoded only into the small type that a caller names.

use super::DecodeError;
use serde::de::{DeserializeOwned, Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::fmt;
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
    identity: Identity,
    json: Box<str>,
}

impl Raw {
    /// Reads only as far as the end of `metadata`.
    pub(super) fn new(json: Box<str>) -> serde_json::Result<Self> {
        let mut found = None;
        // The parser takes the rest of the object for an error.
        let read = serde_json::Deserializer::from_str(&json).deserialize_map(UntilMetadata(&mut found));
        Ok(Self { identity: found.map_or_else(|| read.map(|()| Identity::default()), Ok)?, json })
    }

    pub fn key(&self) -> Key {
        let text = |field: &Option<String>| Text::from(field.as_deref().unwrap_or_default());
        Key { namespace: text(&self.identity.namespace), name: text(&self.identity.name) }
    }

    pub fn version(&self) -> &str {
        self.identity.resource_version.as_deref().unwrap_or_default()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        // Tracking the path slows decoding down, so it is done only to describe a failure.
        serde_json::from_str(&self.json).or_else(|_| {
            let value: serde_json::Value =
                serde_json::from_str(&self.json).map_err(|error| DecodeError(error.to_string()))?;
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
        Self::new(Box::<RawValue>::deserialize(deserializer)?.into()).map_err(D::Error::custom)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
}

struct UntilMetadata<'a>(&'a mut Option<Identity>);

impl<'de> Visitor<'de> for UntilMetadata<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "metadata" {
                *self.0 = Some(map.next_value()?);
                break;
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
