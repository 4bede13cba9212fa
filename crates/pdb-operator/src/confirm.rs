//! Asks the API server whether the caches are right about what the deletion of a PDB rests on.
//!
//! Each kind has a watch of its own, so one cache can lag behind another: a workload's new label can arrive before the
//! policy that selects it. A cache that turns out to lag wakes the namespace again when it has caught up.

use crate::watch::{Cluster, View};
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use trimtab_core::object::{Kind, Meta};
use trimtab_core::pdb::{Decision, Pdb, Policy, Workload};
use trimtab_runtime::{Api, ApiError, Query};

/// Whether `view` has every policy that reaches `namespace`, as it is now.
pub async fn policies(api: &Api, cluster: &Cluster, view: &View, namespace: &str) -> Result<bool, ApiError> {
    let mut current = Vec::new();
    // One that cannot be decoded is in no view, and is guarded against where the plan is made.
    api.for_each(&cluster.policy_query, |raw| current.extend(raw.decode::<Policy>().ok())).await?;
    current.retain(|policy| policy.reaches(namespace, &cluster.settings));
    let terms =
        |policy: &Policy| (policy.metadata.uid.clone(), policy.metadata.generation, policy.metadata.is_terminating());
    Ok(current.iter().map(terms).collect::<BTreeSet<_>>() == view.policies().map(terms).collect())
}

/// Whether the decision's workload, and any PDB that it yields to, are still as the decision saw them.
pub async fn decision(api: &Api, view: &View, decision: &Decision<'_>) -> Result<bool, ApiError> {
    let metadata = &decision.workload.metadata;
    let mut workload = read::<Workload>(api, decision.kind.kind(), metadata).await?;
    workload.iter_mut().for_each(Workload::slim);
    if workload.as_ref() != Some(decision.workload) {
        return Ok(false);
    }
    let other = view.pdbs.iter().find(|pdb| Some(&*pdb.metadata.name) == decision.conflicts_with.as_deref());
    let Some(Pdb { metadata: seen, .. }) = other.map(|pdb| &**pdb) else { return Ok(true) };
    let current = read::<Pdb>(api, Kind::POD_DISRUPTION_BUDGET, seen).await?;
    Ok(current.is_some_and(|pdb| (&pdb.metadata.uid, pdb.metadata.generation) == (&seen.uid, seen.generation)))
}

/// A list of one needs no right beyond those of the watch.
async fn read<T: Clone + DeserializeOwned>(api: &Api, kind: Kind, object: &Meta) -> Result<Option<T>, ApiError> {
    let query = Query::all(kind).within(&*object.namespace).named(&object.name);
    Ok(api.list::<T>(&query).await?.pop().map(|found| T::clone(&found)))
}
