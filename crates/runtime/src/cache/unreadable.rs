//! What a cache keeps of an object that it cannot decode.

use crate::api::{ApiError, DecodeError, Raw};
use serde_json::Value;
use trimtab_core::object::{Key, Meta};

#[derive(Debug, PartialEq)]
pub struct Unreadable {
    /// Only its namespace, name and uid. `kubectl describe` finds Events by the uid.
    pub metadata: Meta,
    pub error: DecodeError,
}

impl Unreadable {
    pub(super) fn new(raw: &Raw, error: DecodeError) -> Self {
        // The fault may lie in the metadata, so that is not decoded as a whole either.
        let object: Value = raw.decode().unwrap_or_default();
        let (Key { namespace, name }, mut metadata) = (raw.key(), Meta::default());
        (metadata.namespace, metadata.name) = (namespace, name);
        metadata.uid = object["metadata"]["uid"].as_str().unwrap_or_default().into();
        Self { metadata, error }
    }
}

impl From<&Unreadable> for ApiError {
    fn from(object: &Unreadable) -> Self {
        Self::Unknown(format!("{} cannot be read: {}", object.metadata.key(), object.error))
    }
}
