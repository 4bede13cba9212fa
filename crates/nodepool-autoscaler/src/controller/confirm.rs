//! Reads Nodes and volumes from the API server before a VM, a disk or a Node is deleted, since a cache may lag, and
//! leaves out what it cannot decode.

use super::Context;
use super::pass::Pass;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;
use trimtab_core::node::Node;
use trimtab_core::nodepool::{Cluster, Inventory, NodePool, Objects};
use trimtab_core::object::{Kind, Meta};
use trimtab_core::storage::Volume;
use trimtab_runtime::cache::Interner;
use trimtab_runtime::{ApiError, Event, Query};

impl Pass<'_> {
    /// If the reading fails, nothing is deleted in this pass, and the other calls are still made.
    pub async fn confirm(&mut self, inventory: &mut Inventory, nodes: &[Arc<Node>]) -> Result<(), ApiError> {
        let due = self.ledger.to_confirm(inventory, nodes);
        if !due.iter().any(|machine| self.memory.account.may_call(machine, "terminate")) {
            return Ok(());
        }
        match self.context.read_nodes_and_volumes().await {
            Ok(objects) => {
                self.ledger.confirm(inventory, &Cluster::new(&objects, &self.context.settings, Timestamp::now()));
            }
            Err(error) => {
                let message = format!("Nothing is deleted until every Node and PersistentVolume can be read: {error}");
                let event = Event::warning(&NodePool::KIND, &self.stored.pool.metadata, "ReadFailed", message);
                self.context.events.publish(event.reason_once_per(Duration::from_mins(5)));
            }
        }
        self.store().await
    }
}

impl Context {
    /// Claims come from the cache: a claim that it lacks only makes its volume count as data.
    async fn read_nodes_and_volumes(&self) -> Result<Objects, ApiError> {
        let mut objects = Objects::default();
        objects.nodes = self.read_all(Kind::NODE, |node: &mut Node| &mut node.metadata).await?;
        objects.volumes = self.read_all(Volume::KIND, |volume: &mut Volume| &mut volume.metadata).await?;
        objects.claims = self.caches.claims.objects()?;
        Ok(objects)
    }

    async fn read_all<T: DeserializeOwned>(
        &self,
        kind: Kind,
        metadata: fn(&mut T) -> &mut Meta,
    ) -> Result<Vec<Arc<T>>, ApiError> {
        let (mut objects, mut shared) = (Vec::new(), Interner::default());
        let mut slim = |mut object| {
            let metadata = metadata(&mut object);
            metadata.annotations.retain(|key| key.starts_with("trimtab.dev/"));
            shared.share_meta(metadata);
            Arc::new(object)
        };
        self.api.for_each(&Query::all(kind), |raw| objects.push(raw.decode().map(&mut slim))).await?;
        Ok(objects.into_iter().collect::<Result<_, _>>()?)
    }
}
