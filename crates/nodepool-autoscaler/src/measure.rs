//! Usage figures. The metrics API has no watch, so it is listed, once for all pools that ask at about the same time.

use crate::watch::Caches;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::Instant;
use trimtab_core::nodepool::{Sample, Samples, Settings};
use trimtab_core::object::Key;
use trimtab_runtime::{Api, ApiError, Query, lock};

/// The latest list of usage. Clones share it.
#[derive(Clone)]
pub struct Measure {
    api: Api,
    caches: Caches,
    /// A list that is older is renewed.
    reuse_for: Duration,
    /// A check goes on with a list that is younger, and does not wait for the new one.
    check_with_for: Duration,
    latest: Arc<Mutex<Option<Listed>>>,
    /// Held while listing. It says whether the last list failed.
    listing: Arc<tokio::sync::Mutex<bool>>,
}

struct Listed {
    at: Instant,
    samples: Arc<Samples>,
}

impl Measure {
    pub fn new(api: Api, caches: Caches, check_interval: Duration, settings: &Settings) -> Self {
        let reuse_for = (check_interval / 2).min(Duration::from_secs(15));
        // No longer than the interval, so a check that is due gets new figures; and too short to make a sample stale.
        let check_with_for = (reuse_for * 2).min(settings.metrics_max_age.unsigned_abs() / 4);
        Self { api, caches, reuse_for, check_with_for, latest: Arc::default(), listing: Arc::default() }
    }

    /// As [`Self::recent`], but a check that a change has prompted seldom waits: a large cluster's list takes seconds.
    pub async fn for_check(&self) -> Arc<Samples> {
        let Some(samples) = self.younger_than(self.check_with_for) else { return self.recent().await };
        if self.younger_than(self.reuse_for).is_none() && self.listing.try_lock().is_ok() {
            let measure = self.clone();
            tokio::spawn(async move { measure.recent().await });
        }
        samples
    }

    /// What cannot be listed is left out, and the rules read it as unknown.
    pub async fn recent(&self) -> Arc<Samples> {
        let mut has_failed = self.listing.lock().await;
        if let Some(samples) = self.younger_than(self.reuse_for) {
            return samples;
        }
        lock(&self.latest).take_if(|listed| listed.at.elapsed() >= self.check_with_for);
        let mut samples = Samples::default();
        let cached_key = |key: &Key| self.caches.pods.peek(key).map(|pod| pod.metadata.key());
        let listed = list(&self.api, &mut samples, cached_key).await;
        if let Some(error) = listed.as_ref().err().filter(|_| !*has_failed) {
            tracing::warn!(%error, "cannot list usage from metrics.k8s.io; is metrics-server running?");
        }
        *has_failed = listed.is_err();
        lock(&self.latest).insert(Listed { at: Instant::now(), samples: Arc::new(samples) }).samples.clone()
    }

    fn younger_than(&self, age: Duration) -> Option<Arc<Samples>> {
        lock(&self.latest).as_ref().filter(|listed| listed.at.elapsed() < age).map(|listed| listed.samples.clone())
    }
}

/// Adds the usage of all nodes and pods. `held` gives a copy of a key that is in memory anyway.
pub async fn list(api: &Api, samples: &mut Samples, held: impl Fn(&Key) -> Option<Key>) -> Result<(), ApiError> {
    for query in [Sample::NODE_KIND, Sample::POD_KIND].map(Query::all) {
        api.for_each(&query, |raw| {
            if let Ok(mut sample) = raw.decode::<Sample>() {
                sample.key = held(&sample.key).unwrap_or(sample.key);
                samples.insert(sample);
            }
        })
        .await?;
    }
    Ok(())
}
