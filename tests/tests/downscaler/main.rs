//! The downscaler on a real cluster, under its shipped RBAC.

mod commands;
mod faults;
mod kinds;
mod schedule;
mod webhook;

use jiff::{SignedDuration, Timestamp};
use std::time::Duration;
use trimtab_e2e::{Install, Namespace, Test, Value, Workload, json};

const ORIGINAL: &str = "downscaler/original-replicas";
const DOWNTIME: &str = "downscaler/downtime";
/// How soon action follows a boundary.
const PROMPTLY: Duration = Duration::from_secs(2);

/// A downscaler that sees only this test's namespace, and gives new workloads no grace.
fn downscaler(t: &Test) -> Install {
    t.controller("downscaler").arg(format!("--namespace={}", t.name())).arg("--grace-period=0")
}

/// A Deployment that starts no pod, for tests about counts alone.
fn podless(name: &str, replicas: u32) -> Workload {
    Workload::deployment(name).replicas(replicas).edit(|deployment| deployment["spec"]["paused"] = json!(true))
}

fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() + 1).expect("now is in range")
        + SignedDuration::from_secs(seconds)
}

fn schedule_namespace(t: &Namespace, downtime: &str) {
    t.annotate(&format!("namespace/{}", t.name()), DOWNTIME, downtime);
}

/// The count, and the saved count.
fn counts(object: &Value) -> (i64, Option<&str>) {
    (object["spec"]["replicas"].as_i64().unwrap_or(-1), object["metadata"]["annotations"][ORIGINAL].as_str())
}

#[track_caller]
fn wait_counts(t: &Namespace, object: &str, replicas: i64, original: Option<&str>) -> Value {
    t.wait(object, |object| counts(object) == (replicas, original))
}
