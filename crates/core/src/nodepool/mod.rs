//! The node pool autoscaler: when a pool gains or loses a node, and which.
//!
//! [`Cluster::check`] decides. A [`Ledger`] turns decisions, and what the provider lists, into the pool's next status,
//! and says which call each machine is waiting for. [`threshold`] and [`Averages`] are the arithmetic on its own.

mod annotations;
mod api;
pub mod keys;
mod lifecycle;
mod rules;
mod sample;
#[cfg(test)]
mod tests;

pub use annotations::slim_pod;
pub use api::*;
pub use lifecycle::{Call, Drain, Inventory, Ledger, NodeChore, Notice, Vm, VmState, launch_token};
pub use rules::{
    Action, Autoresize, Averages, Blocker, Check, ClaimDecision, Cluster, Decision, DiskDecision, InvalidAnnotation,
    InvalidSchedule, Method, Objects, Reading, Reason, Samples, Settings, Stuck, threshold,
};
pub use sample::Sample;

use crate::duration::after;
use crate::node::{Node, ResourceList, Taint};
use crate::pod::Pod;
use crate::storage::{Claim, StorageClass, Volume};
use jiff::{SignedDuration, Timestamp};

/// An instant that is not recorded counts as now, so nothing times out on missing data.
fn elapsed(since: Option<Timestamp>, now: Timestamp) -> SignedDuration {
    since.map_or(SignedDuration::ZERO, |since| now.duration_since(since).max(SignedDuration::ZERO))
}

/// A count, as the API stores it.
fn count<T>(items: impl IntoIterator<Item = T>) -> i32 {
    i32::try_from(items.into_iter().count()).unwrap_or(i32::MAX)
}
