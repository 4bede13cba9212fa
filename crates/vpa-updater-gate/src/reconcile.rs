//! One pass for one VPA: decide from the caches; if that would act, read anew and decide again; then act.
//!
//! The queue never runs two passes for one VPA at once, so the second reading shows all that the updater has done to
//! its pods.

use crate::calls;
use crate::cli::Cli;
use crate::custom::CustomKinds;
use crate::gather::{Gathered, Gatherer, KeptScale};
use crate::metrics::Metrics;
use crate::pacer::Pacer;
use crate::report::{self, Told};
use crate::source::Source;
use crate::turns::Turns;
use crate::watch::Caches;
use anyhow::Context;
use jiff::Timestamp;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use trimtab_core::object::{Key, Text};
use trimtab_core::vpa::{Decision, History, Outcome, Pass, Reason, Settings, Vpa};
use trimtab_runtime::queue::Reconciled;
use trimtab_runtime::{Api, App, Backoff, Events, Queue, lock};

/// The wait after a pod turned out to have changed. It grows only if the API server keeps saying so.
const AFTER_CONFLICT: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(30) };
/// The wait for a budget whose pods are ahead of its status.
const UNSETTLED: Duration = Duration::from_secs(5);

pub struct Updater {
    api: Api,
    events: Events,
    metrics: Metrics,
    settings: Settings,
    dry_run: bool,
    gatherer: Gatherer,
    pacer: Mutex<Pacer>,
    memories: Mutex<BTreeMap<Key, Memory>>,
    /// Taken from reading to acting by a contested pass, since one budget or LeaderWorkerSet can have several VPAs.
    turns: Turns,
}

/// What is kept of a VPA from one pass to the next.
#[derive(Default)]
struct Memory {
    uid: Text,
    history: History,
    told: Told,
    scale: Option<KeptScale>,
    conflicts: u32,
}

impl Updater {
    pub fn new(app: &App, cli: &Cli, settings: Settings, caches: Arc<Caches>, queue: Queue<Key>) -> Self {
        let (api, interval) = (app.api.clone(), settings.rest);
        let custom = CustomKinds::new(api.clone(), interval);
        Self {
            gatherer: Gatherer { caches, custom, scale_lifetime: interval },
            api,
            events: app.events.clone(),
            metrics: Metrics::register(&app.metrics, interval),
            settings,
            dry_run: cli.common.dry_run,
            pacer: Mutex::new(Pacer::new(cli.update_rate(), queue, Timestamp::now())),
            memories: Mutex::default(),
            turns: Turns::default(),
        }
    }

    pub async fn reconcile(&self, key: Key) -> Reconciled {
        let memory = lock(&self.memories).remove(&key);
        let Some(vpa) = self.gatherer.caches.vpas.get(&key) else {
            lock(&self.pacer).withdraw(&key);
            self.metrics.forget(&key);
            return Ok(None);
        };
        let uid = &vpa.metadata.uid;
        let mut memory = memory
            .filter(|memory| memory.uid == *uid)
            .unwrap_or_else(|| Memory { uid: uid.clone(), ..Memory::default() });

        let started = Instant::now();
        let passed = self.pass(&key, &mut memory).await.inspect_err(|_| lock(&self.pacer).withdraw(&key));
        self.metrics.time_pass(started.elapsed());
        let stored = self.store_round(&vpa, &mut memory.history).await;
        lock(&self.memories).insert(key, memory);
        // An error brings the VPA back within half a minute, which then does for a timer too.
        stored.and(passed)
    }

    async fn pass(&self, key: &Key, memory: &mut Memory) -> Reconciled {
        let mut source = Source::cached(&self.api, &self.gatherer.caches, key);
        let Some((mut gathered, mut pass)) = self.decide(&mut source, memory).await? else { return Ok(None) };
        let mut _turn = None;
        if pass.actions().next().is_some() && !self.dry_run {
            if gathered.is_contested {
                _turn = Some(self.turns.take(&key.namespace).await);
            }
            let Some(fresh) = self.decide(&mut source.anew().await?, memory).await? else { return Ok(None) };
            (gathered, pass) = fresh;
        }
        // Nothing is awaited between the offer of tokens and this, so no other pass can have taken them.
        let next_token = lock(&self.pacer).charge(&pass);
        memory.history.observe(&pass);
        self.metrics.observe(&pass);
        let next_event = report::refusals(&self.events, &pass, &mut memory.told);

        if pass.actions().next().is_none() {
            let is_blocked = pass.decisions.iter().any(|decision| decision.reason == Reason::PdbBlocked);
            let next_count = (is_blocked && gathered.is_unsettled).then(|| Timestamp::now() + UNSETTLED);
            let timers = [pass.recheck_at, gathered.recheck_at, next_token, next_event, next_count];
            return Ok(timers.into_iter().flatten().min());
        }
        // The calls change the history, and so the decisions. The next pass reports them and sets the timers.
        let last = self.act(&gathered, &pass, &mut memory.history).await;
        memory.conflicts = if last == Outcome::Outdated { memory.conflicts.saturating_add(1) } else { 0 };
        let wait = if memory.conflicts > 0 { AFTER_CONFLICT.after(memory.conflicts) } else { Duration::ZERO };
        Ok(Some(Timestamp::now() + wait))
    }

    /// `None` if the VPA is gone, or is no longer the one that `memory` belongs to. Its watch is about to say so.
    async fn decide(&self, source: &mut Source<'_>, memory: &mut Memory) -> anyhow::Result<Option<(Gathered, Pass)>> {
        let gathered = self.gatherer.gather(source, &mut memory.scale).await?;
        Ok(gathered.filter(|gathered| gathered.vpa.metadata.uid == memory.uid).map(|gathered| {
            let now = Timestamp::now();
            let tokens = lock(&self.pacer).offer(source.key, now);
            let pass = gathered.snapshot.pass(&gathered.vpa, &memory.history, &self.settings, tokens, now);
            (gathered, pass)
        }))
    }

    /// Takes the actions of `pass` until one leaves it unsure of the pods, and returns the last outcome.
    async fn act(&self, gathered: &Gathered, pass: &Pass, history: &mut History) -> Outcome {
        let (mut actions, mut outcome) = (pass.actions(), Outcome::Done);
        for decision in actions.by_ref() {
            let called_at = Timestamp::now();
            outcome = self.call(gathered, decision).await;
            history.record(pass, decision, &outcome, &self.settings, called_at);
            if !matches!(outcome, Outcome::Done | Outcome::Unknown) {
                lock(&self.pacer).refund(decision.action);
            }
            if matches!(outcome, Outcome::Unknown | Outcome::Outdated) {
                break;
            }
            // At once, so that a crash later in the pass does not lose the brake. A failure is retried after the pass.
            self.store_round(&pass.vpa, history).await.ok();
        }
        actions.for_each(|left| lock(&self.pacer).refund(left.action));
        outcome
    }

    async fn call(&self, Gathered { vpa, versions, .. }: &Gathered, decision: &Decision) -> Outcome {
        let pod = &decision.pod.metadata;
        if self.dry_run {
            tracing::info!(pod = %pod.key(), "dry run: would {}; {}", decision.action.as_str(), decision.message);
            return Outcome::Done;
        }
        let outcome = calls::update(&self.api, decision, &versions[&pod.name]).await;
        self.metrics.count(&vpa.metadata.key(), decision.action, &outcome);
        if outcome == Outcome::Done {
            report::update(&self.events, vpa, decision);
        }
        outcome
    }

    async fn store_round(&self, vpa: &Vpa, history: &mut History) -> anyhow::Result<()> {
        let Some(round) = history.unstored_round() else { return Ok(()) };
        if !self.dry_run {
            calls::store_round(&self.api, vpa, round).await.context("cannot write the loop brake's annotation")?;
        }
        history.mark_round_stored();
        Ok(())
    }
}
