//! Leader election on a Lease, in the format that client-go uses.
//!
//! Every write is conditional on the version that was read, and expiry is timed on this process's monotonic clock
//! from the last change it saw, so clocks that disagree cannot make two leaders. A leader gives up at the renew
//! deadline, which comes before anyone else may think the Lease expired.

use crate::{Api, ApiError, Versioned};
use anyhow::ensure;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use trimtab_core::object::{Key, Kind, Text};

#[derive(Clone, Debug)]
pub struct LeaseSettings {
    pub name: String,
    /// The controller's own namespace, if `None`.
    pub namespace: Option<String>,
    /// How long a standby waits after the last renewal that it saw.
    pub duration: Duration,
    /// How long a leader goes on without a renewal.
    pub renew_deadline: Duration,
    /// The time between two renewals, and between two looks of a standby.
    pub retry_period: Duration,
}

impl LeaseSettings {
    /// The timing that Kubernetes' own controllers use.
    pub fn named(name: impl Into<String>) -> Self {
        let [duration, renew_deadline, retry_period] = [15, 10, 2].map(Duration::from_secs);
        Self { name: name.into(), namespace: None, duration, renew_deadline, retry_period }
    }
}

#[derive(Deserialize)]
struct Lease {
    #[serde(default)]
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: Option<String>,
    lease_duration_seconds: Option<u32>,
    lease_transitions: Option<u32>,
}

pub(crate) struct Elector {
    api: Api,
    settings: LeaseSettings,
    key: Key,
    identity: String,
    /// Another holder's version of the Lease, and when it was first seen.
    seen: Option<(Text, Instant)>,
    /// When the last write that made us the holder was sent.
    renewed_at: Instant,
}

impl Elector {
    pub fn new(api: &Api, settings: LeaseSettings) -> anyhow::Result<Self> {
        let LeaseSettings { duration, renew_deadline, retry_period, .. } = settings;
        ensure!(
            duration > renew_deadline && renew_deadline > retry_period,
            "the lease duration ({duration:?}) must exceed the renew deadline ({renew_deadline:?}), and that the retry period ({retry_period:?})"
        );
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "trimtab".to_owned());
        Ok(Self {
            // A backlog of writes must not delay a renewal.
            api: api.limited_to(None),
            key: Key::new(settings.namespace.as_deref().unwrap_or(api.own_namespace()), &*settings.name),
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            settings,
            seen: None,
            renewed_at: Instant::now(),
        })
    }

    /// Resolves once this process is the leader.
    pub async fn acquire(&mut self) {
        tracing::info!(lease = %self.key, identity = self.identity, "waiting to lead");
        while timeout(self.settings.renew_deadline, self.claim()).await != Ok(Some(true)) {
            sleep(self.settings.retry_period).await;
        }
        tracing::info!(lease = %self.key, "leading");
    }

    /// Renews the Lease, and resolves only when it is lost.
    pub async fn hold(&mut self) -> anyhow::Error {
        loop {
            let deadline = self.renewed_at + self.settings.renew_deadline;
            let renewal = async {
                sleep(self.settings.retry_period).await;
                self.claim().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Some(true) | None) => {}
                Ok(Some(false)) => return anyhow::anyhow!("another process took the Lease {}", self.key),
                Err(_) => return anyhow::anyhow!("could not renew the Lease {} in time", self.key),
            }
        }
    }

    /// Lets a standby take over without waiting for the Lease to expire.
    pub async fn release(&self) -> Result<(), ApiError> {
        match self.try_release().await {
            // The renewal that was under way when the process was told to stop.
            Err(error) if error.is_conflict() => self.try_release().await,
            released => released,
        }
    }

    async fn try_release(&self) -> Result<(), ApiError> {
        match self.api.get::<Value>(&Kind::LEASE, &self.key).await? {
            Some(lease) if lease["spec"]["holderIdentity"] == *self.identity => {
                self.write(&lease, json!({"holderIdentity": "", "leaseDurationSeconds": 1})).await
            }
            _ => Ok(()),
        }
    }

    /// Whether we hold the Lease now; `None` if that could not be found out.
    async fn claim(&mut self) -> Option<bool> {
        let result = self.try_claim().await;
        match &result {
            Err(error) if !error.is_conflict() => {
                tracing::warn!(lease = %self.key, %error, "cannot read or write the Lease");
            }
            _ => {}
        }
        result.ok()
    }

    async fn try_claim(&mut self) -> Result<bool, ApiError> {
        let sent_at = Instant::now();
        let now = format!("{:.6}", Timestamp::now());
        let seconds = self.settings.duration.as_millis().div_ceil(1000);
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": seconds, "renewTime": now});
        if let Some(lease) = self.api.get::<Value>(&Kind::LEASE, &self.key).await? {
            let Lease { spec: held } = crate::api::decode_value(&lease)?;
            if held.holder_identity.as_ref() != Some(&self.identity) {
                if !self.is_free(&held, &lease.version) {
                    return Ok(false);
                }
                spec["acquireTime"] = now.into();
                spec["leaseTransitions"] = held.lease_transitions.unwrap_or_default().saturating_add(1).into();
            }
            self.write(&lease, spec).await?;
        } else {
            // Deleting a Lease does not stop its holder, which will write it again.
            if self.seen.as_ref().is_some_and(|(_, since)| since.elapsed() < self.settings.duration) {
                return Ok(false);
            }
            spec["acquireTime"] = now.into();
            let lease = json!({"metadata": {"name": self.key.name}, "spec": spec});
            self.api.create(&Kind::LEASE, &self.key.namespace, &lease).await?;
        }
        (self.renewed_at, self.seen) = (sent_at, None);
        Ok(true)
    }

    fn is_free(&mut self, held: &LeaseSpec, version: &Text) -> bool {
        let since = match &self.seen {
            Some((seen, since)) if seen == version => *since,
            _ => self.seen.insert((version.clone(), Instant::now())).1,
        };
        let duration =
            held.lease_duration_seconds.map_or(self.settings.duration, |seconds| Duration::from_secs(seconds.into()));
        held.holder_identity.as_deref().is_none_or(str::is_empty) || since.elapsed() >= duration
    }

    /// An update, not a patch: it is the verb that existing leader election roles grant.
    async fn write(&self, lease: &Versioned<Value>, spec: Value) -> Result<(), ApiError> {
        let mut lease = Value::clone(lease);
        json_patch::merge(&mut lease, &json!({"spec": spec}));
        self.api.replace(&Kind::LEASE, &self.key, &lease).await.map(drop)
    }
}
