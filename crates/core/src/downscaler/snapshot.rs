//! One workload with everything that its decision reads, parsed once and then asked about any instant.

use super::cluster::Cluster;
use super::config::Config;
use super::decision::{Action, Decision, Reason};
use super::scope::{self, Level, Problem, Scope, Scopes};
use super::setting::{Setting, Value};
use super::state::State;
use super::table::ScopeTable;
use super::timespan::rfc3339;
use super::verdict::{self, EXCLUSIONS, Verdict};
use super::workload::{Target, Workload};
use super::{change, claims};
use crate::clock::Clock;
use crate::object::{IntOrString, Kind, TextMap};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use std::ops::Range;
use std::sync::Arc;

/// How far ahead the next change is looked for.
const HORIZON: SignedDuration = SignedDuration::from_hours(366 * 24);
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The input of a decision.
pub struct Snapshot<'a> {
    pub(super) config: &'a Config,
    pub(super) workload: Workload,
    namespace: TextMap,
    /// The error is a verdict that no instant changes.
    pub(super) values: Result<Values, Verdict>,
    pub(super) state: Result<Option<State>, Problem>,
    pub(super) autoscalers: Vec<Arc<Workload>>,
    /// What this autoscaler scales, with that object's own exclusions.
    pub(super) target: Option<(Target, Result<Scope, Problem>)>,
    /// The verdict in place of a sleep that could delete PersistentVolumeClaims.
    pub(super) claims_at_risk: Option<Verdict>,
    /// This Job's CronJob.
    pub(super) parent: Option<Box<Self>>,
}

/// The annotations of a workload and its Namespace, and what follows from them at any time.
pub(super) struct Values {
    namespace: Scope,
    workload: Scope,
    pub replicas: IntOrString,
    pub grace_ends: Option<Timestamp>,
}

impl<'a> Snapshot<'a> {
    /// Gathers what the decision on `workload` reads.
    pub fn new(config: &'a Config, cluster: &dyn Cluster, workload: &Workload) -> Self {
        let namespace = cluster.namespace(&workload.meta.namespace);
        let values = verdict::out_of_reach(config, workload)
            .map_or_else(|| Ok(Values::read(config, &namespace, workload)?), Err);
        let parent =
            workload.parent().filter(|_| config.includes_kind(&Kind::CRON_JOB)).and_then(|id| cluster.workload(&id));
        let mut snapshot = Self {
            config,
            workload: workload.clone(),
            namespace,
            values,
            state: State::of(workload),
            autoscalers: cluster.autoscalers(&workload.id()),
            target: None,
            claims_at_risk: claims::objection(cluster, workload),
            parent: parent.map(|parent| Box::new(Self::new(config, cluster, &parent))),
        };
        snapshot.target = workload.target.as_ref().and_then(|id| {
            let exclusions = cluster.workload(id).map(|target| snapshot.own_exclusions(&target));
            Some((id.clone(), exclusions.or_else(|| cluster.may_hide(id).then(|| Err(Problem::unreadable(id))))?))
        });
        snapshot
    }

    /// The same, for a workload that gets no grace period however new it is.
    #[must_use]
    pub fn without_grace(mut self) -> Self {
        self.values.iter_mut().for_each(|values| values.grace_ends = None);
        self.parent = self.parent.map(|parent| Box::new(parent.without_grace()));
        self
    }

    /// What should be true of the workload at `now`, and the write that makes it so.
    pub fn decide(&self, now: Timestamp) -> Decision {
        let horizon = now.saturating_add(HORIZON).unwrap_or(now);
        let mut timeline = self.timeline(now..horizon);
        let (_, verdict) = timeline.next().expect("a timeline has its start");
        let next_change = timeline.find(|(_, later)| later.action != verdict.action).map(|(at, _)| at);

        let included = self.config.resources.iter().any(|resource| resource.includes(&self.workload))
            || self.as_child(&Clock::new(now)).is_some();
        let state = self.state.as_ref().ok().and_then(Option::as_ref);
        let replicas = self.values.as_ref().map_or(&IntOrString::Int(0), |values| &values.replicas);
        let change = match verdict.action {
            Action::Down if included => change::sleep(&self.workload, state, replicas, self.config.state_format),
            Action::Up if included => change::wake(&self.workload, state),
            _ => None,
        };
        let warnings = self.warnings(&verdict, now);
        let Verdict { action, reason, message } = verdict;
        Decision {
            action,
            reason,
            message,
            change,
            next_change,
            recheck_at: next_change.unwrap_or(horizon),
            warnings,
            included,
        }
    }

    /// Which scope supplies each value at `now`; `None` if the decision ends before values are looked at.
    pub fn table(&self, now: Timestamp) -> Option<ScopeTable> {
        Some(ScopeTable::new(self.scopes(self.values.as_ref().ok()?), now))
    }

    /// The stretches of `period` in which the workload is asleep, if nothing but time changes.
    pub fn asleep_during(&self, period: Range<Timestamp>) -> Vec<Range<Timestamp>> {
        // Between periods a workload stays as the last one left it, so start a week early.
        let lead_in = period.start.saturating_sub(WEEK).unwrap_or(period.start);
        let mut since = self.workload.original().map(|_| lead_in);
        let mut stretches = Vec::new();
        for (at, verdict) in self.timeline(lead_in..period.end) {
            match verdict.action {
                Action::Down => since = since.or(Some(at)),
                Action::Up => stretches.extend(since.take().map(|since| since..at)),
                Action::Ignore | Action::Excluded | Action::Error => {}
            }
        }
        stretches.extend(since.map(|since| since..period.end));
        stretches
            .into_iter()
            .map(|stretch| stretch.start.max(period.start)..stretch.end)
            .filter(|stretch| !stretch.is_empty())
            .collect()
    }

    /// The zone that its schedule is written in.
    pub fn zone(&self) -> &TimeZone {
        let scopes = self.values.as_ref().ok().map(|values| self.scopes(values));
        let mut zones = Setting::Downtime.group().iter().filter_map(|setting| scopes?.get(*setting)?.spans()?.zone());
        zones.next().or(self.parent.as_deref().map(Self::zone)).unwrap_or(&self.config.span_defaults.zone)
    }

    /// The verdict at the start of `period`, and at each later instant of it at which the verdict could change.
    fn timeline(&self, period: Range<Timestamp>) -> impl Iterator<Item = (Timestamp, Verdict)> {
        let mut next = Some(period.start);
        std::iter::from_fn(move || {
            let at = next?;
            let clock = Clock::new(at);
            let verdict = self.verdict(&clock);
            next = clock.recheck_at().filter(|edge| *edge <= period.end);
            Some((at, verdict))
        })
    }

    pub(super) fn scopes<'s>(&'s self, values: &'s Values) -> Scopes<'s> {
        scopes(self.config, &values.namespace, &values.workload)
    }

    /// The exclusions in an object's own annotations.
    pub(super) fn own_exclusions(&self, workload: &Workload) -> Result<Scope, Problem> {
        Scope::annotated(
            Level::Workload,
            &workload.meta.annotations,
            &EXCLUSIONS.map(|(setting, _)| setting),
            &self.config.span_defaults,
        )
    }

    fn warnings(&self, verdict: &Verdict, now: Timestamp) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut wakes_later = matches!(verdict.reason, Reason::GracePeriod | Reason::ClaimsWouldBeDeleted);
        if verdict.reason == Reason::ClaimsWouldBeDeleted {
            warnings.push(format!("it will never sleep: {}", verdict.message));
        }
        if self.values.is_ok() || verdict.action == Action::Error {
            warnings.extend(scope::unknown_keys(Level::Namespace, &self.namespace));
            warnings.extend(scope::unknown_keys(Level::Workload, &self.workload.meta.annotations));
        }
        if let Ok(values) = &self.values {
            let scopes = self.scopes(values);
            warnings.extend(values.namespace.warnings().chain(values.workload.warnings()));
            let excluder = scopes.excluder(Setting::Exclude, &Clock::new(now));
            if let Some(entry) = values
                .workload
                .get(Setting::Exclude)
                .filter(|_| excluder.is_some_and(|scope| scope.level == Level::Namespace))
            {
                warnings.push(format!(
                    "{entry} does not undo the Namespace's exclusion, unless --exclusion-mode is most-specific"
                ));
            }
            if let Some((_, rival)) =
                self.rival_autoscaler(&values.replicas).filter(|(reason, _)| *reason == verdict.reason)
                && !self.config.includes_kind(&rival.kind.kind)
            {
                warnings.push(format!("it will never sleep: {}", verdict.message));
            }
            wakes_later |= verdict.reason == Reason::OutsidePeriods && scopes.get(Setting::UpscalePeriod).is_some();
        }
        if matches!(verdict.action, Action::Ignore | Action::Excluded)
            && self.workload.original().is_some()
            && !wakes_later
        {
            warnings
                .push(format!("it is asleep and nothing is waking it ({}); `downscaler restore` does", verdict.reason));
        }
        warnings
    }
}

impl Values {
    fn read(config: &Config, namespace: &TextMap, workload: &Workload) -> Result<Self, Problem> {
        let read = |level, annotations| Scope::annotated(level, annotations, Setting::ALL, &config.span_defaults);
        let (own, namespace) = (read(Level::Workload, &workload.meta.annotations)?, read(Level::Namespace, namespace)?);
        let deployed = deployment_time(config, workload)?;
        own.check_compatible()?;
        namespace.check_compatible()?;

        let scopes = scopes(config, &namespace, &own);
        let value = |setting| scopes.get(setting).map(|entry| entry.value.clone());
        let (Some(Value::Replicas(replicas)), Some(Value::Duration(grace))) =
            (value(Setting::Replicas), value(Setting::GracePeriod))
        else {
            unreachable!("the Default scope sets both")
        };
        let grace_ends = deployed.and_then(|deployed| deployed.saturating_add(grace).ok());
        Ok(Self { namespace, workload: own, replicas, grace_ends })
    }
}

fn scopes<'a>(config: &'a Config, namespace: &'a Scope, workload: &'a Scope) -> Scopes<'a> {
    let [default, environment, cli] = &config.scopes;
    Scopes { all: [default, environment, cli, namespace, workload], exclusion_mode: config.exclusion_mode }
}

fn deployment_time(config: &Config, workload: &Workload) -> Result<Option<Timestamp>, Problem> {
    let annotation =
        config.deployment_time_annotation.as_deref().and_then(|key| Some((key, workload.annotation(key)?)));
    let Some((key, text)) = annotation else { return Ok(workload.meta.creation_timestamp) };
    let invalid = || {
        Problem::invalid(
            Level::Workload.describe(key),
            text,
            "it must be an RFC 3339 time",
            Setting::ExcludeUntil.example(),
        )
    };
    rfc3339(text).map(Some).ok_or_else(invalid)
}
