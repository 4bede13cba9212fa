//! A Cluster API `MachineDeployment`.
//!
//! All that can be asked of it is one replica more or fewer. Each such change carries its token in the same patch, so
//! it happens once. Which Machine a launch has made is unknown: a launching machine claims the oldest unclaimed one,
//! and the claim is written on the Machine so that it holds from then on.

mod objects;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use trimtab_core::{
    nodepool::ClusterApi,
    object::{Key, Kind},
};
use trimtab_runtime::{Api, ApiError, Patch, Query, Versioned};

use self::objects::{DELETE_MACHINE, DEPLOYMENT_LABEL, MACHINE_NAME, OPERATIONS, Object, management_cluster};
use super::{Capabilities, Connection, DiskChange, DiskFate, Error, ErrorKind, Known, Launch, Provider, Result, Vm};

const GROUP_VERSIONS: [&str; 2] = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];
const REMEMBERED_OPERATIONS: usize = 20;
/// Cluster API writes the deployment's status often, and each write fails a patch that was under way.
const ATTEMPTS: usize = 5;

pub struct Deployment {
    api: Api,
    key: Key,
}

/// The deployment as just read, and the version of the API that serves it.
struct Current {
    api_version: &'static str,
    deployment: Versioned<Object>,
}

impl Deployment {
    pub async fn new(connection: Connection<'_>, target: &ClusterApi) -> Result<Self> {
        let api = match connection.credentials {
            Some(secret) => management_cluster(secret.credential("kubeconfig")?).await?,
            None => connection.api.clone(),
        };
        Ok(Self { api, key: Key::new(target.namespace.as_str(), target.machine_deployment.as_str()) })
    }

    async fn read(&self) -> Result<Current> {
        for api_version in GROUP_VERSIONS {
            if let Some(deployment) = self.api.get(&deployments(api_version), &self.key).await? {
                return Ok(Current { api_version, deployment });
            }
        }
        Err(ErrorKind::Invalid.because(format!("there is no MachineDeployment {}", self.key)))
    }

    /// The deployment's Machines or `MachineSets`, oldest first.
    async fn children(&self, kind: Kind) -> Result<Vec<Arc<Object>>> {
        let query = Query::all(kind).within(&*self.key.namespace);
        let listed = self.api.list::<Object>(&query.labelled(format!("{DEPLOYMENT_LABEL}={}", self.key.name))).await?;
        let mut children: Vec<_> = listed.into_iter().map(|child| child.object).collect();
        children.sort_by_key(|child| (child.metadata.creation_timestamp, child.metadata.name.clone()));
        Ok(children)
    }

    async fn annotate(&self, now: &Current, machine: &Object, key: &str, value: Value) -> Result<()> {
        let patch = Patch::merge(json!({"metadata": {"annotations": {key: value}}})).if_uid(&machine.metadata.uid);
        self.api.patch(&machines(now.api_version), &machine.metadata.key(), patch).await?;
        Ok(())
    }

    /// Changes the replicas by `step`, unless the token has done so.
    async fn scale(&self, step: i32, token: &str) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let Current { api_version, deployment } = self.read().await?;
            let mut tokens: Vec<_> = deployment.operations().collect();
            if tokens.contains(&token) {
                return Ok(());
            }
            tokens.push(token);
            // A change is repeated until its Machine shows it, so one that is outstanding must not be forgotten.
            let remembered = REMEMBERED_OPERATIONS + deployment.outstanding();
            let tokens = tokens[tokens.len().saturating_sub(remembered)..].join(",");
            let replicas = (deployment.spec.replicas.unwrap_or(1) + step).max(0);
            let patch = json!({"metadata": {"annotations": {OPERATIONS: tokens}}, "spec": {"replicas": replicas}});
            let patch = Patch::merge(patch).if_version(&deployment.version);
            match self.api.patch(&deployments(api_version), &self.key, patch).await {
                Err(error) if error.is_conflict() => {}
                outcome => return Ok(outcome.map(drop)?),
            }
        }
        Err(ErrorKind::Transient.because(format!("MachineDeployment {} keeps changing", self.key)))
    }

    async fn obstacle(&self, now: &Current) -> Result<Option<String>> {
        if now.deployment.is_paused() {
            return Ok(Some(format!("MachineDeployment {} is paused", self.key)));
        }
        let sets = self.children(Kind::namespaced(now.api_version, "MachineSet", "machinesets")).await?;
        let rolling = sets.iter().filter(|set| set.has_replicas()).count() > 1;
        Ok(rolling.then(|| format!("MachineDeployment {} is rolling out", self.key)))
    }
}

#[async_trait]
impl Provider for Deployment {
    fn capabilities(&self) -> Capabilities {
        Capabilities { stop: false, data_disks: false, tags: false }
    }

    async fn list(&self, known: &[Known<'_>]) -> Result<Vec<Vm>> {
        let now = self.read().await?;
        let machines = self.children(machines(now.api_version)).await?;
        let names: Vec<_> = machines.iter().map(|machine| machine.name_among(known)).collect();
        let mut waiting = known.iter().filter(|entry| entry.launching && !names.contains(&Some(entry.name)));
        let mut vms = Vec::new();
        for (machine, name) in machines.iter().zip(&names) {
            let mut name = *name;
            if name.is_none()
                && !machine.is_leaving(&now.deployment)
                && let Some(entry) = waiting.next()
            {
                self.annotate(&now, machine, MACHINE_NAME, entry.name.into()).await?;
                name = Some(entry.name);
            }
            vms.push(machine.to_vm(name, &now.deployment));
        }
        Ok(vms)
    }

    async fn launch(&self, launch: &Launch<'_>) -> Result<Option<String>> {
        self.scale(1, launch.token).await.map(|()| None)
    }

    async fn terminate(&self, vm: &Vm, _: DiskFate) -> Result<()> {
        let now = self.read().await?;
        let machines = self.children(machines(now.api_version)).await?;
        // Whoever else deletes a Machine has either lowered the replicas or wants it replaced.
        let Some(machine) = machines.iter().find(|m| *m.metadata.name == vm.id && !m.is_leaving(&now.deployment))
        else {
            return Ok(());
        };
        if let Some(obstacle) = self.obstacle(&now).await? {
            return Err(ErrorKind::Transient.because(obstacle));
        }
        self.annotate(&now, machine, DELETE_MACHINE, "yes".into()).await?;
        let outcome = self.scale(-1, &machine.metadata.uid).await;
        if outcome.as_ref().is_err_and(|error| error.kind.is_refusal()) {
            // Left marked, it would be the one to go when anybody next scales down.
            self.annotate(&now, machine, DELETE_MACHINE, Value::Null).await?;
        }
        outcome
    }

    async fn busy(&self) -> Result<Option<String>> {
        self.obstacle(&self.read().await?).await
    }

    async fn start(&self, _: &Vm) -> Result<()> {
        unsupported("start a Machine")
    }

    async fn stop(&self, _: &Vm) -> Result<()> {
        unsupported("stop a Machine")
    }

    async fn modify_disk(&self, _: &Vm, _: DiskChange) -> Result<()> {
        unsupported("change a disk")
    }

    async fn set_tags(&self, _: &Vm) -> Result<()> {
        unsupported("set tags")
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let message = error.to_string();
        let kind = match error.code() {
            Some(403) if message.contains("exceeded quota") => ErrorKind::Quota,
            Some(401 | 403) => ErrorKind::Auth,
            Some(429) => ErrorKind::Throttled,
            // What was read a moment ago has changed or gone.
            Some(404 | 409) => ErrorKind::Transient,
            _ if error.is_refusal() => ErrorKind::Invalid,
            _ => ErrorKind::Transient,
        };
        Self { kind, message, retry_after: error.retry_after() }
    }
}

fn deployments(api_version: &'static str) -> Kind {
    Kind::namespaced(api_version, "MachineDeployment", "machinedeployments")
}

fn machines(api_version: &'static str) -> Kind {
    Kind::namespaced(api_version, "Machine", "machines")
}

fn unsupported(what: &str) -> Result<()> {
    Err(ErrorKind::Invalid.because(format!("Cluster API cannot {what}")))
}
