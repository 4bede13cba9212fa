//! What `explain` keeps of its input.

use super::Object;
use crate::cache::Interner;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::Arc;
use trimtab_core::object::Text;

/// The objects of one kind. Of two with one key the later stays, as after `kubectl apply`.
pub struct Kept<T> {
    namespaces: BTreeMap<Text, BTreeMap<Text, Arc<T>>>,
    interner: Interner,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self { namespaces: BTreeMap::new(), interner: Interner::default() }
    }
}

impl<T: DeserializeOwned> Kept<T> {
    /// For a kind of which there are few.
    pub fn add(&mut self, object: &Object) -> anyhow::Result<()> {
        self.add_slim(object, |_, _| {})
    }

    /// `slim` drops what no rule reads, and shares the rest.
    pub fn add_slim(&mut self, object: &Object, slim: impl FnOnce(&mut T, &mut Interner)) -> anyhow::Result<()> {
        let mut decoded = object.decode()?;
        slim(&mut decoded, &mut self.interner);
        self.namespaces.entry(object.namespace().into()).or_default().insert(object.name().into(), Arc::new(decoded));
        Ok(())
    }
}

impl<T> Kept<T> {
    /// The namespaces that hold any, in order.
    pub fn namespaces(&self) -> impl Iterator<Item = &Text> {
        self.namespaces.keys()
    }

    /// The namespace of a cluster-wide object is empty.
    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.namespaces.get(namespace)?.get(name).map(|object| &**object)
    }

    /// Those of one namespace, by name.
    pub fn within(&self, namespace: &str) -> impl Iterator<Item = &Arc<T>> + use<'_, T> {
        self.namespaces.get(namespace).into_iter().flat_map(BTreeMap::values)
    }

    /// All of them, by namespace and name.
    pub fn into_vec(self) -> Vec<Arc<T>> {
        self.namespaces.into_values().flat_map(BTreeMap::into_values).collect()
    }
}
