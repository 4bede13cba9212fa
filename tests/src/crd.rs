//! Other projects' CRDs: the real ones where `TRIMTAB_UPSTREAM_CRDS` names a folder of them, else minimal ones.

use std::{env, fs, path::PathBuf};

use serde_json::json;
use trimtab_core::object::Kind;

use crate::{
    cluster::{Cluster, OrFail, output, repository},
    lock::Lock,
    manifest::{items, text},
    namespace::{Namespace, condition},
    wait::eventually,
};

/// A kind of another project that a controller works with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crd {
    LeaderWorkerSet,
    Rollout,
    ScaledObject,
    VerticalPodAutoscaler,
}

impl Crd {
    pub(crate) const ALL: [Self; 4] =
        [Self::LeaderWorkerSet, Self::Rollout, Self::ScaledObject, Self::VerticalPodAutoscaler];

    /// The name of the definition.
    pub fn name(self) -> &'static str {
        match self {
            Self::LeaderWorkerSet => "leaderworkersets.leaderworkerset.x-k8s.io",
            Self::Rollout => "rollouts.argoproj.io",
            Self::ScaledObject => "scaledobjects.keda.sh",
            Self::VerticalPodAutoscaler => "verticalpodautoscalers.autoscaling.k8s.io",
        }
    }

    pub(crate) fn install(self) {
        self.install_from(upstream_crd(self.name()));
    }

    /// With no `file`, from the minimal definition among the fixtures.
    fn install_from(self, file: Option<PathBuf>) {
        let name = self.name();
        let _installing = Lock::exclusive(&format!("install-{name}"));
        if Namespace::named("default").find(&format!("crd/{name}")).is_none() {
            let minimal = || repository().join(format!("tests/fixtures/crds/{name}.yaml"));
            let file = file.unwrap_or_else(minimal);
            output(Cluster::get().kubectl().args(["apply", "--server-side", "--filename"]).arg(file)).or_fail();
            wait_served(name);
        }
    }
}

/// A CRD that no other test uses while this lives. It begins absent.
#[must_use = "other tests may install the CRD once this is dropped"]
pub struct ExclusiveCrd {
    crd: Crd,
    _lock: Lock,
}

impl ExclusiveCrd {
    pub(crate) fn take(crd: Crd) -> Self {
        let exclusive = Self { crd, _lock: Lock::exclusive(crd.name()) };
        exclusive.remove();
        exclusive
    }

    /// Installs it, and waits until it is served.
    pub fn install(&self) {
        self.crd.install();
    }

    /// Installs a definition that admits any content. [Remove](Self::remove) it afterwards.
    pub fn install_minimal(&self) {
        self.crd.install_from(None);
    }

    /// Deletes it with all its objects, and waits until it is gone.
    pub fn remove(&self) {
        let (cluster, object) = (Namespace::named("default"), format!("crd/{}", self.crd.name()));
        cluster.delete(&object);
        cluster.wait_gone(&object);
    }
}

/// A CRD that admits any content. It is deleted when this is dropped, since other tests count on its absence.
#[must_use = "the CRD is deleted when this is dropped"]
pub struct Schemaless(String);

impl Drop for Schemaless {
    fn drop(&mut self) {
        drop(Namespace::named("default").try_kubectl(&["delete", "crd", &self.0, "--wait=false"]));
    }
}

impl Schemaless {
    /// Defines a namespaced kind, and waits until it is served.
    pub fn define(kind: &Kind) -> Self {
        let (cluster, name) = (Namespace::named("default"), kind.crd_name());
        let version = kind.api_version.rsplit('/').next();
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        cluster.apply(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            // A group under k8s.io needs this annotation.
            "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}},
            "spec": {
                "group": kind.group(),
                "scope": "Namespaced",
                "names": {"kind": kind.name, "plural": kind.plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        }));
        wait_served(&name);
        Self(name)
    }
}

/// The file in `TRIMTAB_UPSTREAM_CRDS` that defines `name`, such as `rollouts.argoproj.io`.
pub fn upstream_crd(name: &str) -> Option<PathBuf> {
    let folder = repository().join(env::var_os("TRIMTAB_UPSTREAM_CRDS").filter(|folder| !folder.is_empty())?);
    let files = fs::read_dir(&folder).map_err(|error| format!("TRIMTAB_UPSTREAM_CRDS={}: {error}", folder.display()));
    let line = format!("  name: {name}");
    let defines = |file: &PathBuf| fs::read_to_string(file).is_ok_and(|yaml| yaml.lines().any(|each| each == line));
    files.or_fail().flatten().map(|file| file.path()).find(defines)
}

pub(crate) fn wait_served(name: &str) {
    let established = |crd: &_| condition(crd, "Established")["status"] == "True";
    let crd = Namespace::named("default").wait(&format!("crd/{name}"), established);
    let spec = &crd["spec"];
    for version in items(&spec["versions"]).iter().filter(|version| version["served"] == true) {
        let (group, plural) = (text(&spec["group"]), text(&spec["names"]["plural"]));
        let path = format!("/apis/{group}/{}/{plural}?limit=1", text(&version["name"]));
        eventually(&format!("{name} is served"), || Cluster::get().api.get(&path), Result::is_ok).or_fail();
    }
}
