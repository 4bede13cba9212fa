//! Turns a decision into writes and Events.
//!
//! A write that depends on what was read carries its `resourceVersion`, and a canary is not reconciled again until the
//! caches show its writes: a pod that still looked untouched would be taken for restored.

use crate::gather::Input;
use crate::metrics::Counters;
use crate::watch::Caches;
use anyhow::{Context as _, anyhow};
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::json;
use std::sync::Arc;
use trimtab_core::canary::keys::{FINALIZER, HOLD};
use trimtab_core::canary::{Canary, Decision, Feedback, Purpose, Reason, Resize, Retarget, WorkloadRef, Write};
use trimtab_core::object::{Key, Kind, Meta, Text, TextMap};
use trimtab_runtime::api::replacing;
use trimtab_runtime::{ApiError, Event, Events, Patch, PendingWrites, Version, Versioned, Writer, Written};

const RESIZES_AT_ONCE: usize = 16;

/// What the writes of all canaries share.
pub struct Context {
    pub writer: Writer,
    pub events: Events,
    pub caches: Arc<Caches>,
    pub counters: Counters,
}

/// What is kept of a canary between reconciles. Losing it costs a repeated request at most.
#[derive(Default)]
pub struct Memory {
    pub feedback: Feedback,
    pub pending: PendingWrites,
    /// The uid, generation and commands that the feedback is about. After an edit, a refused resize is tried again.
    pub subject: (Text, i64, TextMap),
}

/// The writes of one reconcile of the canary `key`.
pub struct Writes<'a> {
    pub context: &'a Context,
    pub input: &'a Input,
    pub key: &'a Key,
    pub memory: &'a mut Memory,
    pub now: Timestamp,
}

impl Writes<'_> {
    pub async fn apply(&mut self, canary: &Versioned<Canary>, decision: &Decision) -> anyhow::Result<()> {
        if !decision.writes.iter().any(|write| matches!(write, Write::Status(_))) {
            self.report(decision);
        }
        let mut version = canary.version.clone();
        let finalizer = |is_wanted| Patch::finalizer(&canary.metadata, FINALIZER, is_wanted);
        let mut resized = Ok(());
        for group in decision.writes.chunk_by(|a, b| matches!((a, b), (Write::Resize(_), Write::Resize(_)))) {
            match &group[0] {
                Write::AddFinalizer => {
                    self.patch_canary(finalizer(true), &mut version).await.context("cannot add the finalizer")?;
                }
                Write::Status(status) => {
                    let patch = Patch::merge(json!({"status": replacing(&json!(canary.status), json!(status))}));
                    self.patch_canary(patch.to("status"), &mut version).await.context("cannot write the status")?;
                    self.report(decision);
                }
                Write::Hold(workload) => self.annotate(workload, Some(&self.key.name)).await?,
                Write::Retarget(retarget) => self.retarget(retarget).await?,
                // One pod that refuses its rollback must not keep an HPA from following the others.
                Write::Resize(_) => resized = self.resize(&resizes(group).collect::<Vec<_>>()).await,
                Write::Release(workload) => self.release(workload).await?,
                Write::RemoveFinalizer => {
                    self.patch_canary(finalizer(false), &mut version).await.context("cannot remove the finalizer")?;
                }
            }
        }
        resized
    }

    pub async fn release(&mut self, workload: &WorkloadRef) -> anyhow::Result<()> {
        self.annotate(workload, None).await
    }

    /// Sends all of them, whatever becomes of some.
    pub async fn resize(&mut self, resizes: &[&Resize]) -> anyhow::Result<()> {
        let (writer, input) = (&self.context.writer, self.input);
        let pods = resizes.iter().filter_map(|resize| Some((*resize, input.pod(&resize.pod)?)));
        let sent = futures::stream::iter(pods).map(|(resize, pod)| async move {
            let patch = Patch::strategic(resize.patch.clone()).to("resize");
            let patch = if resize.purpose == Purpose::Trial { patch.dry_run() } else { patch.if_version(&pod.version) };
            (resize, pod, writer.patch(&Kind::POD, &pod.metadata.key(), patch).await)
        });
        let mut answers = sent.buffer_unordered(RESIZES_AT_ONCE);
        let mut outcome = Ok(());
        while let Some((resize, pod, answer)) = answers.next().await {
            if resize.purpose != Purpose::Trial {
                let track =
                    if pod.may_restart_on_resize() { PendingWrites::track_disruption } else { PendingWrites::track };
                let (cache, version) = (&self.context.caches.pods, Some(pod.version.clone()));
                track(&mut self.memory.pending, cache, pod.metadata.key(), version, &answer);
            }
            let recorded =
                self.record(resize, &pod.metadata, answer).with_context(|| format!("cannot resize pod {}", resize.pod));
            outcome = outcome.and(recorded);
        }
        outcome
    }

    /// A refusal is an answer for the rules to weigh. Only a rollback is never given up.
    fn record(&mut self, resize: &Resize, pod: &Meta, answer: Written) -> anyhow::Result<()> {
        let counters = &self.context.counters;
        let refusal = match answer {
            Ok(None) => return Ok(()),
            Ok(Some(stored)) if resize.took(&stored.decode()?) => {
                counters.resized(resize.purpose, "success");
                if let Some(message) = &resize.message {
                    let message = format!("ResourceCanary {} {message}", self.key.name);
                    self.context.events.publish(Event::normal(
                        &Kind::POD,
                        pod,
                        Reason::ResizedByCanary.to_string(),
                        message,
                    ));
                }
                if resize.purpose == Purpose::Converge {
                    self.publish(
                        false,
                        Reason::PodResized,
                        &format!("pod {} was given the validated values", resize.pod),
                    );
                }
                return Ok(());
            }
            Ok(Some(_)) => "admission changed the values".to_owned(),
            Err(error) if error.is_denial() => error.to_string(),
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

    async fn retarget(&mut self, retarget: &Retarget) -> anyhow::Result<()> {
        let Some(hpa) = self.input.hpa(&retarget.hpa) else { return Ok(()) };
        let (key, patch) = (hpa.metadata.key(), Patch::merge(retarget.patch.clone()).if_version(&hpa.version));
        let answer = self.context.writer.patch(&Kind::HORIZONTAL_POD_AUTOSCALER, &key, patch).await;
        self.memory.pending.track(&self.context.caches.hpas, key, Some(hpa.version.clone()), &answer);
        answer.with_context(|| format!("cannot patch HPA {}", retarget.hpa))?;
        if let Some(message) = &retarget.message {
            self.publish(false, Reason::HpaRetargeted, message);
        }
        Ok(())
    }

    /// Only a release needs the version: it must not take away the hold of a canary that has started since.
    async fn annotate(&mut self, reference: &WorkloadRef, canary: Option<&str>) -> anyhow::Result<()> {
        let Some(workload) = self.input.workload(reference) else { return Ok(()) };
        let patch = Patch::merge(json!({"metadata": {"annotations": {HOLD: canary}}}));
        let patch = if canary.is_some() { patch } else { patch.if_version(&workload.version) };
        let (cache, key) = (self.context.caches.workloads_of(reference.kind), workload.metadata.key());
        let answer = self.context.writer.patch(&reference.kind.kind(), &key, patch).await;
        self.memory.pending.track(cache, key, Some(workload.version.clone()), &answer);
        answer.map(drop).with_context(|| format!("cannot annotate {reference}"))
    }

    async fn patch_canary(&mut self, patch: Patch, version: &mut Version) -> Result<(), ApiError> {
        let answer = self.context.writer.patch(&Canary::KIND, self.key, patch.if_version(version)).await;
        self.memory.pending.track(&self.context.caches.canaries, self.key.clone(), Some(version.clone()), &answer);
        if let Some(stored) = answer? {
            *version = stored.version().into();
        }
        Ok(())
    }

    fn report(&self, decision: &Decision) {
        for event in &decision.events {
            self.publish(event.is_warning, event.reason, &event.message);
        }
        if let Some(outcome) = decision.outcome {
            self.context.counters.judged(outcome, decision.reason);
        }
    }

    fn publish(&self, is_warning: bool, reason: Reason, message: &str) {
        let Some(canary) = self.input.canary(&self.key.name) else { return };
        let event = Event::normal(&Canary::KIND, &canary.metadata, reason.to_string(), message);
        self.context.events.publish(event.warning_if(is_warning));
    }
}

pub fn resizes(writes: &[Write]) -> impl Iterator<Item = &Resize> {
    writes.iter().filter_map(|write| if let Write::Resize(resize) = write { Some(resize) } else { None })
}
