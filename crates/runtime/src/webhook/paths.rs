//! The paths at which a webhook answers.
//!
//! By default the API server sends no credential to a webhook. A random path identifies it instead, because only those
//! who may read the webhook configuration know that path.

use crate::lock;
use anyhow::anyhow;
use sha2::{Digest as _, Sha256};
use std::sync::Mutex;

pub(super) enum Paths {
    /// Every path is served. This is for a webhook that does not read its configuration.
    Any,
    /// The SHA-256 digests of the configured paths. Comparing digests does not leak a path through timing.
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

/// Returns a random path in hex, because the API server requires each segment to be a DNS name.
pub(super) fn random() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    let source = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    source.fill(&mut bytes).map_err(|_| anyhow!("cannot get random bytes for the webhook's path"))?;
    Ok(format!("/{:032x}", u128::from_be_bytes(bytes)))
}
