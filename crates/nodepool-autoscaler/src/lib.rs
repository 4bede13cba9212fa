//! Adds and removes nodes by measured usage.

pub mod provider;
