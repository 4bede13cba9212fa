//! Reads the pods and workloads of one namespace, from the caches or from the API server.

use crate::watch::Caches;
use anyhow::Context;
use futures::future::{try_join, try_join_all};
use std::collections::BTreeMap;
use std::sync::Arc;
use trimtab_core::object::{Key, Kind, Text};
use trimtab_core::pod::Pod;
use trimtab_core::workload::Workload;
use trimtab_runtime::{Api, Cache, Query, Versioned};

/// Reads pods and workloads for one decision, and remembers each answer.
pub struct Source<'a> {
    pub namespace: &'a Text,
    caches: &'a Caches,
    /// Set if reads go to the API server.
    api: Option<&'a Api>,
    /// By kind and name.
    workloads: BTreeMap<(&'a Kind, Text), ReadWorkload<'a>>,
    /// By label selector.
    pods: BTreeMap<String, Vec<Versioned<Pod>>>,
}

/// The cache of a workload's kind, and the workload if it exists.
type ReadWorkload<'a> = (&'a Cache<Workload>, Option<Arc<Workload>>);

impl<'a> Source<'a> {
    pub fn cached(caches: &'a Caches, namespace: &'a Text) -> Self {
        Self { namespace, caches, api: None, workloads: BTreeMap::new(), pods: BTreeMap::new() }
    }

    /// Switches to consistent reads, which show every earlier eviction. The updater acts only on these.
    ///
    /// The reads made so far are repeated concurrently, since the next decision will most likely need just those.
    pub async fn uncached(mut self, api: &'a Api) -> anyhow::Result<Self> {
        self.api = Some(api);
        let workloads = self
            .workloads
            .iter()
            .map(async |(id, (cache, _))| anyhow::Ok((id.clone(), (*cache, self.read_workload(cache, &id.1).await?))));
        let pods =
            self.pods.keys().map(async |labels| anyhow::Ok((labels.clone(), self.list_pods(api, labels).await?)));
        let (workloads, pods) = try_join(try_join_all(workloads), try_join_all(pods)).await?;
        Ok(Self { workloads: workloads.into_iter().collect(), pods: pods.into_iter().collect(), ..self })
    }

    pub fn is_uncached(&self) -> bool {
        self.api.is_some()
    }

    /// A workload of the kind that `cache` holds.
    pub async fn workload(&mut self, cache: &'a Cache<Workload>, name: &Text) -> anyhow::Result<Option<Arc<Workload>>> {
        let id = (&cache.query().kind, name.clone());
        if !self.workloads.contains_key(&id) {
            self.workloads.insert(id.clone(), (cache, self.read_workload(cache, name).await?));
        }
        Ok(self.workloads[&id].1.clone())
    }

    /// The pods that match `labels`. The cache is filtered with `is_selected`, which must match the same pods.
    pub async fn pods(
        &mut self,
        labels: String,
        is_selected: impl Fn(&Pod) -> bool,
    ) -> anyhow::Result<Vec<Versioned<Pod>>> {
        let pods = match (self.pods.get(&labels), self.api) {
            (Some(read), _) => return Ok(read.clone()),
            (None, Some(api)) => self.list_pods(api, &labels).await?,
            (None, None) => self.caches.pods.unpack(self.namespace, is_selected),
        };
        Ok(self.pods.entry(labels).or_insert(pods).clone())
    }

    async fn read_workload(&self, cache: &Cache<Workload>, name: &Text) -> anyhow::Result<Option<Arc<Workload>>> {
        let (kind, key) = (&cache.query().kind, Key::new(self.namespace.clone(), name.clone()));
        let found = match self.api {
            Some(api) => cache.get_uncached(api, &key).await.with_context(|| format!("cannot read {kind} {key}"))?,
            None => cache.peek(&key),
        };
        Ok(found.map(|found| found.object))
    }

    async fn list_pods(&self, api: &Api, labels: &str) -> anyhow::Result<Vec<Versioned<Pod>>> {
        let query = Query::all(Kind::POD).within(&**self.namespace).labelled(labels);
        self.caches.pods.unpack_uncached(api, &query).await.with_context(|| format!("cannot list {query}"))
    }
}
