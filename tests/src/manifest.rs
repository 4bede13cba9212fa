//! What can be applied, and small readers for JSON objects.

use serde_json::Value;

/// One or more objects: YAML or JSON text, a JSON value, or a [`Workload`](crate::Workload).
pub trait Manifest {
    /// The objects, in order.
    fn objects(&self) -> Vec<Value>;
}

impl Manifest for str {
    fn objects(&self) -> Vec<Value> {
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(self).unwrap_or_else(|error| panic!("the manifest is not YAML: {error}"));
        documents.into_iter().filter(|document| !document.is_null()).collect()
    }
}

impl Manifest for String {
    fn objects(&self) -> Vec<Value> {
        self.as_str().objects()
    }
}

impl Manifest for Value {
    fn objects(&self) -> Vec<Value> {
        self.as_array().cloned().unwrap_or_else(|| vec![self.clone()])
    }
}

impl<T: Manifest + ?Sized> Manifest for &T {
    fn objects(&self) -> Vec<Value> {
        (**self).objects()
    }
}

/// The string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The list, or an empty one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn items_mut<'a>(object: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Appends to a list, which may be absent.
pub(crate) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(list) => list.push(item),
        _ => *list = Value::Array(vec![item]),
    }
}
