//! One pass of the state machine: what it reads, what it gathers, and how that becomes a decision.

use super::api::{Duration, Fault, Spec, Tokens};
use super::keys;
use super::keys::{FINALIZER, HOLD};
use super::restarts::Restarts;
use super::snapshot::{NoTarget, Target};
use super::{Action, Canary, Decision, Details, Feedback, Notice, Outcome, Phase, Query, Reason};
use super::{Resize, ResourceMap, Snapshot, Status, Write, doubt, idle, pods, progress, result, run};
use crate::clock::Clock;
use crate::condition::{self, Condition};
use crate::pod::Pod;
use jiff::{SignedDuration, Timestamp};
use std::ops::ControlFlow::{self, Break, Continue};

/// What the controller's flags and the server add to every canary's spec.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The Prometheus for canaries that name none.
    pub prometheus_url: Option<String>,
    /// Whether a canary that names another is invalid.
    pub prometheus_url_only: bool,
    /// The time between measurements.
    pub analysis_interval: SignedDuration,
    /// How long figures may be missing before `onMetricsUnavailable` decides.
    pub metrics_grace: SignedDuration,
    /// The 34 of Kubernetes 1.34.
    pub server_minor_version: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            prometheus_url: None,
            prometheus_url_only: false,
            analysis_interval: SignedDuration::from_mins(1),
            metrics_grace: SignedDuration::from_mins(5),
            server_minor_version: 34,
        }
    }
}

/// Makes one pass over a canary.
pub fn decide(
    canary: &Canary,
    snapshot: &Snapshot<'_>,
    settings: &Settings,
    feedback: &Feedback,
    now: Timestamp,
) -> Decision {
    let target = snapshot.target(canary);
    let mut pass = Pass {
        canary,
        spec: &canary.spec,
        snapshot,
        settings,
        feedback,
        now: condition::whole_seconds(now),
        target: target.as_ref(),
        restarts: Restarts::new(snapshot),
        status: canary.status.clone(),
        details: Details::default(),
        trial: None,
        query: None,
        resizes: Vec::new(),
        notices: Vec::new(),
        outcome: None,
        clock: Clock::new(now),
    };
    if let (Ok(target), None) = (&target, &canary.fault) {
        pass.details.step_pods = Some(progress::pods_by_step(&canary.spec, target));
    }
    let Break(verdict) = match canary.status.run() {
        Some(validation) => run::pass(&mut pass, validation.clone()),
        None => idle::pass(&mut pass),
    };
    pass.conclude(verdict)
}

/// A rule either ends the pass or lets the next rule have its say, so `?` reads as "the first that applies".
pub(super) type Flow<T = ()> = ControlFlow<Verdict, T>;

/// A list of rules whose last always applies.
pub(super) type End = Flow<std::convert::Infallible>;

pub(super) struct Verdict {
    action: Action,
    reason: Reason,
    message: String,
    /// Unless given: in a run, the phase as it is; outside, `Blocked` for an error and `Waiting` for a wait.
    phase: Option<Phase>,
}

impl Verdict {
    pub fn new(action: Action, reason: Reason, message: impl Into<String>) -> Self {
        Self { action, reason, message: message.into(), phase: None }
    }

    pub fn then<T>(self, phase: Phase) -> Flow<T> {
        Break(Self { phase: Some(phase), ..self })
    }
}

pub(super) fn wait<T>(reason: Reason, message: impl Into<String>) -> Flow<T> {
    Break(Verdict::new(Action::Wait, reason, message))
}

pub(super) fn error<T>(reason: Reason, message: impl Into<String>) -> Flow<T> {
    Break(Verdict::new(Action::Error, reason, message))
}

/// The annotations by which a user gives a command.
#[derive(Clone, Copy)]
pub(super) enum Command {
    Capture,
    Retry,
    Abort,
}

impl Command {
    pub fn annotation(self) -> &'static str {
        match self {
            Self::Capture => keys::CAPTURE,
            Self::Retry => keys::RETRY,
            Self::Abort => keys::ABORT,
        }
    }
}

pub(super) struct Pass<'a> {
    pub canary: &'a Canary,
    pub spec: &'a Spec,
    pub snapshot: &'a Snapshot<'a>,
    pub settings: &'a Settings,
    pub feedback: &'a Feedback,
    pub now: Timestamp,
    pub target: Result<&'a Target<'a>, &'a NoTarget>,
    pub restarts: Restarts<'a>,

    /// The status as it will be written. `canary.status` stays as it was read.
    pub status: Status,
    pub details: Details,
    pub trial: Option<Resize>,
    pub query: Option<Query>,
    pub resizes: Vec<Resize>,
    notices: Vec<Notice>,
    pub outcome: Option<Outcome>,
    clock: Clock,
}

impl<'a> Pass<'a> {
    /// Whether `deadline` has come. If not, another pass is due then.
    pub fn reached(&mut self, deadline: Timestamp) -> bool {
        !self.clock.is_before(deadline)
    }

    pub fn elapsed(&mut self, duration: Duration, since: Timestamp) -> bool {
        self.reached(duration.after(since))
    }

    /// The command's token, if it has not been obeyed yet.
    pub fn new_token(&self, command: Command) -> Option<&'a str> {
        let Tokens { capture, retry, abort } = &self.status.tokens;
        let obeyed = match command {
            Command::Capture => capture,
            Command::Retry => retry,
            Command::Abort => abort,
        };
        let token = self.canary.metadata.annotations.get(command.annotation())?;
        (!token.is_empty() && obeyed.as_deref() != Some(token)).then_some(token)
    }

    /// Records the command's token as obeyed, and tells whether it was new.
    pub fn obey(&mut self, command: Command) -> bool {
        let Some(token) = self.new_token(command) else { return false };
        let Tokens { capture, retry, abort } = &mut self.status.tokens;
        *match command {
            Command::Capture => capture,
            Command::Retry => retry,
            Command::Abort => abort,
        } = Some(token.to_owned());
        true
    }

    /// What makes the canary invalid, the controller's flags considered.
    pub fn fault(&self) -> Option<String> {
        if let Some(Fault::Spec(fault) | Fault::Status(fault)) = &self.canary.fault {
            return Some(fault.clone());
        }
        let url = self.spec.throttling()?.prometheus.url.as_ref()?;
        (self.settings.prometheus_url_only && !self.settings.is_own_prometheus(url)).then(|| {
            format!(
                "spec.analysis.cpuThrottling.prometheus.url is {url}; only the controller's own is allowed, so omit it"
            )
        })
    }

    /// The target pods that a resize may begin on, in the order in which they are taken.
    pub fn eligible(&mut self, target: &Target<'a>) -> Vec<&'a Pod> {
        let delay = self.spec.rollout.initial_delay;
        let calm = target.pods.iter().copied().filter(|pod| pods::resize_condition(pod).is_none());
        calm.filter(|pod| pods::ready_since(pod).is_some_and(|since| self.elapsed(delay, since))).collect()
    }

    pub fn min_ready_pods(&self, target: &Target<'_>) -> usize {
        let safety = &self.spec.safety;
        let alone = safety.allow_single_replica_workload && target.workload.replicas() == 1;
        if alone { 1 } else { count(safety.min_ready_pods) }
    }

    pub fn require_ready_pods(&self, target: &Target<'_>) -> Flow {
        let (ready, needed) = (target.ready_pods(), self.min_ready_pods(target));
        if ready < needed {
            return wait(
                Reason::NotEnoughReadyPods,
                format!("{ready} pods are Ready; safety.minReadyPods is {needed}"),
            );
        }
        Continue(())
    }

    pub fn show_candidate(&mut self, baseline: &ResourceMap, candidate: &ResourceMap, revision: &str) {
        self.details.baseline = Some(baseline.clone());
        self.details.candidate = Some(candidate.clone());
        self.details.revision = Some(revision.to_owned());
        self.status.recommendation.current_revision = Some(revision.to_owned());
    }

    pub fn show_pods<'p>(&mut self, pods: impl IntoIterator<Item = &'p Pod>) {
        let mut names: Vec<_> = pods.into_iter().map(|pod| pod.metadata.name.clone()).collect();
        names.sort();
        self.details.pod_count = Some(names.len());
        self.details.pods = Some(names);
    }

    pub fn note(&mut self, reason: Reason, message: impl Into<String>) {
        self.notices.push(Notice { is_warning: false, reason, message: message.into() });
    }

    pub fn warn(&mut self, reason: Reason, message: impl Into<String>) {
        self.notices.push(Notice { is_warning: true, reason, message: message.into() });
    }

    pub fn set_condition(&mut self, r#type: &str, holds: bool, reason: Reason, message: &str) {
        let condition = Condition::new(r#type, holds, reason.to_string(), message, self.canary.metadata.generation);
        condition::set(&mut self.status.conditions, condition, self.now);
    }

    /// Whether the condition, as it was read, gave this reason.
    pub fn said(&self, r#type: &str, reason: Reason) -> bool {
        self.canary.status.condition(r#type).is_some_and(|condition| condition.reason == reason.to_string())
    }

    fn conclude(mut self, verdict: Verdict) -> Decision {
        let Verdict { action, reason, message, phase } = verdict;
        let phase = phase.unwrap_or(match action {
            _ if self.canary.status.run().is_some() => self.status.phase,
            Action::Error => Phase::Blocked,
            _ => Phase::Waiting,
        });
        if phase == Phase::Blocked && !(self.canary.status.phase == phase && self.said("Ready", reason)) {
            self.warn(Reason::Blocked, format!("{reason}: {message}"));
        }
        self.report(phase, reason, &message);
        let (doubted, writes) = (doubt::doubted(&self.canary.status, &self.status), self.writes());
        let Self { details, trial, query, notices, outcome, clock, .. } = self;
        let recheck_at = clock.recheck_at();
        let details = Details { phase, ..details };
        Decision { action, reason, message, details, trial, query, doubted, writes, notices, outcome, recheck_at }
    }

    fn report(&mut self, phase: Phase, reason: Reason, message: &str) {
        self.status.phase = phase;
        self.status.observed_generation = Some(self.canary.metadata.generation);
        self.status.progress = progress::summary(&self.status, self.details.step_pods.as_deref());
        let ready = !matches!(phase, Phase::Blocked | Phase::Failed | Phase::RollbackStuck);
        self.set_condition("Ready", ready, reason, message);
        self.set_condition("Progressing", phase.is_run(), reason, message);
        self.set_condition("Validated", self.status.recommendation.validated_resources.is_some(), reason, message);
        result::report_persistence(self, reason, message);
    }

    /// Intent is stored before it is acted on, and nothing is let go before the status says that the run is over.
    fn writes(&mut self) -> Vec<Write> {
        let Canary { metadata, status: before, fault, .. } = self.canary;
        if matches!(fault, Some(Fault::Status(_))) {
            return Vec::new();
        }
        let has_finalizer = metadata.has_finalizer(FINALIZER);
        let is_leaving = metadata.is_terminating() && before.run().is_none();
        let status = (self.status != *before && !is_leaving).then(|| Write::Status(Box::new(self.status.clone())));
        let resizes = std::mem::take(&mut self.resizes).into_iter().map(Write::Resize);

        if !self.status.phase.is_run() {
            let releases = self.snapshot.held_by(&metadata.name).map(Write::Release);
            let finalizer = has_finalizer.then_some(Write::RemoveFinalizer);
            return status.into_iter().chain(releases).chain(finalizer).chain(resizes).collect();
        }
        let finalizer = (!has_finalizer && !metadata.is_terminating()).then_some(Write::AddFinalizer);
        let hold = self.target.ok().filter(|target| {
            target.workload.metadata.annotations.get(HOLD) != Some(&metadata.name)
                && idle::rival(self, target).is_none()
        });
        let hold = hold.map(|target| Write::Hold(target.reference.clone()));
        let recorded = finalizer.into_iter().chain(status);
        if matches!(self.status.phase, Phase::RollingBack | Phase::RollbackStuck) {
            // A workload that cannot be annotated must not keep its pods from being restored.
            recorded.chain(resizes).chain(hold).collect()
        } else {
            recorded.chain(hold).chain(resizes).collect()
        }
    }
}

/// A count from the spec, which is known not to be negative.
pub(super) fn count(number: i32) -> usize {
    usize::try_from(number).unwrap_or_default()
}
