//! The test cluster and the harness do what the other suites rely on.

mod control_plane;
mod controllers;
mod nodes;
