//! Reading, writing and awaiting the objects of one namespace. Cluster-scoped objects are reached the same way.

use std::fmt::Write as _;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{Api, ApiError, encode},
    cluster::{Cluster, OrFail, output},
    manifest::{Manifest, items, text},
    wait::eventually,
};

/// A view of a namespace. Objects are named `resource/name` or `resource/name/subresource`.
#[derive(Debug, Clone)]
pub struct Namespace {
    name: String,
}

/// An Event, as `kubectl describe` shows it.
#[derive(Debug, Clone, Serialize)]
pub struct Event {
    /// `Normal` or `Warning`.
    pub type_: String,
    pub reason: String,
    pub message: String,
    /// How often it occurred.
    pub count: u64,
    /// The controller that reported it.
    pub source: String,
}

impl Namespace {
    /// A view of a namespace that someone else made, such as `kube-system`.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Applies on the server side, and returns the last object as stored.
    #[track_caller]
    pub fn apply(&self, manifest: impl Manifest) -> Value {
        self.try_apply(manifest).or_fail()
    }

    pub fn try_apply(&self, manifest: impl Manifest) -> Result<Value, ApiError> {
        manifest.objects().iter().try_fold(Value::Null, |_, object| api().apply(&self.name, object))
    }

    /// Creates, and returns the last object as stored.
    #[track_caller]
    pub fn create(&self, manifest: impl Manifest) -> Value {
        self.try_create(manifest).or_fail()
    }

    pub fn try_create(&self, manifest: impl Manifest) -> Result<Value, ApiError> {
        let create = |_, object| api().post(&api().collection_of(&self.name, object)?, object);
        manifest.objects().iter().try_fold(Value::Null, create)
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        api().get(&self.path(object)).or_fail()
    }

    /// The object, if it exists.
    #[track_caller]
    pub fn find(&self, object: &str) -> Option<Value> {
        match api().get(&self.path(object)) {
            Err(error) if error.code == 404 => None,
            found => Some(found.or_fail()),
        }
    }

    /// The objects that match a label selector, by name. An empty selector matches all.
    #[track_caller]
    pub fn list(&self, resource: &str, selector: &str) -> Vec<Value> {
        items(&self.get(&format!("{resource}?labelSelector={}", encode(selector)))["items"]).to_vec()
    }

    /// The pods that match a label selector and are not terminating.
    #[track_caller]
    pub fn pods(&self, selector: &str) -> Vec<Value> {
        let mut pods = self.list("pods", selector);
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        pods
    }

    /// Sends a merge patch, or a JSON Patch if `patch` is a list.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) -> Value {
        self.try_patch(object, patch).or_fail()
    }

    #[expect(clippy::needless_pass_by_value, reason = "callers pass `json!` literals")]
    pub fn try_patch(&self, object: &str, patch: Value) -> Result<Value, ApiError> {
        api().patch(&self.path(object), if patch.is_array() { "json" } else { "merge" }, &patch)
    }

    /// Sends a strategic merge patch, which merges the containers of a built-in kind by name.
    #[track_caller]
    #[expect(clippy::needless_pass_by_value, reason = "callers pass `json!` literals")]
    pub fn patch_strategic(&self, object: &str, patch: Value) -> Value {
        api().patch(&self.path(object), "strategic-merge", &patch).or_fail()
    }

    /// Sets an annotation; `Value::Null` removes it.
    #[track_caller]
    pub fn annotate(&self, object: &str, key: &str, value: impl Into<Value>) -> Value {
        self.patch(object, json!({"metadata": {"annotations": {key: value.into()}}}))
    }

    /// Asks for deletion, if the object exists, and does not wait.
    #[track_caller]
    pub fn delete(&self, object: &str) {
        api().delete(&self.path(object)).or_fail();
    }

    /// Sends one eviction, with no retry. A budget's refusal has the code 429.
    pub fn try_evict(&self, pod: &str) -> Result<(), ApiError> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        api().post(&self.path(&format!("pod/{pod}/eviction")), &eviction).map(drop)
    }

    /// An eviction that is a dry run only by its `deleteOptions`, as `kubectl drain --dry-run=server` sends it.
    pub fn dry_run_eviction(&self, pod: &str) -> Result<(), String> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod},
            "deleteOptions": {"dryRun": ["All"]},
        });
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        std::fs::write(&file, eviction.to_string()).expect("it can be written");
        let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", self.name());
        self.try_kubectl(&["create", "--raw", &path, "--filename", &file.path().to_string_lossy()]).map(drop)
    }

    /// Runs kubectl in this namespace. It costs a hundred times a direct request: do not poll with it.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.try_kubectl(args).or_fail()
    }

    /// Standard output, or all that kubectl printed if it failed.
    pub fn try_kubectl(&self, args: &[&str]) -> Result<String, String> {
        output(Cluster::get().kubectl().args(["--namespace", &self.name]).args(args))
    }

    /// The Events of an object, oldest first.
    #[track_caller]
    pub fn events(&self, object: &str) -> Vec<Event> {
        let (resource, name) = object.split_once('/').expect("an object is named resource/name");
        let resource = api().resource(resource).or_fail();
        let selector = encode(&format!("involvedObject.kind={},involvedObject.name={name}", resource.kind));
        let scope = if resource.namespaced { format!("/namespaces/{}", self.name) } else { String::new() };
        let list = api().get(&format!("/api/v1{scope}/events?fieldSelector={selector}")).or_fail();
        let mut events: Vec<_> = items(&list["items"]).iter().collect();
        events.sort_by_key(|event| text(&event["metadata"]["creationTimestamp"]));
        events.into_iter().map(Event::from).collect()
    }

    /// Waits until the object exists and `check` holds for it.
    #[track_caller]
    pub fn wait(&self, object: &str, mut check: impl FnMut(&Value) -> bool) -> Value {
        let what = format!("{object} in {} passes the check", self.name);
        eventually(&what, || self.find(object), |found| found.as_ref().is_some_and(&mut check)).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_gone(&self, object: &str) {
        eventually(&format!("{object} in {} is gone", self.name), || self.find(object), Option::is_none);
    }

    /// Waits until [`pods`](Self::pods) gives exactly `count`, all Ready.
    #[track_caller]
    pub fn wait_ready(&self, selector: &str, count: usize) -> Vec<Value> {
        let what = format!("{count} pods with {selector} in {} are Ready", self.name);
        eventually(&what, || self.pods(selector), |pods| pods.len() == count && pods.iter().all(is_ready))
    }

    /// Waits until the object has an Event with this reason, and returns the latest.
    #[track_caller]
    pub fn wait_event(&self, object: &str, reason: &str) -> Event {
        let wanted = |event: &Event| event.reason == reason;
        let what = format!("{object} in {} has the Event {reason}", self.name);
        let events = eventually(&what, || self.events(object), |events| events.iter().any(wanted));
        events.into_iter().rfind(wanted).expect("the check found one")
    }

    /// Pods and Events, for a failure's report. Never panics.
    pub(crate) fn describe(&self) -> String {
        let mut report = format!("---- namespace {} ----\n", self.name);
        for args in [&["get", "pods", "--output=wide"], &["get", "events", "--sort-by=.metadata.creationTimestamp"]] {
            let _ = write!(report, "{}", self.try_kubectl(args).unwrap_or_else(|error| error));
        }
        report
    }

    #[track_caller]
    fn path(&self, object: &str) -> String {
        let (resource, rest) = object.split_at(object.find(['/', '?']).unwrap_or(object.len()));
        api().resource(resource).or_fail().collection(&self.name) + rest
    }
}

impl From<&Value> for Event {
    fn from(event: &Value) -> Self {
        let component = event["source"]["component"].as_str();
        Self {
            type_: text(&event["type"]).into(),
            reason: text(&event["reason"]).into(),
            message: text(&event["message"]).into(),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
            source: component.unwrap_or(text(&event["reportingComponent"])).into(),
        }
    }
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

/// Whether the object's `Ready` condition is true.
pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

fn api() -> &'static Api {
    &Cluster::get().api
}
