//! The node pool autoscaler: when a pool gains or loses a node, and which.

mod api;
pub mod keys;
mod objects;

pub use api::*;
pub use objects::{Budget, Claim, Needs, Node, Pod, ResourceList, Sample, StorageClass, Taint, TaintEffect, Volume};
