//! Lets kube's generic code, such as its watcher, carry an object that is not decoded yet.

use super::raw::Raw;
use kube::Resource;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer};
use std::borrow::Cow;

/// A [`Raw`] with the `ObjectMeta` that kube requires. Only `resourceVersion` is set, as the watcher reads nothing
/// else.
#[derive(Clone, Debug)]
pub struct RawResource {
    pub(crate) raw: Raw,
    metadata: ObjectMeta,
}

impl<'de> Deserialize<'de> for RawResource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Raw::deserialize(deserializer)?;
        Ok(Self { metadata: ObjectMeta { resource_version: Some(raw.version().into()), ..ObjectMeta::default() }, raw })
    }
}

impl Resource for RawResource {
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
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
