//! Reads Kubernetes manifests from YAML and JSON files, folders and standard input.
//!
//! [`read`] yields one [`Manifest`] at a time, so memory use follows the largest object and not the size of the input.

mod deferred;
mod documents;
mod files;
mod limits;
mod lists;
mod manifest;
mod templates;
mod text;
mod value;

pub use deferred::Deferred;
pub use files::read;
pub use manifest::Manifest;
