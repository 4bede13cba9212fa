//! The LimitRanges of a namespace, merged into one range for containers and one for pods.

use crate::object::{Meta, Text};
use crate::pod::{Amounts, Resource};
use serde::Deserialize;
use std::sync::Arc;

/// A LimitRange.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default)]
#[non_exhaustive]
pub struct LimitRange {
    /// Its metadata.
    pub metadata: Meta,
    spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default)]
struct Spec {
    limits: Option<Vec<Item>>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default)]
struct Item {
    r#type: Text,
    min: Amounts,
    max: Amounts,
    default: Amounts,
}

/// What all LimitRanges together ask of one resource.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Range {
    pub min: Option<i64>,
    pub max: Option<i64>,
    /// The limit of a container that sets none.
    pub default: Option<i64>,
}

/// The items of a namespace's LimitRanges, in the order of the objects' names.
pub(super) struct Ranges<'a>(Vec<&'a Item>);

impl<'a> Ranges<'a> {
    pub fn new(objects: &'a [Arc<LimitRange>]) -> Self {
        let mut objects: Vec<_> = objects.iter().collect();
        objects.sort_by_key(|object| &object.metadata.name);
        Self(objects.into_iter().flat_map(|object| object.spec.limits.iter().flatten()).collect())
    }

    pub fn pod(&self, resource: Resource) -> Range {
        self.merged("Pod", resource)
    }

    pub fn container(&self, resource: Resource) -> Range {
        self.merged("Container", resource)
    }

    fn merged(&self, r#type: &str, resource: Resource) -> Range {
        let items = self.0.iter().filter(|item| &*item.r#type == r#type);
        Range {
            min: items.clone().filter_map(|item| positive(item.min.get(resource))).max(),
            max: items.clone().filter_map(|item| positive(item.max.get(resource))).min(),
            // As in the admission controller, the last item with defaults replaces those before it as a whole.
            default: items.map(|item| item.default).rfind(|all| !all.is_empty()).and_then(|all| all.get(resource)),
        }
    }
}

/// To Kubernetes, a request, limit or bound of zero is one that is not set.
pub(super) fn positive(amount: Option<i64>) -> Option<i64> {
    amount.filter(|amount| *amount > 0)
}
