//! Reading the parts of a custom resource that no API server may have checked.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Decodes the value of `field`. A failure names the field within it.
pub(crate) fn decode<T: DeserializeOwned>(field: &str, value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next() {
        Some(_) => format!("{field}.{}: {}", error.path(), error.inner()),
        None => format!("{field}: {}", error.inner()),
    })
}

/// The API server reads a null as an omitted field.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
