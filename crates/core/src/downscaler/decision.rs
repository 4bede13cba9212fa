//! The decision for one workload: what the rules say now, the write that follows, and when they next say otherwise.

use super::change::{self, Change};
use super::reason::{Action, Reason, Verdict};
use super::scope::{self, Level};
use super::setting::Setting;
use super::snapshot::Snapshot;
use super::table::ScopeTable;
use crate::clock::Clock;
use crate::object::IntOrString;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use std::ops::Range;

/// How far ahead the next change is looked for.
const HORIZON: SignedDuration = SignedDuration::from_hours(366 * 24);
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The outcome for one workload.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// What should be true of it.
    pub action: Action,
    /// Why, in a word.
    pub reason: Reason,
    /// Why, for people.
    pub message: String,
    /// The write that makes it so, if one is needed.
    pub change: Option<Change>,
    /// When `action` next differs with all objects unchanged; `None` if not within 366 days.
    pub next_change: Option<Timestamp>,
    /// When to decide again if nothing else happens.
    pub recheck_at: Timestamp,
    /// What is allowed but unlikely to be meant.
    pub warnings: Vec<String>,
    /// False if its kind is not included and it does not follow a CronJob: then nothing is to be done or said.
    pub included: bool,
}

impl Snapshot<'_> {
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
