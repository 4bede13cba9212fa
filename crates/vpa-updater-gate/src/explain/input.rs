//! Sorts the objects of files or of a cluster into one snapshot for each namespace.

use crate::cli::Cli;
use crate::custom::CustomKinds;
use jiff::SignedDuration;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use trimtab_core::disruption::Budget;
use trimtab_core::object::{Key, Kind, Meta, Owner, Text, TextMap, group_of};
use trimtab_core::pod::Pod;
use trimtab_core::vpa::{self, Admission, LimitRange, Snapshot, Target, Vpa, WELL_KNOWN, Workloads};
use trimtab_core::workload::Workload;
use trimtab_runtime::cache::Interner;
use trimtab_runtime::explain::{Deferred, ExplainFlags, Kept, Object, read_cluster};
use trimtab_runtime::{Api, Query};

#[derive(Default)]
pub struct Input {
    vpas: Kept<Vpa>,
    pods: Kept<Pod>,
    limit_ranges: Kept<LimitRange>,
    budgets: Kept<Budget>,
    owners: BTreeMap<Text, Owners>,
    interner: Interner,
    lease_key: Option<Key>,
    admission: Admission,
    /// The `subresources.scale` of each version of a custom kind, by its group and name.
    scales: BTreeMap<(String, String), Vec<(Value, Value)>>,
    /// Objects that a definition, which may come later, could give a Scale.
    custom: Deferred<Object>,
}

/// Those of one namespace.
#[derive(Default)]
struct Owners {
    workloads: Workloads,
    /// The owners of well-known workloads that are of a custom kind.
    custom: Vec<Arc<Owner>>,
}

impl Input {
    /// The snapshots, in the order of their namespaces.
    pub async fn read(cli: &Cli, flags: &ExplainFlags) -> anyhow::Result<impl Iterator<Item = Snapshot>> {
        let mut input = Self { lease_key: cli.admission_lease(), ..Self::default() };
        let required = [Kind::VERTICAL_POD_AUTOSCALER, Kind::POD].into_iter().chain(WELL_KNOWN.clone());
        let optional = [Kind::LIMIT_RANGE, Kind::POD_DISRUPTION_BUDGET].map(|kind| flags.query(kind).optional());
        let lease = input.lease_key.iter().map(|key| Query::all(Kind::LEASE).within(&*key.namespace).named(&key.name));
        let queries = required.map(|kind| flags.query(kind)).chain(optional).chain(lease.map(Query::optional));
        let queries: Vec<_> = queries.collect();
        if flags.is_live() {
            input.read_cluster(&Api::connect(&cli.common, "trimtab-explain").await?, &queries).await?;
        } else {
            flags.read(&cli.common, &queries, |object| input.add(&object)).await?;
            std::mem::take(&mut input.custom).drain(|object| input.add_scale(&object))?;
        }
        let namespaces: Vec<_> = input.pods.namespaces().cloned().collect();
        Ok(namespaces.into_iter().map(move |namespace| input.snapshot(&namespace)))
    }

    fn snapshot(&mut self, namespace: &str) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.vpas = self.vpas.within(namespace).cloned().collect();
        snapshot.pods = self.pods.within(namespace).cloned().collect();
        snapshot.limit_ranges = self.limit_ranges.within(namespace).cloned().collect();
        snapshot.budgets = self.budgets.within(namespace).cloned().collect();
        snapshot.workloads = self.owners.remove(namespace).unwrap_or_default().workloads;
        snapshot.admission = self.admission.clone();
        snapshot
    }

    fn add(&mut self, object: &Object) -> anyhow::Result<()> {
        let slim = |metadata: &mut Meta, interner: &mut Interner| {
            metadata.labels = TextMap::default();
            metadata.annotations.retain(vpa::keys::is_read);
            interner.share_meta(metadata);
        };
        if object.is(&Kind::POD) {
            self.pods.add_slim(object, |pod, interner| {
                pod.metadata.annotations.retain(vpa::keys::is_read);
                pod.forget_placement();
                interner.share_pod(pod);
            })?;
        } else if object.is(&Kind::VERTICAL_POD_AUTOSCALER) {
            self.vpas.add_slim(object, |vpa, interner| slim(&mut vpa.metadata, interner))?;
        } else if object.is(&Kind::LIMIT_RANGE) {
            self.limit_ranges.add(object)?;
        } else if object.is(&Kind::POD_DISRUPTION_BUDGET) {
            self.budgets.add_slim(object, |budget, interner| slim(&mut budget.metadata, interner))?;
        } else if WELL_KNOWN.iter().any(|kind| object.is(kind)) {
            let mut workload: Workload = object.decode()?;
            workload.keep_scale_only();
            slim(&mut workload.metadata, &mut self.interner);
            let owners = self.owners.entry(workload.metadata.namespace.clone()).or_default();
            owners.custom.extend(workload.metadata.controller.clone().filter(|owner| is_custom(&owner.kind)));
            owners.workloads.insert(object.kind(), Arc::new(workload));
        } else if object.is(&Kind::LEASE) {
            if self.lease_key == Some(Key::new(object.namespace(), object.name())) {
                self.admission = Admission::Lease(object.decode()?);
            }
        } else if object.is(&Kind::CUSTOM_RESOURCE_DEFINITION) {
            self.add_definition(&object.json()["spec"]);
        } else if group_of(object.api_version()).contains('.')
            && is_custom(object.kind())
            && object.json().get("spec").is_some()
        {
            self.custom.push(object)?;
        }
        Ok(())
    }

    fn add_definition(&mut self, spec: &Value) {
        let [group, kind] =
            [&spec["group"], &spec["names"]["kind"]].map(|it| it.as_str().unwrap_or_default().to_owned());
        let versions = spec["versions"].as_array().into_iter().flatten();
        let scales = versions.filter_map(|it| Some((it["name"].clone(), it.pointer("/subresources/scale")?.clone())));
        self.scales.insert((group, kind), scales.collect());
    }

    /// Makes the Scale of a custom object whose definition is among the files, as the API server would.
    fn add_scale(&mut self, object: &Object) -> anyhow::Result<()> {
        let (group, version) = object.api_version().split_once('/').unwrap_or_default();
        let scales = self.scales.get(&(group.to_owned(), object.kind().to_owned())).into_iter().flatten();
        // That of the object's version, else of any.
        let Some((_, scale)) = scales.min_by_key(|(name, _)| name != version) else { return Ok(()) };
        let field = |path: &str| {
            let path = scale[path].as_str().unwrap_or_default().replace('.', "/");
            object.json().pointer(&path).unwrap_or(&Value::Null)
        };
        let replicas = field("specReplicasPath").as_u64().map_or(0, |count| u32::try_from(count).unwrap_or(u32::MAX));
        let mut metadata = object.decode::<WithMetadata>()?.metadata;
        if !object.is(&Kind::ROLLOUT) {
            // A Scale carries no annotations, and Rollouts are the only custom kind that the updater watches.
            metadata.annotations = TextMap::default();
        }
        let workload =
            Workload::from_scale(metadata, replicas, field("labelSelectorPath").as_str().unwrap_or_default());
        self.owners.entry(object.namespace().into()).or_default().workloads.insert(object.kind(), Arc::new(workload));
        Ok(())
    }

    async fn read_cluster(&mut self, api: &Api, queries: &[Query]) -> anyhow::Result<()> {
        read_cluster(api, queries, &mut |object| self.add(&object)).await?;
        if let (Some(key), Admission::Unchecked) = (&self.lease_key, &self.admission) {
            tracing::warn!("found no Lease {key} of the admission controller; without it the updater changes no pod");
        }

        let kinds = CustomKinds::new(api.clone(), SignedDuration::MAX);
        for namespace in self.pods.namespaces() {
            let Owners { workloads, custom } = self.owners.entry(namespace.clone()).or_default();
            let mut add = |kind: &str, found: anyhow::Result<Option<Workload>>| match found {
                Ok(Some(workload)) => workloads.insert(kind, Arc::new(workload)),
                Ok(None) => {}
                Err(error) => tracing::warn!(%namespace, "{error:#}; the updater could decide otherwise than shown"),
            };
            for owner in custom {
                add(&owner.kind, kinds.owner(owner).await);
            }
            for target in self.vpas.within(namespace).map(|vpa| &vpa.target).filter(|target| is_custom(&target.kind)) {
                add(&target.kind, read_target(api, &kinds, namespace, target).await);
            }
        }
        Ok(())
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
