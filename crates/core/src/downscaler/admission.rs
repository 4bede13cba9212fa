//! The mutating webhook: it puts an object to sleep as it is created or updated, so that it never starts a pod.

use super::cluster::Cluster;
use super::config::Config;
use super::keys;
use super::kind::{Mechanism, WorkloadKind};
use super::reason::Action;
use super::snapshot::Snapshot;
use super::workload::{BALANCER_FIELDS, Workload};
use crate::object::decode;
use jiff::Timestamp;
use serde_json::Value;

/// What to do with an object on its way into the API. It is never denied and never woken.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Admission {
    /// Store it as it is.
    Unchanged,
    /// Store this in its place.
    Asleep(Value),
    /// Store it as it is, and warn the client that no decision could be made.
    Unusable(String),
}

/// Decides on `object`, which replaces `old` if that is given. There is no grace period: its pods have not started.
pub fn admit(
    config: &Config,
    cluster: &dyn Cluster,
    kind: &'static WorkloadKind,
    object: &Value,
    old: Option<&Value>,
    now: Timestamp,
) -> Admission {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !(object.is_object() && is_map(&object["metadata"]) && is_map(&object["metadata"]["annotations"])) {
        return Admission::Unusable(format!("the {} has no usable metadata", kind.kind));
    }
    // A manifest from Git has no saved state, and replacing the object with it must not lose the count.
    let mut stored = object.clone();
    for key in keys::STATE {
        let saved = old.map(|old| &old["metadata"]["annotations"][key]).filter(|saved| saved.is_string());
        if let Some(saved) = saved.filter(|_| object["metadata"]["annotations"][key].is_null()) {
            stored["metadata"]["annotations"][key] = saved.clone();
        }
    }
    let workload = match decode("", &stored) {
        Ok(manifest) => Workload::new(kind, manifest),
        Err(error) => return Admission::Unusable(format!("the {} cannot be read: {error}", kind.kind)),
    };
    let decision = Snapshot::new(config, cluster, &workload).without_grace().decide(now);
    match decision.action {
        Action::Error if decision.included => return Admission::Unusable(decision.message),
        Action::Down if decision.included => {}
        _ => return Admission::Unchanged,
    }
    if let Some(change) = decision.change {
        change.apply_to(&mut stored);
        if kind.mechanism == Mechanism::ServiceType {
            drop_balancer_fields(&mut stored["spec"]);
        }
    }
    if stored == *object { Admission::Unchanged } else { Admission::Asleep(stored) }
}

/// The API server drops these only from a stored load balancer. In a new or sleeping Service it would refuse them.
fn drop_balancer_fields(spec: &mut Value) {
    let Some(spec) = spec.as_object_mut() else { return };
    spec.retain(|name, _| !BALANCER_FIELDS.contains(&name.as_str()) && name != "healthCheckNodePort");
    let ports = spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
    for port in ports.filter_map(Value::as_object_mut) {
        port.remove("nodePort");
    }
}
