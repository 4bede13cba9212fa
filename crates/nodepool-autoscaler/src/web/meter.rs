//! A pool's averages as they are now, by the autoscaler's own function.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use trimtab_core::{
    nodepool::{Averages, Cluster, NodePool, Objects, Samples, Settings},
    object::Kind,
};
use trimtab_runtime::{Api, ApiError, Query};

use crate::{
    gather,
    measure::{self, Measure},
    watch::Caches,
};

/// A metrics API that hangs must not take the rest of a reply with it.
const PATIENCE: Duration = Duration::from_secs(10);

pub enum Meter {
    /// The controller's own view.
    Watching { measure: Box<Measure>, caches: Caches, settings: Settings },
    /// What the user may list.
    Listing { api: Api, settings: Settings },
}

impl Meter {
    /// `None` if the user has no way to measure, so that the stored averages are the best there are.
    pub async fn averages(&self, pool: &NodePool) -> Option<Averages> {
        let (objects, settings) = match self {
            Self::Watching { measure, caches, settings } => {
                let samples = tokio::time::timeout(PATIENCE, measure.recent()).await.ok();
                (samples.and_then(|samples| gather::for_pools(caches, samples).ok()).unwrap_or_default(), settings)
            }
            Self::Listing { api, settings } => (list_usage(api).await.ok()?, settings),
        };
        Some(Cluster::new(&objects, settings, Timestamp::now()).averages(pool))
    }
}

async fn list_usage(api: &Api) -> Result<Objects, ApiError> {
    let (mut objects, mut samples) = (Objects::default(), Samples::default());
    measure::list(api, &mut samples, |_| None).await?;
    objects.samples = Arc::new(samples);
    objects.nodes = list(api, Query::all(Kind::NODE)).await?;
    objects.pods = list(api, Query::all(Kind::POD).with_fields("status.phase=Running")).await?;
    Ok(objects)
}

async fn list<T: DeserializeOwned>(api: &Api, query: Query) -> Result<Vec<Arc<T>>, ApiError> {
    Ok(api.list(&query).await?.into_iter().map(|listed| listed.object).collect())
}
