//! Proving new CPU and memory values on a workload's live pods.
//!
//! [`decide`] is the whole state machine: one pass over a canary, its status and the objects around it. It returns
//! the writes to make, in an order that is safe to cut short anywhere. [`admit`] is the webhook's rule.
//!
//! | A pass | Reads on in |
//! |---|---|
//! | Outside a run | `idle`, which asks `result` what stands, `candidate` what to try and `gates` whether it may |
//! | In a run | `running`, which asks `harm` for a reason to stop, then `progress` and `analysis` for the next move |
//! | Undoing a run | `rollback` |

pub mod keys;

mod admission;
mod analysis;
mod api;
mod candidate;
mod confirm;
mod converge;
mod decide;
mod decision;
mod feedback;
mod gates;
mod harm;
mod idle;
mod pass;
mod pods;
mod progress;
mod query;
mod reason;
mod resources;
mod restarts;
mod result;
mod rivals;
mod rollback;
mod run;
mod running;
mod settings;
mod snapshot;
mod split;
#[cfg(test)]
mod tests;
mod workload;

pub use admission::{Admission, admit};
#[cfg(feature = "crd")]
pub use api::crd;
pub use api::{Canary, Phase, PodState, Status};
pub use candidate::{bumped_limit, meets_threshold};
pub use confirm::same_pod;
pub use decide::decide;
pub use decision::{Action, Decision, Details, Notice, Outcome, Purpose, Resize, Write};
pub use feedback::Feedback;
pub use progress::step_pods;
pub use query::{Query, Sample, check_prometheus_url};
pub use reason::Reason;
pub use resources::ResourceMap;
pub use settings::Settings;
pub use snapshot::Snapshot;
pub use workload::{Workload, WorkloadKind, WorkloadRef};
