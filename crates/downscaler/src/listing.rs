//! One reading of the cluster or of files, for the commands that make a single pass.

use std::collections::BTreeMap;
use trimtab_core::downscaler::{Config, Inventory, Workload, WorkloadKind};
use trimtab_core::object::{Kind, Text, TextMap};
use trimtab_runtime::api::Bare;
use trimtab_runtime::explain::{Object, read_cluster};
use trimtab_runtime::{Api, Query, Versioned};

#[derive(Default)]
pub struct Listing {
    pub namespaces: BTreeMap<Text, TextMap>,
    pub workloads: Vec<Versioned<Workload>>,
    /// Lists that failed and objects that could not be read. Each has been logged.
    pub failures: usize,
    /// The kinds of which some objects may be missing.
    pub incomplete: Vec<Kind>,
}

impl Listing {
    /// Lists what it can: a failure holds back nothing else.
    pub async fn of_cluster(api: &Api, config: &Config, queries: impl IntoIterator<Item = Query>) -> Self {
        let mut listing = Self::default();
        for query in queries {
            let (kind, failures) = (query.kind.clone(), listing.failures);
            let mut add = |object: Object| {
                listing.add(config, &object).unwrap_or_else(|error| listing.fail(&error));
                Ok(())
            };
            let forbidden = read_cluster(api, &[query], &mut add).await.inspect_err(|error| listing.fail(error));
            if listing.failures > failures || forbidden.is_ok_and(|kinds| !kinds.is_empty()) {
                listing.incomplete.push(kind);
            }
        }
        listing
    }

    /// Keeps the object if decisions can read its kind.
    pub fn add(&mut self, config: &Config, object: &Object) -> anyhow::Result<()> {
        if object.is(&Kind::NAMESPACE) {
            let Bare { mut metadata } = object.decode()?;
            Config::slim_namespace(&mut metadata.annotations);
            self.namespaces.insert(metadata.name, metadata.annotations);
        } else if let Some(kind) = WorkloadKind::find(object.api_version(), object.kind()) {
            let mut workload = Workload::new(kind, object.decode()?);
            config.slim(&mut workload);
            let version = object.json()["metadata"]["resourceVersion"].as_str().unwrap_or_default();
            self.workloads.push(Versioned { object: workload.into(), version: version.into() });
        }
        Ok(())
    }

    pub fn inventory(&self) -> Inventory {
        Inventory::new(self.namespaces.clone(), self.workloads.iter().map(|workload| Workload::clone(workload)))
            .incomplete_for(self.incomplete.clone())
    }

    pub fn fail(&mut self, error: &anyhow::Error) {
        tracing::error!("{error:#}");
        self.failures += 1;
    }
}
