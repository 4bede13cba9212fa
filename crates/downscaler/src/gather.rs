//! Gives a decision the objects around its workload, from the caches or from the API server.

use crate::watch::Caches;
use anyhow::Context;
use std::sync::Arc;
use trimtab_core::downscaler::{Cluster, Inventory, Target, Workload};
use trimtab_core::object::{Key, TextMap};
use trimtab_runtime::{Api, lock};

impl Cluster for Caches {
    fn namespace(&self, name: &str) -> TextMap {
        self.namespaces.peek(&Key::cluster_wide(name)).as_deref().cloned().unwrap_or_default()
    }

    fn workload(&self, id: &Target) -> Option<Arc<Workload>> {
        Some(self.workloads.get(id.kind)?.peek(&id.key)?.object)
    }

    fn may_hide(&self, id: &Target) -> bool {
        self.workloads.get(id.kind).is_some_and(|cache| !matches!(cache.get(&id.key), Ok(None)))
    }

    fn autoscalers(&self, target: &Target) -> Vec<Arc<Workload>> {
        lock(&self.autoscalers).get(target).into_iter().flatten().filter_map(|id| self.workload(id)).collect()
    }
}

/// The workload's Namespace and its related workload, as the API server has them now.
pub async fn uncached(api: &Api, caches: &Caches, workload: &Workload) -> anyhow::Result<Inventory> {
    let name = &workload.meta.namespace;
    let namespace = caches.namespaces.find_uncached(api, &Key::cluster_wide(name.clone())).await?;
    let namespace = namespace.with_context(|| format!("there is no Namespace {name}"))?;
    let mut related = None;
    if let Some(id) = workload.related()
        && let Some(cache) = caches.workloads.get(id.kind)
    {
        related = match cache.find_uncached(api, &id.key).await {
            // Its kind is not installed.
            Err(error) if error.is_not_found() => None,
            found => found?,
        };
    }
    Ok(Inventory::new([(name.clone(), TextMap::clone(&namespace))], related.as_deref().cloned()))
}
