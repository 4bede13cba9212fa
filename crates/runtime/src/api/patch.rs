//! A change to one object.

use serde_json::{Value, json};
use trimtab_core::object::Meta;

/// A patch, and how to send it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Patch {
    pub(super) body: kube::api::Patch<Value>,
    pub(super) subresource: Option<&'static str>,
    pub(super) manager: Option<String>,
    pub(crate) dry_run: bool,
}

impl Patch {
    /// A JSON merge patch: `null` removes a key, and a list is replaced whole.
    pub fn merge(body: Value) -> Self {
        Self::new(kube::api::Patch::Merge(body))
    }

    /// A strategic merge patch, which merges lists such as `containers` by name. Built-in kinds only.
    pub fn strategic(body: Value) -> Self {
        Self::new(kube::api::Patch::Strategic(body))
    }

    /// Puts a finalizer on `object` or takes it off. The list is replaced whole, so it needs [`Self::if_version`].
    pub fn finalizer(object: &Meta, name: &str, is_wanted: bool) -> Self {
        let others = object.finalizers.iter().map(|other| &**other).filter(|other| *other != name);
        Self::merge(json!({"metadata": {"finalizers": others.chain(is_wanted.then_some(name)).collect::<Vec<_>>()}}))
    }

    fn new(body: kube::api::Patch<Value>) -> Self {
        Self { body, subresource: None, manager: None, dry_run: false }
    }

    /// Fails with a conflict unless the object still has this `resourceVersion`.
    pub fn if_version(self, version: &str) -> Self {
        self.require("resourceVersion", version)
    }

    /// Fails unless the object is still the one with this uid, and not a new one of the same name.
    pub fn if_uid(self, uid: &str) -> Self {
        self.require("uid", uid)
    }

    /// Sends it to a subresource, such as `status` or `resize`.
    pub fn to(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    /// Sends it under another field manager than the controller's own.
    pub fn by(self, manager: impl Into<String>) -> Self {
        Self { manager: Some(manager.into()), ..self }
    }

    /// Has the API server check it, admission included, and store nothing.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    fn require(mut self, field: &str, value: &str) -> Self {
        use kube::api::Patch::{Merge, Strategic};
        if let Merge(body) | Strategic(body) = &mut self.body {
            body["metadata"][field] = value.into();
        }
        self
    }
}

/// The merge patch that leaves `new` where `old` was: all of `new`, and a null for each field that it lacks.
pub fn replacing(old: &Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(new)) = (old, &mut new) {
        for (field, old) in old {
            let value = new.entry(field).or_insert(Value::Null);
            *value = replacing(old, value.take());
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_clears_what_is_gone_at_any_depth() {
        let old = json!({"phase": "Observing", "run": {"step": 0, "measurement": {"at": 1}, "pods": [1, 2]}});
        let new = json!({"run": {"step": 1, "pods": [1]}, "tokens": {"retry": "1"}});
        let mut patched = old.clone();
        json_patch::merge(&mut patched, &replacing(&old, new.clone()));
        assert_eq!(patched, new);
    }
}
