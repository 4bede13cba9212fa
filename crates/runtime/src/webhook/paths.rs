//! The paths at which a webhook answers.
//!
//! The API server sends no credential to a webhook unless the cluster's administrator sets that up. What tells it from
//! other callers is a random path, which only those know who may read the webhook configuration.

use crate::lock;
use anyhow::anyhow;
use sha2::{Digest as _, Sha256};
use std::sync::Mutex;

pub(super) enum Paths {
    /// For a webhook that does not read its configuration.
    Any,
    /// The digests of those that the configuration names. Comparing digests takes a time that gives no path away.
    Named(Mutex<Vec<[u8; 32]>>),
}

impl Paths {
    pub fn none() -> Self {
        Self::Named(Mutex::default())
    }

    pub fn replace(&self, paths: impl IntoIterator<Item = String>) {
        if let Self::Named(digests) = self {
            *lock(digests) = paths.into_iter().map(|path| Sha256::digest(path).into()).collect();
        }
    }

    pub fn contains(&self, path: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Named(digests) => lock(digests).contains(&Sha256::digest(path).into()),
        }
    }
}

/// The API server wants each segment of a path to be a DNS name.
pub(super) fn random() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    let source = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    source.fill(&mut bytes).map_err(|_| anyhow!("cannot get random bytes for the webhook's path"))?;
    Ok(format!("/{:032x}", u128::from_be_bytes(bytes)))
}
