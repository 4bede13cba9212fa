//! Starts surges for the eviction guard, and ends them for the leader. The rules are in [`trimtab_core::pdb::surge`].
//!
//! Both read a workload's pods from the API server, so no cache has to know which pods are Ready.

use crate::cli::NAME;
use crate::gather::Input;
use crate::metrics::Counters;
use crate::watch::Caches;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use trimtab_core::condition::Condition;
use trimtab_core::object::{Key, Kind};
use trimtab_core::pdb::surge::{Answer, Replica, Step, Surge};
use trimtab_core::pdb::{Decision, EventReason};
use trimtab_runtime::queue::Reconciled;
use trimtab_runtime::{Api, ApiError, App, Event, Events, NamespaceLocks, Patch, Query, Versioned, Writer, lock};

/// The wait after the leader's own eviction was refused.
const EVICTION_RETRY: SignedDuration = SignedDuration::from_secs(5);
/// How long an eviction that could not be judged is remembered after its time is up.
const FAILURE_MEMORY: SignedDuration = SignedDuration::from_hours(1);

pub struct Surges {
    api: Api,
    writer: Writer,
    events: Events,
    caches: Arc<Caches>,
    counters: Counters,
    /// By workload. A drain evicts all pods at once, and only one of a workload's is to surge at a time.
    locks: NamespaceLocks,
    /// The pods whose evictions could not be judged, and since when.
    failing: Mutex<BTreeMap<Key, Timestamp>>,
}

impl Surges {
    pub fn new(app: &App, caches: Arc<Caches>, counters: Counters) -> Self {
        let (api, writer, events) = (app.api.clone(), app.writer.clone(), app.events.clone());
        Self { api, writer, events, caches, counters, locks: NamespaceLocks::default(), failing: Mutex::default() }
    }

    /// Why the eviction of a pod must wait, if it must. It answers within `deadline`.
    pub async fn review(&self, pod: &Key, deadline: Duration) -> Option<String> {
        let input = self.caches.is_usable().then(|| Input::gather(&self.caches, &pod.namespace))?;
        let decisions = input.plan(&self.caches.settings, Timestamp::now());
        let (deadline, mut denial) = (Instant::now() + deadline, None);
        for surge in surges(&decisions).filter(|surge| surge.may_own(&pod.name)) {
            match timeout_at(deadline, self.judge(surge, pod)).await.unwrap_or(Err(ApiError::Timeout)) {
                Ok(answer) => denial = denial.or(answer),
                Err(error) => return denial.or_else(|| self.unjudged(surge, pod, &error)),
            }
        }
        lock(&self.failing).remove(pod);
        denial
    }

    async fn judge(&self, surge: &Surge<'_>, key: &Key) -> Result<Option<String>, ApiError> {
        let _turn = self.locks.acquire(&surge.workload.metadata.uid).await;
        loop {
            let pods = self.pods(surge).await?;
            let Some(pod) = pods.iter().find(|pod| pod.metadata.name == key.name && surge.owns(pod)) else {
                return Ok(None);
            };
            let (patch, denial) = match surge.judge(pod, &replicas(&pods), Timestamp::now()) {
                Answer::Allow => return Ok(None),
                Answer::Mark(_) if self.writer.is_dry_run() => return Ok(None),
                Answer::Wait(why) => return Ok(Some(why)),
                Answer::Mark(patch) => (patch, None),
                Answer::Start(patch, why) => (patch, Some(why)),
            };
            match self.patch(pod, patch).await {
                Ok(()) if denial.is_some() => {
                    self.report(
                        surge,
                        key,
                        EventReason::SurgeStarted,
                        format!("starting a replacement before pod {} is evicted", key.name),
                    );
                    return Ok(denial);
                }
                Err(error) if !error.is_outdated() => return Err(error),
                _ => {}
            }
        }
    }

    /// An error that may pass holds an eviction back, but for no longer than a surge could.
    fn unjudged(&self, surge: &Surge<'_>, pod: &Key, error: &ApiError) -> Option<String> {
        let (mut failing, now, timeout) = (lock(&self.failing), Timestamp::now(), self.caches.settings.surge_timeout);
        failing.retain(|_, since| now.duration_since(*since) < timeout.saturating_add(FAILURE_MEMORY));
        let since = *failing.entry(pod.clone()).or_insert(now);
        if now.duration_since(since) < timeout && !error.is_denial() {
            return Some(format!("cannot tell whether a surge is needed: {error}"));
        }
        self.report(
            surge,
            pod,
            EventReason::SurgeFailed,
            format!("cannot surge for pod {}, so the PDB alone decides: {error}", pod.name),
        );
        None
    }

    /// Takes a marked pod one step towards the end of its surge, or of its mark.
    pub async fn reconcile(&self, key: &Key) -> Reconciled {
        if self.writer.is_dry_run() {
            return Ok(None);
        }
        let query = Query::all(Kind::POD).within(&*key.namespace).named(&key.name);
        let pod = self.api.list::<Replica>(&query).await?.pop();
        let Some(pod) = pod.filter(|pod| pod.is_marked() && !pod.metadata.is_terminating()) else { return Ok(None) };
        let input = Input::gather(&self.caches, &key.namespace);
        let decisions = input.plan(&self.caches.settings, Timestamp::now());
        let surge = surges(&decisions).find(|surge| pod.is_released() && surge.owns(&pod));
        let step = match surge {
            Some(surge) => {
                let (pods, failure) = (self.pods(surge).await?, self.creation_failure(&pod).await?);
                surge.step(&pod, &replicas(&pods), failure.as_deref(), Timestamp::now())
            }
            None => pod.step_without_surge(Timestamp::now()),
        };
        let report = |reason, message| surge.map(|surge| self.report(surge, key, reason, message));
        match step {
            Step::Wait(until) => return Ok(Some(until)),
            Step::Restore(patch) => self.patch(&pod, patch).await?,
            Step::Delete => drop(self.writer.delete(&Kind::POD, &pod.metadata, &pod.version).await?),
            Step::Undo(patch, warning) => {
                self.patch(&pod, patch).await?;
                report(EventReason::SurgeUndone, warning);
            }
            Step::Evict => {
                if let Err(error) = self.writer.evict(key, &pod.metadata.uid).await {
                    tracing::info!(pod = %key, %error, "cannot evict a replaced pod yet");
                    return Ok(Some(Timestamp::now() + EVICTION_RETRY));
                }
                let message = "evicted, as the replacement that was started for it is Ready";
                self.events.publish(Event::normal(&Kind::POD, &pod.metadata, "EvictedAfterSurge", message));
                report(EventReason::SurgeFinished, format!("evicted pod {}, as its replacement is Ready", key.name));
            }
        }
        Ok(None)
    }

    async fn pods(&self, surge: &Surge<'_>) -> Result<Vec<Versioned<Replica>>, ApiError> {
        let query = Query::all(Kind::POD).within(&*surge.workload.metadata.namespace);
        self.api.list(&query.labelled(surge.label_query())).await
    }

    /// Why the pod's ReplicaSet cannot create pods, as under a full quota.
    async fn creation_failure(&self, pod: &Replica) -> Result<Option<String>, ApiError> {
        let Some(key) = pod.replica_set() else { return Ok(None) };
        let set = self.api.get::<ReplicaSet>(&Kind::REPLICA_SET, &key).await?;
        let mut conditions = set.iter().flat_map(|set| &set.status.conditions);
        Ok(conditions.find(|it| it.reason == "FailedCreate" && it.holds()).map(|it| it.message.clone()))
    }

    async fn patch(&self, pod: &Versioned<Replica>, patch: Value) -> Result<(), ApiError> {
        let patch = Patch::strategic(patch).if_version(&pod.version);
        self.writer.patch(&Kind::POD, &pod.metadata.key(), patch).await.map(drop)
    }

    fn report(&self, surge: &Surge<'_>, pod: &Key, reason: EventReason, message: String) {
        if self.writer.is_dry_run() {
            return;
        }
        let workload = &surge.workload.metadata;
        let event = Event::normal(&surge.kind.kind(), workload, reason.as_str(), message);
        // A failure repeats with each try of the evictor, and changes nothing.
        let event = if reason == EventReason::SurgeFailed { event } else { event.recorded(NAME, Some(pod)) };
        self.events.publish(event.warning_if(reason.is_warning()));
        self.counters.surges.inc([&workload.namespace, reason.as_str()]);
    }
}

fn surges<'d, 'a>(decisions: &'d [Decision<'a>]) -> impl Iterator<Item = &'d Surge<'a>> {
    decisions.iter().flat_map(|decision| &decision.surge)
}

fn replicas(pods: &[Versioned<Replica>]) -> Vec<&Replica> {
    pods.iter().map(|pod| &**pod).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReplicaSet {
    status: ReplicaSetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReplicaSetStatus {
    conditions: Vec<Condition>,
}
