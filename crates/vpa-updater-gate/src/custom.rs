//! Owners of kinds that are not well known. All that the updater learns of one is what its Scale says.

use crate::file_scales::Scales;
use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::Mutex;
use trimtab_core::object::{Key, Kind, Meta, Owner, Text, group_of};
use trimtab_core::vpa::Target;
use trimtab_core::workload::Workload;
use trimtab_runtime::{Api, lock};

/// Where workloads of custom kinds are read.
pub enum CustomKinds {
    Cluster(Discovery),
    Files(Scales),
}

impl CustomKinds {
    /// A VPA's target, if it exists and has a Scale.
    pub async fn target(&self, namespace: &str, target: &Target) -> anyhow::Result<Option<Workload>> {
        let key = Key::new(namespace, target.name.clone());
        let discovery = match self {
            Self::Cluster(discovery) => discovery,
            Self::Files(scales) => return Ok(scales.get(&(target.kind.clone(), key)).cloned()),
        };
        let Some(kind) = discovery.scalable(&target.api_version, &target.kind).await? else { return Ok(None) };
        let scale = discovery.api.get_subresource::<Scale>(&kind, &key, "scale").await;
        let scale = scale.with_context(|| format!("cannot read the scale subresource of {target}"))?;
        Ok(scale.map(|scale| Workload::from_scale(scale.metadata.clone(), scale.spec.replicas, &scale.status.selector)))
    }

    /// An owner, if its kind has a Scale. That alone makes it the top owner, so in a cluster the Scale is not read.
    pub async fn owner(&self, namespace: &str, owner: &Owner) -> anyhow::Result<Option<Workload>> {
        match self {
            Self::Cluster(discovery) => {
                let mut workload = Workload::default();
                workload.metadata.name = owner.name.clone();
                Ok(discovery.scalable(&owner.api_version, &owner.kind).await?.map(|_| workload))
            }
            Self::Files(scales) => {
                Ok(scales.get(&(owner.kind.clone(), Key::new(namespace, owner.name.clone()))).cloned())
            }
        }
    }
}

/// Finds out, through API discovery, which kinds have a `scale` subresource.
pub struct Discovery {
    api: Api,
    keep_for: SignedDuration,
    /// By group and kind.
    known: Mutex<BTreeMap<(Text, Text), Discovered>>,
}

struct Discovered {
    scalable: Option<Kind>,
    at: Timestamp,
}

impl Discovery {
    pub fn new(api: Api, keep_for: SignedDuration) -> Self {
        Self { api, keep_for, known: Mutex::default() }
    }

    async fn scalable(&self, api_version: &str, kind: &Text) -> anyhow::Result<Option<Kind>> {
        let (id, now) = ((Text::from(group_of(api_version)), kind.clone()), Timestamp::now());
        {
            let mut known = lock(&self.known);
            known.retain(|_, discovered| now.duration_since(discovered.at) < self.keep_for);
            if let Some(discovered) = known.get(&id) {
                return Ok(discovered.scalable.clone());
            }
        }
        let scalable = self.discover(&id.0, kind).await?;
        lock(&self.known).insert(id, Discovered { scalable: scalable.clone(), at: now });
        Ok(scalable)
    }

    /// As in the admission controller, any served version will do. The core group has no scalable custom kind.
    async fn discover(&self, group: &str, kind: &str) -> anyhow::Result<Option<Kind>> {
        if !is_group_name(group) {
            return Ok(None);
        }
        for Version { group_version } in self.read::<Group>(group).await?.versions {
            let Resources { resources } = self.read(&group_version).await?;
            let has_scale = |plural: &str| resources.iter().any(|it| it.name.strip_suffix("/scale") == Some(plural));
            if let Some(found) = resources.iter().find(|it| it.kind == kind && it.namespaced && has_scale(&it.name)) {
                let (name, plural) = (found.kind.clone().into(), found.name.clone().into());
                return Ok(Some(Kind { api_version: group_version.into(), name, plural, namespaced: true }));
            }
        }
        Ok(None)
    }

    async fn read<T: Default + DeserializeOwned>(&self, api: &str) -> anyhow::Result<T> {
        match self.api.get_path(&format!("/apis/{api}")).await {
            Err(error) if error.is_not_found() => Ok(T::default()),
            answer => answer.with_context(|| format!("cannot discover the API {api}")),
        }
    }
}

/// Whether text from a reference, which nothing has validated, can name an API group and so go into a URL.
fn is_group_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    group_version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scale {
    metadata: Meta,
    spec: ScaleSpec,
    status: ScaleStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScaleSpec {
    replicas: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScaleStatus {
    selector: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_cannot_leave_its_path_segment() {
        assert!(is_group_name("web-1.example.com"));
        for name in ["", "..", "a/b", "a?watch=1", "a%2Fb", "a b", "é"] {
            assert!(!is_group_name(name), "{name}");
        }
    }
}
