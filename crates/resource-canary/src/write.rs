//! Carrying a decision out.
//!
//! A write that depends on what was read carries its `resourceVersion`, and no further pass is made over a canary
//! until the caches show its writes: a pod that still looked untouched would be taken for restored.

use crate::controller::{Controller, Memory};
use crate::view::View;
use crate::watch::Cluster;
use anyhow::{Context, anyhow};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use trimtab_core::canary::keys::{FINALIZER, HOLD};
use trimtab_core::canary::{Canary, Decision, Purpose, Reason, Resize, WorkloadRef, Write};
use trimtab_core::object::{Key, Kind, Text};
use trimtab_runtime::api::{Raw, replacing};
use trimtab_runtime::{ApiError, Event, Patch, Versioned};

const RESIZES_AT_ONCE: usize = 16;
/// How long a write that got no clear answer may take to show up.
const DOUBT: SignedDuration = SignedDuration::from_secs(5);

/// A write that the caches may not show yet.
pub struct Unseen {
    kind: Kind,
    key: Key,
    /// The version that it replaced.
    outdated: Text,
    /// Set if it may not have happened at all.
    given_up_at: Option<Timestamp>,
}

impl Unseen {
    pub fn is_still_unseen(&self, cluster: &Cluster, now: Timestamp) -> bool {
        self.given_up_at.is_none_or(|at| now < at)
            && cluster.version_of(&self.kind, &self.key).as_ref() == Some(&self.outdated)
    }

    fn after(answer: &Result<Raw, ApiError>, kind: Kind, key: Key, outdated: &Text) -> Option<Self> {
        let given_up_at = match answer {
            Ok(stored) if stored.version() != &**outdated => None,
            Err(error) if !error.is_refusal() => Some(Timestamp::now() + DOUBT),
            _ => return None,
        };
        Some(Self { kind, key, outdated: outdated.clone(), given_up_at })
    }
}

/// The writes of one pass over the canary `key`.
pub struct Writer<'a> {
    pub memory: &'a mut Memory,
    controller: &'a Controller,
    view: &'a View,
    key: &'a Key,
    now: Timestamp,
}

impl<'a> Writer<'a> {
    pub fn new(
        controller: &'a Controller,
        view: &'a View,
        key: &'a Key,
        memory: &'a mut Memory,
        now: Timestamp,
    ) -> Self {
        Self { memory, controller, view, key, now }
    }

    pub async fn carry_out(&mut self, canary: &Versioned<Canary>, decision: &Decision) -> anyhow::Result<()> {
        if !decision.writes.iter().any(|write| matches!(write, Write::Status(_))) {
            self.announce(decision);
        }
        let mut version = canary.version.clone();
        let finalizer = |is_wanted| Patch::finalizer(&canary.metadata, FINALIZER, is_wanted);
        for group in decision.writes.chunk_by(|a, b| matches!((a, b), (Write::Resize(_), Write::Resize(_)))) {
            match &group[0] {
                Write::AddFinalizer => {
                    self.patch_canary(finalizer(true), &mut version).await.context("cannot add the finalizer")?;
                }
                Write::Status(status) => {
                    let patch = Patch::merge(json!({"status": replacing(&json!(canary.status), json!(status))}));
                    self.patch_canary(patch.to("status"), &mut version).await.context("cannot write the status")?;
                    self.announce(decision);
                }
                Write::Hold(workload) => self.annotate(workload, Some(&self.key.name)).await?,
                Write::Resize(_) => {
                    let resizes =
                        group.iter().filter_map(|it| if let Write::Resize(it) = it { Some(it) } else { None });
                    self.resize(&resizes.collect::<Vec<_>>()).await?;
                }
                Write::Release(workload) => self.release(workload).await?,
                Write::RemoveFinalizer => {
                    self.patch_canary(finalizer(false), &mut version).await.context("cannot remove the finalizer")?;
                }
            }
        }
        Ok(())
    }

    pub async fn release(&mut self, workload: &WorkloadRef) -> anyhow::Result<()> {
        self.annotate(workload, None).await
    }

    /// Sends all of them, whatever becomes of some.
    pub async fn resize(&mut self, resizes: &[&Resize]) -> anyhow::Result<()> {
        let (api, view) = (&self.controller.api, self.view);
        let pods = resizes.iter().filter_map(|resize| Some((*resize, view.pod(&resize.pod)?)));
        let sent = futures::stream::iter(pods).map(|(resize, pod)| async move {
            let patch = Patch::strategic(resize.patch.clone()).to("resize");
            let patch = if resize.purpose == Purpose::Trial { patch.dry_run() } else { patch.if_version(&pod.version) };
            (resize, pod, api.patch(&Kind::POD, &pod.metadata.key(), patch).await)
        });
        let mut answers = sent.buffer_unordered(RESIZES_AT_ONCE);
        let mut outcome = Ok(());
        while let Some((resize, pod, answer)) = answers.next().await {
            if resize.purpose != Purpose::Trial {
                self.memory.unseen.extend(Unseen::after(&answer, Kind::POD, pod.metadata.key(), &pod.version));
            }
            let recorded = self.record(resize, answer).with_context(|| format!("cannot resize pod {}", resize.pod));
            outcome = outcome.and(recorded);
        }
        outcome
    }

    /// A refusal is an answer for the rules to weigh. Only a rollback is never given up.
    fn record(&mut self, resize: &Resize, answer: Result<Raw, ApiError>) -> anyhow::Result<()> {
        let counters = &self.controller.counters;
        let refusal = match answer {
            Ok(pod) if resize.took(&pod.decode()?) => {
                counters.resized(resize.purpose, "success");
                if resize.purpose == Purpose::Converge {
                    self.publish(
                        false,
                        Reason::PodResized,
                        &format!("pod {} was given the validated values", resize.pod),
                    );
                }
                return Ok(());
            }
            Ok(_) => "admission changed the values".to_owned(),
            // An admission webhook that names no code denies with 400.
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => error.to_string(),
            Err(error) => {
                counters.resized(resize.purpose, "error");
                return Err(error.into());
            }
        };
        counters.resized(resize.purpose, "refused");
        self.memory.feedback.refused(resize, refusal.clone(), self.now);
        match resize.purpose {
            Purpose::Trial | Purpose::Step => {}
            Purpose::Converge => self.publish(true, Reason::ConvergeFailed, &format!("pod {}: {refusal}", resize.pod)),
            Purpose::Rollback => return Err(anyhow!(refusal)),
        }
        Ok(())
    }

    /// Only a release needs the version: it must not take away the hold of a canary that has started since.
    async fn annotate(&mut self, reference: &WorkloadRef, canary: Option<&str>) -> anyhow::Result<()> {
        let Some(workload) = self.view.workload(reference) else { return Ok(()) };
        let patch = Patch::merge(json!({"metadata": {"annotations": {HOLD: canary}}}));
        let patch = if canary.is_some() { patch } else { patch.if_version(&workload.version) };
        let patched = self.patch(reference.kind.kind(), workload.metadata.key(), patch, &workload.version).await;
        patched.map(drop).with_context(|| format!("cannot annotate {reference}"))
    }

    async fn patch_canary(&mut self, patch: Patch, version: &mut Text) -> Result<(), ApiError> {
        *version =
            self.patch(Canary::KIND, self.key.clone(), patch.if_version(version), version).await?.version().into();
        Ok(())
    }

    async fn patch(&mut self, kind: Kind, key: Key, patch: Patch, version: &Text) -> Result<Raw, ApiError> {
        let answer = self.controller.api.patch(&kind, &key, patch).await;
        self.memory.unseen.extend(Unseen::after(&answer, kind, key, version));
        answer
    }

    fn announce(&self, decision: &Decision) {
        for notice in &decision.notices {
            self.publish(notice.is_warning, notice.reason, &notice.message);
        }
        if let Some(outcome) = decision.outcome {
            self.controller.counters.judged(outcome, decision.reason);
        }
    }

    fn publish(&self, is_warning: bool, reason: Reason, message: &str) {
        let Some(canary) = self.view.canary(&self.key.name) else { return };
        let event = if is_warning { Event::warning } else { Event::normal };
        self.controller.events.publish(event(&Canary::KIND, &canary.metadata, reason.to_string(), message));
    }
}
