//! The standard status condition.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[cfg_attr(feature = "crd", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, such as `Ready`.
    pub r#type: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// Why, in one stable word.
    #[serde(default)]
    pub reason: String,
    /// Why, for people.
    #[serde(default)]
    pub message: String,
    /// The `metadata.generation` that the condition was computed from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When `status` last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "crd", schemars(with = "Option<String>", extend("format" = "date-time")))]
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    /// A condition computed from `generation`. [`set`] gives it its transition time.
    pub fn new(
        r#type: &str,
        holds: bool,
        reason: impl Into<String>,
        message: impl Into<String>,
        generation: i64,
    ) -> Self {
        Self {
            r#type: r#type.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: Some(generation),
            last_transition_time: None,
        }
    }

    /// Whether `status` is `True`.
    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}

/// Adds `condition`, or replaces the one of its type. The transition time moves only when the status does.
pub fn set(conditions: &mut Vec<Condition>, mut condition: Condition, now: Timestamp) {
    condition.last_transition_time = Some(whole_seconds(now));
    match conditions.iter_mut().find(|old| old.r#type == condition.r#type) {
        Some(old) => {
            if old.status == condition.status {
                condition.last_transition_time = old.last_transition_time.or(condition.last_transition_time);
            }
            *old = condition;
        }
        None => conditions.push(condition),
    }
}

/// The instant as the API server stores it. With a fraction left on, a status would always look changed.
pub fn whole_seconds(instant: Timestamp) -> Timestamp {
    Timestamp::from_second(instant.as_second()).unwrap_or(instant)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_follows_the_status_alone() {
        let mut conditions = Vec::new();
        let mut since = |holds, message: &str, second| {
            set(&mut conditions, Condition::new("Ready", holds, "Why", message, 1), Timestamp::new(second, 5).unwrap());
            assert_eq!((conditions.len(), conditions[0].message.as_str()), (1, message));
            conditions[0].last_transition_time.unwrap().as_millisecond()
        };
        assert_eq!([since(true, "a", 1), since(true, "b", 2), since(false, "b", 3)], [1000, 1000, 3000]);
    }
}
