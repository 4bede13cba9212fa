//! Today's controllers and CRDs take over what earlier releases stored, with nothing lost.
//!
//! The objects in `tests/fixtures/upgrade` were written by those releases' own programs, and are never edited.

mod canary;
mod downscaler;
mod pdb;
mod pool;
mod recording;
mod vpa;
