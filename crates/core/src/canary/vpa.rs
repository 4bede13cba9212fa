//! A VerticalPodAutoscaler, as far as rules read it.

use super::api::Selection;
use super::workload::Reference;
use crate::object::{Meta, Text};
use crate::pod::Amounts;
use serde::Deserialize;

/// A VerticalPodAutoscaler.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Vpa {
    /// Its metadata.
    pub metadata: Meta,
    spec: VpaSpec,
    status: VpaStatus,
}

impl Vpa {
    /// The name of the workload that it targets.
    pub fn target_name(&self) -> &str {
        &self.target().name
    }

    pub(super) fn target(&self) -> &Reference {
        &self.spec.target_ref
    }

    /// Whether it sets pods' resources itself. Without a mode it does.
    pub(super) fn is_active(&self) -> bool {
        self.spec.update_policy.update_mode.as_deref() != Some("Off")
    }

    pub(super) fn requests(&self, selection: Selection) -> impl Iterator<Item = (&Text, Amounts)> {
        self.status.recommendation.container_recommendations.iter().map(move |container| {
            let amounts = match selection {
                Selection::Target => container.target,
                Selection::LowerBound => container.lower_bound,
                Selection::UpperBound => container.upper_bound,
            };
            (&container.container_name, amounts)
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct VpaSpec {
    target_ref: Reference,
    update_policy: UpdatePolicy,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct UpdatePolicy {
    update_mode: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct VpaStatus {
    recommendation: Recommendation,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Recommendation {
    container_recommendations: Box<[ContainerRecommendation]>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct ContainerRecommendation {
    container_name: Text,
    target: Amounts,
    lower_bound: Amounts,
    upper_bound: Amounts,
}
