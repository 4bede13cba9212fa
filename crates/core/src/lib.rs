//! The rules of the trimtab controllers, as pure functions.
//!
//! Nothing here does I/O or reads a clock: objects and the instant go in, and a decision with its reason comes out.
//! Each controller has a module of its own; the others hold the Kubernetes vocabulary that they share.
//!
//! Input types deserialize straight from Kubernetes JSON and keep only the fields that a rule reads, so they work
//! with any client, and a cache of them is small.

#![warn(missing_docs)]

pub mod canary;
pub mod downscaler;
pub mod nodepool;
pub mod pdb;
pub mod vpa;

pub mod condition;
pub mod disruption;
pub mod duration;
pub mod leader_worker_set;
pub mod object;
pub mod pod;
pub mod quantity;
pub mod selector;
pub mod zone;

/// The time library whose types appear in this crate's API.
pub use jiff;

/// Property tests draw the same inputs on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(0x7ab), failure_persistence: None, ..Config::default() }
}
