//! Where the VPA, its owners and its pods are read: in the caches, or anew from the API server.

use crate::watch::Caches;
use anyhow::Context;
use futures::future::{try_join_all, try_join3};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::Arc;
use trimtab_core::object::{Key, Kind};
use trimtab_core::pod::Pod;
use trimtab_core::vpa::Vpa;
use trimtab_core::workload::Workload;
use trimtab_runtime::{Api, Cache, Query, Versioned};

/// The readings for one decision on one VPA. Each is made once.
pub struct Source<'a> {
    api: &'a Api,
    caches: &'a Caches,
    is_anew: bool,
    pub key: &'a Key,
    pub vpa: Option<Arc<Vpa>>,
    workloads: BTreeMap<(Kind, Key), Option<Arc<Workload>>>,
    /// By label query.
    pods: BTreeMap<String, Vec<Versioned<Pod>>>,
}

impl<'a> Source<'a> {
    pub fn cached(api: &'a Api, caches: &'a Caches, key: &'a Key) -> Self {
        let vpa = caches.vpas.get(key).map(|vpa| vpa.object);
        Self { api, caches, is_anew: false, key, vpa, workloads: BTreeMap::new(), pods: BTreeMap::new() }
    }

    /// Consistent reads, which show every earlier eviction. Only these are acted on.
    ///
    /// What this source was asked for is read side by side, since the next decision will most likely need just that.
    pub async fn anew(self) -> anyhow::Result<Self> {
        let (api, key) = (self.api, self.key);
        let workloads = self.workloads.into_keys().map(async |id| {
            let workload = get(api, &id.0, &id.1).await?;
            anyhow::Ok((id, workload))
        });
        let pods = self.pods.into_keys().map(async |labels| {
            let pods = list_pods(api, &key.namespace, &labels).await?;
            anyhow::Ok((labels, pods))
        });
        let (vpa, workloads, pods) =
            try_join3(get(api, &Kind::VERTICAL_POD_AUTOSCALER, key), try_join_all(workloads), try_join_all(pods))
                .await?;
        let (workloads, pods) = (workloads.into_iter().collect(), pods.into_iter().collect());
        Ok(Self { api, caches: self.caches, is_anew: true, key, vpa, workloads, pods })
    }

    pub fn is_anew(&self) -> bool {
        self.is_anew
    }

    /// A workload in the VPA's namespace; `cache` is that of its kind.
    pub async fn workload(
        &mut self,
        (kind, cache): (&Kind, &Cache<Workload>),
        name: &str,
    ) -> anyhow::Result<Option<Arc<Workload>>> {
        let id = (kind.clone(), Key::new(self.key.namespace.clone(), name));
        let workload = match self.workloads.get(&id) {
            Some(read) => return Ok(read.clone()),
            None if self.is_anew => get(self.api, kind, &id.1).await?,
            None => cache.get(&id.1).map(|cached| cached.object),
        };
        Ok(self.workloads.entry(id).or_insert(workload).clone())
    }

    /// The pods in the VPA's namespace that `labels` selects, which `is_selected` tells too.
    pub async fn pods(
        &mut self,
        labels: String,
        is_selected: impl Fn(&Pod) -> bool,
    ) -> anyhow::Result<Vec<Versioned<Pod>>> {
        let pods = match self.pods.get(&labels) {
            Some(read) => return Ok(read.clone()),
            None if self.is_anew => list_pods(self.api, &self.key.namespace, &labels).await?,
            None => self.caches.pods.unpack(&self.key.namespace, is_selected),
        };
        Ok(self.pods.entry(labels).or_insert(pods).clone())
    }
}

async fn get<T: DeserializeOwned>(api: &Api, kind: &Kind, key: &Key) -> anyhow::Result<Option<Arc<T>>> {
    let found = api.get(kind, key).await.with_context(|| format!("cannot read {kind} {key}"))?;
    Ok(found.map(|found| found.object))
}

async fn list_pods(api: &Api, namespace: &str, labels: &str) -> anyhow::Result<Vec<Versioned<Pod>>> {
    let query = Query::all(Kind::POD).within(namespace).labelled(labels);
    api.list(&query).await.with_context(|| format!("cannot list {query}"))
}
