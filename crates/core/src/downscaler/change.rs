//! Builds the one patch that puts a workload to sleep or wakes it.
//!
//! The patch changes the field and the saved state together, so a crash cannot separate them. Sleeping never raises a
//! count, and waking never lowers one. What was already scaled down gets no saved state, and so is never woken.

use super::config::StateFormat;
use super::custom::at;
use super::keys::{self, ASLEEP_UNTIL, LABELLED, ORIGINAL, ORIGINAL_PAUSE, ORIGINAL_SERVICE, WAKES_AT};
use super::setting::{boolean, count};
use super::state::{NOT_PAUSED, State};
use super::workload::{Field, GO_NODE_KEY, PAUSED, PAUSED_REPLICAS, PAUSED_SCALE_OUT, PYTHON_NODE_KEY, Workload};
use crate::object::{IntOrString, Kind, TextMap};
use serde::Deserialize;
use serde_json::{Value, json};
use std::fmt::Display;

/// A change to one workload.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// A JSON merge patch with only the keys that change.
    pub patch: Value,
    /// The old and the new value, such as `replicas 3 → 0`.
    pub summary: String,
    /// False if only the saved state changes.
    pub scales: bool,
}

impl Change {
    /// Makes `object` what the API server would store.
    pub fn apply_to(&self, object: &mut Value) {
        json_patch::merge(object, &self.patch);
    }
}

/// Why this workload cannot sleep at `target`, if it cannot. An autoscaler comes with what it `scales`.
pub(super) fn obstacle(workload: &Workload, scales: Option<&Workload>, target: &IntOrString) -> Option<String> {
    let would_raise = || match (scales.and_then(Workload::count), target) {
        (Some(count), IntOrString::Int(target)) => count < *target,
        _ => false,
    };
    // KEDA takes any value but a false one for true.
    let keda_holds = |key| workload.meta.annotations.get(key).is_some_and(|text| boolean(text) != Some(false));
    let why = match &workload.field {
        Field::Count { name, value: None, .. } | Field::Class { name, value: None, .. } => {
            return Some(format!("it has no spec.{name}"));
        }
        Field::Suspend { finished: true, .. } => "it has finished",
        Field::Budget(None) => "it has neither minAvailable nor maxUnavailable",
        Field::Budget(Some(("maxUnavailable", _))) if matches!(&*target.to_string(), "0" | "0%") => {
            "a maxUnavailable of 0 would block drains"
        }
        Field::Pause if keda_holds(PAUSED) || keda_holds(PAUSED_SCALE_OUT) => {
            "it is paused by hand, so KEDA would not scale its target up again"
        }
        Field::Pause if workload.annotation(PAUSED_REPLICAS).is_none() && would_raise() => {
            "its target has fewer replicas than the count, and a pause would raise them"
        }
        Field::Pause if workload.annotation(PAUSED_REPLICAS).is_some_and(|text| text.parse::<i32>().is_err()) => {
            "its own pause is not a number, and could not be restored"
        }
        Field::ServiceType { value, .. } if &**value != "LoadBalancer" && workload.original().is_none() => {
            "it is not a LoadBalancer"
        }
        Field::ServiceType { has_source_ranges: true, .. } => {
            "the API refuses to change the type of a Service with source ranges"
        }
        _ => return None,
    };
    Some(why.to_owned())
}

/// `None` if it is asleep already, and its saved state is whole. `wakes_at` is the text for [`WAKES_AT`].
pub(super) fn sleep(
    workload: &Workload,
    state: Option<&State>,
    target: &IntOrString,
    format: StateFormat,
    wakes_at: Option<String>,
) -> Option<Change> {
    let mut edit = Edit::of(workload);
    let python = format == StateFormat::Python;
    let running = if python { "1" } else { "false" };
    match (&workload.field, target) {
        (&Field::Count { name, value: Some(value), min, .. }, &IntOrString::Int(target)) if value > target.max(min) => {
            edit.spec(name, value, target.max(min));
            edit.save_count(if let Some(State::Count(saved)) = state { value.max(*saved) } else { value });
        }
        // A rollback may have replaced the annotations.
        (Field::Count { .. }, _) if workload.saved_in_label().is_some() => {
            if let Some(State::Count(saved)) = state {
                edit.save_count(*saved);
            }
        }
        (Field::Suspend { suspended: false, .. }, _) => {
            edit.spec("suspend", false, true);
            edit.annotate(ORIGINAL, running);
        }
        (Field::NodeSelector(keys), _) if keys.is_empty() => {
            edit.node_selector(if python { PYTHON_NODE_KEY } else { GO_NODE_KEY }, Some("true"));
            edit.annotate(ORIGINAL, running);
        }
        (Field::Budget(Some((name, value))), target) if value != target => {
            edit.spec(name, json!(value), json!(target));
            if state.is_none() {
                edit.annotate(ORIGINAL, value);
            }
        }
        (Field::Pause, &IntOrString::Int(target)) if pause(workload).is_none_or(|paused| paused > target) => {
            edit.pause(Some(target));
            match (state, pause(workload)) {
                (Some(_), _) => {}
                (None, None) => edit.annotate(ORIGINAL, NOT_PAUSED),
                (None, Some(paused)) => {
                    edit.annotate(ORIGINAL, paused);
                    if python {
                        edit.annotate(ORIGINAL_PAUSE, paused);
                    }
                }
            }
        }
        (Field::ServiceType { value, balancer, .. }, _) if &**value == "LoadBalancer" => {
            edit.spec("type", "LoadBalancer", "ClusterIP");
            edit.annotate(ORIGINAL, value);
            if !balancer.is_empty() {
                edit.annotate(ORIGINAL_SERVICE, json!(balancer));
            }
        }
        (&Field::Class { name, value: Some(ref value), asleep }, _) if &**value != asleep => {
            edit.spec(name, &**value, asleep);
            edit.annotate(ORIGINAL, value);
        }
        _ => {}
    }
    if state.is_some() || !edit.summary.is_empty() {
        edit.set_annotation(WAKES_AT, wakes_at);
    }
    edit.finish()
}

/// Notes when a workload that waits for its dependencies was due to wake.
pub(super) fn note_due(workload: &Workload, wakes_at: impl Display) -> Option<Change> {
    let mut edit = Edit::of(workload);
    edit.annotate(WAKES_AT, wakes_at);
    edit.finish()
}

/// `None` if there is nothing to restore.
pub(super) fn wake(workload: &Workload, state: Option<&State>) -> Option<Change> {
    waking(workload, state).finish()
}

fn waking<'a>(workload: &'a Workload, state: Option<&State>) -> Edit<'a> {
    let mut edit = Edit::of(workload);
    match (&workload.field, state) {
        // The key itself shows that a DaemonSet was put to sleep, with or without state.
        (Field::NodeSelector(keys), _) => keys.iter().for_each(|key| edit.node_selector(key, None)),
        // A rollback has brought back an old count, which another downscaler would act on.
        (_, None) if workload.kind.kind == Kind::DEPLOYMENT && workload.annotation(LABELLED).is_some() => {}
        (_, None) => return edit,
        (&Field::Count { name, value, max, .. }, Some(&State::Count(saved))) => {
            edit.spec(name, value, saved.min(max).max(value.unwrap_or(0)));
        }
        (&Field::Suspend { suspended, .. }, Some(State::Suspended(false))) => edit.spec("suspend", suspended, false),
        (Field::Budget(Some((name, value))), Some(State::Budget(saved))) => edit.spec(name, json!(value), json!(saved)),
        (Field::Pause, Some(&State::Paused(saved))) => edit.pause(saved),
        // A Service that someone has already changed back keeps their fields, some of which are immutable.
        (Field::ServiceType { value, .. }, Some(State::Service(saved, balancer))) if &**value != *saved => {
            edit.patch["spec"] = json!(balancer);
            edit.spec("type", &**value, *saved);
        }
        (Field::Class { name, value, .. }, Some(State::Class(saved))) => {
            edit.spec(name, value.as_deref(), saved.as_str());
        }
        _ => {}
    }
    for key in keys::STATE {
        edit.set_annotation(key, None);
    }
    edit.label(None);
    edit
}

impl Workload {
    /// The workload with the count, the suspension and the saved state that `change` gives it.
    #[must_use]
    pub fn changed_by(&self, change: &Change) -> Self {
        let (mut changed, spec) = (self.clone(), &change.patch["spec"]);
        match &mut changed.field {
            Field::Count { name, value, .. } => *value = at(spec, name).as_i64().or(*value),
            Field::Suspend { suspended, .. } => *suspended = spec["suspend"].as_bool().unwrap_or(*suspended),
            Field::Budget(Some((name, value))) => {
                *value = IntOrString::deserialize(&spec[*name]).unwrap_or(value.clone());
            }
            _ => {}
        }
        merge(&mut changed.meta.annotations, &change.patch["metadata"]["annotations"]);
        merge(&mut changed.meta.labels, &change.patch["metadata"]["labels"]);
        changed
    }

    /// The change that wakes it whatever its schedule and exclusions, and withdraws a request to sleep that a later
    /// downscaler would follow. The error says why its state is unusable.
    pub fn restore(&self) -> Result<Option<Change>, String> {
        let state = State::of(self).map_err(|problem| problem.message)?;
        let mut edit = waking(self, state.as_ref());
        // A ReplicaSet only has a copy of its Deployment's.
        if self.meta.controller.is_none() {
            edit.set_annotation(ASLEEP_UNTIL, None);
        }
        Ok(edit.finish())
    }
}

fn merge(map: &mut TextMap, patch: &Value) {
    let Some(edits) = patch.as_object() else { return };
    let kept = map.iter().filter(|(key, _)| !edits.contains_key(*key));
    let set = edits.iter().filter_map(|(key, text)| Some((key.as_str(), text.as_str()?)));
    *map = kept.chain(set).collect();
}

fn pause(workload: &Workload) -> Option<i64> {
    workload.annotation(PAUSED_REPLICAS).and_then(count)
}

/// Builds a patch that leaves out whatever is already so.
struct Edit<'a> {
    workload: &'a Workload,
    patch: Value,
    summary: Vec<String>,
}

impl<'a> Edit<'a> {
    fn of(workload: &'a Workload) -> Self {
        Self { workload, patch: Value::Null, summary: Vec::new() }
    }

    fn spec(&mut self, name: &str, old: impl Into<Value>, new: impl Into<Value>) {
        let (old, new) = (old.into(), new.into());
        if old != new {
            self.note(name, &old, &new);
            *name.split('.').fold(&mut self.patch["spec"], |patch, name| &mut patch[name]) = new;
        }
    }

    fn node_selector(&mut self, key: &str, value: Option<&str>) {
        self.summary.push(format!("nodeSelector {key} {}", if value.is_some() { "added" } else { "removed" }));
        self.patch["spec"]["template"]["spec"]["nodeSelector"][key] = value.into();
    }

    fn pause(&mut self, new: Option<i64>) {
        if pause(self.workload) != new {
            self.note("paused-replicas", &pause(self.workload).into(), &new.into());
        }
        self.set_annotation(PAUSED_REPLICAS, new.map(|count| count.to_string()));
    }

    fn save_count(&mut self, count: i64) {
        self.annotate(ORIGINAL, count);
        if self.workload.kind.kind == Kind::DEPLOYMENT {
            self.annotate(LABELLED, count);
            self.label(Some(count.to_string()));
        }
    }

    fn label(&mut self, text: Option<String>) {
        if self.workload.saved_in_label() != text.as_deref() {
            self.patch["metadata"]["labels"][ORIGINAL] = text.into();
        }
    }

    fn annotate(&mut self, key: &str, text: impl Display) {
        self.set_annotation(key, Some(text.to_string()));
    }

    fn set_annotation(&mut self, key: &str, text: Option<String>) {
        if self.workload.meta.annotations.get(key) != text.as_deref() {
            self.patch["metadata"]["annotations"][key] = text.into();
        }
    }

    fn note(&mut self, name: &str, old: &Value, new: &Value) {
        let [old, new] = [old, new].map(|value| match value {
            Value::Null => "unset".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        });
        self.summary.push(format!("{name} {old} → {new}"));
    }

    fn finish(self) -> Option<Change> {
        let scales = !self.summary.is_empty();
        let summary = if scales { self.summary.join(", ") } else { "its saved state".to_owned() };
        (!self.patch.is_null()).then_some(Change { patch: self.patch, summary, scales })
    }
}
