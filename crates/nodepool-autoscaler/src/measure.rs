//! Usage figures. The metrics API has no watch, so it is listed, once for all pools that ask at about the same time.

use crate::watch::Caches;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;
use trimtab_core::nodepool::{Objects, Sample, Samples};
use trimtab_runtime::{Api, Query};

/// The cluster as the rules want it: the caches, with recent usage. Clones share one list.
#[derive(Clone)]
pub struct Measure {
    api: Api,
    caches: Caches,
    reuse_for: Duration,
    latest: Arc<Mutex<Option<Listed>>>,
}

struct Listed {
    at: Instant,
    samples: Arc<Samples>,
    failed: bool,
}

impl Measure {
    pub fn new(api: Api, caches: Caches, check_interval: Duration) -> Self {
        Self { api, caches, reuse_for: (check_interval / 2).min(Duration::from_secs(15)), latest: Arc::default() }
    }

    pub async fn objects(&self) -> Objects {
        self.caches.objects(self.samples().await)
    }

    /// What cannot be listed is left out, and the rules read it as unknown.
    async fn samples(&self) -> Arc<Samples> {
        let mut latest = self.latest.lock().await;
        if let Some(listed) = latest.as_ref().filter(|listed| listed.at.elapsed() < self.reuse_for) {
            return listed.samples.clone();
        }
        let failed_before = latest.take().is_some_and(|listed| listed.failed);
        let (mut samples, mut failed) = (Samples::default(), false);
        for query in [Sample::NODE_KIND, Sample::POD_KIND].map(Query::all) {
            let listed =
                self.api.for_each(&query, |raw| raw.decode().into_iter().for_each(|sample| samples.insert(sample)));
            if let Err(error) = listed.await {
                if !failed_before {
                    tracing::warn!(%error, "cannot list {}; is metrics-server running?", query.kind);
                }
                failed = true;
                break;
            }
        }
        latest.insert(Listed { at: Instant::now(), samples: Arc::new(samples), failed }).samples.clone()
    }
}
