//! Sorts the objects of files or of a cluster into one snapshot for each namespace.

use crate::cli::Cli;
use crate::custom::CustomKinds;
use jiff::SignedDuration;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use trimtab_core::object::{Key, Kind, Meta, Owner, TextMap, group_of};
use trimtab_core::pod::Pod;
use trimtab_core::vpa::{Admission, Budget, LimitRange, Snapshot, Target, Vpa, WELL_KNOWN, Workload, Workloads};
use trimtab_runtime::explain::{ExplainFlags, Object, read_cluster};
use trimtab_runtime::{Api, Query};

/// Of objects that are given twice, the last counts.
#[derive(Default)]
pub struct Input {
    namespaces: BTreeMap<String, Contents>,
    lease_key: Option<Key>,
    admission: Admission,
    definitions: Vec<Object>,
    /// Objects that a definition, which may come later, could give a Scale.
    custom: Vec<Object>,
}

#[derive(Default)]
struct Contents {
    vpas: BTreeMap<String, Arc<Vpa>>,
    pods: BTreeMap<String, Arc<Pod>>,
    limit_ranges: BTreeMap<String, Arc<LimitRange>>,
    budgets: BTreeMap<String, Arc<Budget>>,
    workloads: Workloads,
    /// The owners of well-known workloads.
    owners: Vec<Arc<Owner>>,
}

impl Input {
    /// The snapshots, in the order of their namespaces.
    pub async fn read(cli: &Cli, flags: &ExplainFlags) -> anyhow::Result<Vec<Snapshot>> {
        let mut input = Self { lease_key: cli.admission_lease(), ..Self::default() };
        if flags.is_live() {
            input.read_cluster(&Api::connect(&cli.common, "trimtab-explain").await?, flags).await?;
        } else {
            flags.read(&cli.common, &[], |object| input.add(object)).await?;
            input.apply_definitions()?;
        }
        Ok(input.namespaces.into_values().map(|contents| contents.into_snapshot(&input.admission)).collect())
    }

    fn add(&mut self, object: Object) -> anyhow::Result<()> {
        let name = object.name().to_owned();
        let contents = self.namespaces.entry(object.namespace().to_owned()).or_default();
        if object.is(&Kind::POD) {
            contents.pods.insert(name, object.decode()?);
        } else if object.is(&Kind::VERTICAL_POD_AUTOSCALER) {
            contents.vpas.insert(name, object.decode()?);
        } else if object.is(&Kind::LIMIT_RANGE) {
            contents.limit_ranges.insert(name, object.decode()?);
        } else if object.is(&Kind::POD_DISRUPTION_BUDGET) {
            contents.budgets.insert(name, object.decode()?);
        } else if WELL_KNOWN.iter().any(|kind| object.is(kind)) {
            let workload: Arc<Workload> = object.decode()?;
            contents.owners.extend(workload.metadata.controller.clone());
            contents.workloads.insert(object.kind(), workload);
        } else if object.is(&Kind::LEASE) {
            if self.lease_key == Some(Key::new(object.namespace(), name)) {
                self.admission = Admission::Lease(object.decode()?);
            }
        } else if object.is(&Kind::CUSTOM_RESOURCE_DEFINITION) {
            self.definitions.push(object);
        } else if !group_of(object.api_version()).is_empty() && is_custom(object.kind()) {
            self.custom.push(object);
        }
        Ok(())
    }

    /// Makes the Scale of each custom object whose definition is among the files, as the API server would.
    fn apply_definitions(&mut self) -> anyhow::Result<()> {
        for object in &self.custom {
            let Some(scale) = self.definitions.iter().rev().find_map(|definition| scale_paths(definition, object))
            else {
                continue;
            };
            let field = |path: &str| {
                let path = scale[path].as_str().unwrap_or_default().replace('.', "/");
                object.json().pointer(&path).unwrap_or(&Value::Null)
            };
            let replicas =
                field("specReplicasPath").as_u64().map_or(0, |count| u32::try_from(count).unwrap_or(u32::MAX));
            let mut metadata = object.decode::<WithMetadata>()?.metadata;
            if !object.is(&Kind::ROLLOUT) {
                // A Scale carries no annotations, and Rollouts are the only custom kind that the updater watches.
                metadata.annotations = TextMap::default();
            }
            let workload =
                Workload::from_scale(metadata, replicas, field("labelSelectorPath").as_str().unwrap_or_default());
            let contents = self.namespaces.entry(object.namespace().to_owned()).or_default();
            contents.workloads.insert(object.kind(), Arc::new(workload));
        }
        Ok(())
    }

    async fn read_cluster(&mut self, api: &Api, flags: &ExplainFlags) -> anyhow::Result<()> {
        let required = [Kind::VERTICAL_POD_AUTOSCALER, Kind::POD].into_iter().chain(WELL_KNOWN.clone());
        let optional = [Kind::LIMIT_RANGE, Kind::POD_DISRUPTION_BUDGET].map(|kind| flags.query(kind).optional());
        let lease = self.lease_key.iter().map(|key| Query::all(Kind::LEASE).within(&*key.namespace).named(&key.name));
        let queries = required.map(|kind| flags.query(kind)).chain(optional).chain(lease.map(Query::optional));
        read_cluster(api, &queries.collect::<Vec<_>>(), &mut |object| self.add(object)).await?;
        if let (Some(key), Admission::Unchecked) = (&self.lease_key, &self.admission) {
            tracing::warn!("found no Lease {key} of the admission controller; without it the updater changes no pod");
        }

        let kinds = CustomKinds::new(api.clone(), SignedDuration::MAX);
        for (namespace, Contents { vpas, workloads, owners, .. }) in &mut self.namespaces {
            let mut add = |kind: &str, found: anyhow::Result<Option<Workload>>| match found {
                Ok(Some(workload)) => workloads.insert(kind, Arc::new(workload)),
                Ok(None) => {}
                Err(error) => tracing::warn!(namespace, "{error:#}; the updater could decide otherwise than shown"),
            };
            for owner in owners.iter().filter(|owner| is_custom(&owner.kind)) {
                add(&owner.kind, kinds.owner(owner).await);
            }
            for target in vpas.values().map(|vpa| &vpa.target).filter(|target| is_custom(&target.kind)) {
                add(&target.kind, read_target(api, &kinds, namespace, target).await);
            }
        }
        Ok(())
    }
}

impl Contents {
    fn into_snapshot(self, admission: &Admission) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.vpas = self.vpas.into_values().collect();
        snapshot.pods = self.pods.into_values().collect();
        snapshot.limit_ranges = self.limit_ranges.into_values().collect();
        snapshot.budgets = self.budgets.into_values().collect();
        snapshot.workloads = self.workloads;
        snapshot.admission = admission.clone();
        snapshot
    }
}

#[derive(serde::Deserialize)]
struct WithMetadata {
    metadata: Meta,
}

async fn read_target(
    api: &Api,
    kinds: &CustomKinds,
    namespace: &str,
    target: &Target,
) -> anyhow::Result<Option<Workload>> {
    let Some(mut workload) = kinds.target(namespace, target).await? else { return Ok(None) };
    if Kind::ROLLOUT.matches(&target.api_version, &target.kind)
        && let Some(rollout) = api.get::<WithMetadata>(&Kind::ROLLOUT, &workload.metadata.key()).await?
    {
        workload.metadata.annotations = rollout.metadata.annotations.clone();
    }
    Ok(Some(workload))
}

fn is_custom(kind: &str) -> bool {
    WELL_KNOWN.iter().all(|known| known.name != kind)
}

/// The `subresources.scale` that `definition` gives `object`: that of the object's version, else of any.
fn scale_paths<'a>(definition: &'a Object, object: &Object) -> Option<&'a Value> {
    let (spec, (group, version)) = (&definition.json()["spec"], object.api_version().split_once('/')?);
    if spec["group"] != group || spec["names"]["kind"] != object.kind() {
        return None;
    }
    let scales =
        spec["versions"].as_array()?.iter().filter_map(|it| Some((&it["name"], it.pointer("/subresources/scale")?)));
    scales.min_by_key(|(name, _)| *name != version).map(|(_, scale)| scale)
}
