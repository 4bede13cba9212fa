//! Reconciles one canary: decides, fetches what the decision asks for, and writes.

use crate::apply::{self, Context, Memory, Writes};
use crate::confirm;
use crate::gather::Input;
use crate::prometheus::{Prometheus, result_label};
use anyhow::Context as _;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
use tokio::sync::Semaphore;
use trimtab_core::canary::{self, Action, Canary, Decision, Feedback, Reason};
use trimtab_core::object::Key;
use trimtab_runtime::queue::Reconciled;
use trimtab_runtime::{Api, ApiError, NamespaceLocks, PendingWrites};

/// The wait for a cache that is behind. Its watch usually ends the wait sooner.
const SOON: SignedDuration = SignedDuration::from_secs(1);
/// A budget can gain room, or become readable, without any change that wakes the canary.
const BUDGET_RECHECK: SignedDuration = SignedDuration::from_secs(5);

pub struct Controller {
    api: Api,
    context: Context,
    prometheus: Prometheus,
    settings: RefCell<canary::Settings>,
    memories: RefCell<BTreeMap<Key, Memory>>,
    namespace_locks: NamespaceLocks,
    /// A history is large, for Prometheus and for this process, so one is read at a time.
    history_turn: Semaphore,
}

enum Step {
    Done { recheck_at: Option<Timestamp> },
    NeedsLock,
}

impl Controller {
    pub fn new(api: Api, context: Context, prometheus: Prometheus, settings: canary::Settings) -> Self {
        Self {
            api,
            context,
            prometheus,
            settings: settings.into(),
            memories: RefCell::default(),
            namespace_locks: NamespaceLocks::default(),
            history_turn: Semaphore::new(1),
        }
    }

    pub async fn reconcile(&self, key: Key) -> Reconciled {
        let mut memory = self.memories.borrow_mut().remove(&key).unwrap_or_default();
        let result = self.take_turn(&key, &mut memory).await;
        if self.context.caches.canaries.peek(&key).is_some() {
            self.memories.borrow_mut().insert(key, memory);
        }
        match result {
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_outdated) => Ok(Some(Timestamp::now() + SOON)),
            result => result,
        }
    }

    /// Canaries may share a budget. So one that is about to restart a pod decides again under its namespace's lock, and
    /// keeps that until the cache shows the resize to the others.
    async fn take_turn(&self, key: &Key, memory: &mut Memory) -> Reconciled {
        let mut lock = None;
        loop {
            let step = self.decide_and_apply(key, memory, lock.is_some()).await;
            if lock.is_some() {
                memory.pending.catch_up(PendingWrites::DISRUPTION_WAIT).await;
            }
            match step? {
                Step::Done { recheck_at } => return Ok(recheck_at),
                Step::NeedsLock => lock = Some(self.namespace_locks.acquire(&key.namespace).await),
            }
        }
    }

    async fn decide_and_apply(&self, key: &Key, memory: &mut Memory, has_lock: bool) -> anyhow::Result<Step> {
        let (context, now) = (&self.context, Timestamp::now());
        if !memory.pending.is_caught_up() || !context.caches.store.is_synced() {
            return Ok(Step::Done { recheck_at: Some(now + SOON) });
        }
        let input = match context.caches.canaries.peek(key) {
            Some(it) => {
                Input::gather_for(&context.caches, &key.namespace, it.target_name(), &it.status.selected_pods())
            }
            None => Input::gather_for_admission(&context.caches, &key.namespace),
        };
        let mut writes = Writes { context, input: &input, key, memory, now };
        let Some(canary) = input.canary(&key.name) else {
            context.counters.freed(key, None);
            for workload in input.snapshot().held_by(&key.name) {
                writes.release(&workload).await?;
            }
            return Ok(Step::Done { recheck_at: None });
        };

        let decision = self.decide(canary, &input, &mut writes, now).await?;
        let Decision { action, reason, message, .. } = &decision;
        // It is another canary's turn to read its history. Waiting here would hold a worker that a rollback may need.
        if *action == Action::Analyze {
            return Ok(Step::Done { recheck_at: Some(now + SOON) });
        }
        context.counters.freed(key, Some(decision.freed).filter(|_| !context.writer.is_dry_run()));
        if context.writer.is_dry_run() && !decision.writes.is_empty() {
            tracing::info!(object = %key, %action, %reason, "dry run: {message}");
            return Ok(Step::Done { recheck_at: decision.recheck_at });
        }
        let resizes = || apply::resizes(&decision.writes);
        if !has_lock && resizes().any(|it| input.pod(&it.pod).is_some_and(|pod| pod.may_restart_on_resize())) {
            return Ok(Step::NeedsLock);
        }
        if !confirm::pods(&self.api, &context.caches, &input, &key.namespace, &decision.pods_to_confirm).await? {
            tracing::debug!(object = %key, %action, %reason, "waiting for the cache of pods to catch up");
            return Ok(Step::Done { recheck_at: Some(now + SOON) });
        }
        tracing::debug!(object = %key, %action, %reason, "{message}");
        writes.apply(canary, &decision).await?;
        // A resize that was refused, or that changed nothing, wakes nobody.
        let after_resize = resizes().next().map(|_| now + SOON);
        let after_budget = (*reason == Reason::PdbBlocked).then(|| now + BUDGET_RECHECK);
        Ok(Step::Done { recheck_at: after_resize.or(after_budget.into_iter().chain(decision.recheck_at).min()) })
    }

    /// Decides, and decides again with the answer if the decision has a question.
    async fn decide(
        &self,
        canary: &Canary,
        input: &Input,
        writes: &mut Writes<'_>,
        now: Timestamp,
    ) -> anyhow::Result<Decision> {
        let subject = (canary.metadata.uid.clone(), canary.metadata.generation, canary.metadata.annotations.clone());
        if writes.memory.subject != subject {
            *writes.memory = Memory { subject, ..Memory::default() };
        }
        let snapshot = input.snapshot();
        let decide = |feedback: &Feedback| canary::decide(canary, &snapshot, &self.settings.borrow(), feedback, now);

        let mut decision = decide(&writes.memory.feedback);
        if decision.reason == Reason::ResizeUnsupported && self.settings.borrow().server_minor_version < 34 {
            let upgraded = server_minor_version(&self.api).await?;
            self.settings.borrow_mut().server_minor_version = upgraded;
            decision = decide(&writes.memory.feedback);
        }
        let count = |result: &str| self.context.counters.queries.inc([result]);
        let mut answers = writes.memory.feedback.clone();
        if let Some(query) = &decision.history_query
            && let Ok(_turn) = self.history_turn.try_acquire()
        {
            let history = self.prometheus.history(query).await;
            count(result_label(&history));
            answers.history = Some(history);
            decision = decide(&answers);
        }
        if let Some(trial) = &decision.trial {
            writes.resize(&[trial]).await?;
            let history = answers.history.take();
            answers = writes.memory.feedback.clone();
            answers.history = history;
            decision = decide(&answers);
        }
        if let Some(query) = &decision.query {
            answers.samples = Some(self.prometheus.ask(query, count).await);
            decision = decide(&answers);
        }
        if let Some(query) = &decision.metrics_query {
            answers.series = Some(self.prometheus.metrics(query, count).await);
            decision = decide(&answers);
        }
        Ok(decision)
    }
}

pub async fn server_minor_version(api: &Api) -> anyhow::Result<u32> {
    #[derive(Deserialize)]
    struct Version {
        minor: String,
    }
    let Version { minor } = api.get_path("/version").await.context("cannot read the server's version")?;
    // Managed clusters say `34+`.
    minor.trim_end_matches('+').parse().with_context(|| format!("the server's minor version is {minor:?}"))
}
