//! The running controller: decide, fetch what the decision asks for, write.

use crate::cli::Cli;
use crate::metrics::{self, Counters};
use crate::prometheus::Prometheus;
use crate::view::View;
use crate::watch::Cluster;
use crate::write::{Unseen, Writer};
use crate::{NAME, confirm, webhook};
use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use trimtab_core::canary::{self, Canary, Decision, Feedback, Reason, Write};
use trimtab_core::object::{Key, Text, TextMap};
use trimtab_runtime::queue::Reconciled;
use trimtab_runtime::{Api, ApiError, App, Events, Queue, Settings, Workers};

/// The wait for a cache that is behind. Its watch usually ends the wait sooner.
const SOON: SignedDuration = SignedDuration::from_secs(1);

pub async fn run(cli: &Cli) -> anyhow::Result<()> {
    let prometheus = Prometheus::new(cli.prometheus.clone())?;
    let mut app = App::start(&cli.common, Settings::new(NAME)).await?;
    let mut settings = cli.settings();
    settings.server_minor_version = server_minor_version(&app.api).await?;
    ensure!(settings.server_minor_version >= 33, "resizing pods in place needs Kubernetes 1.33 or later");

    let (cluster, queue) = (Arc::new(Cluster::new(cli.watch.namespace())), Queue::default());
    let counters = Counters::new(&app.metrics);
    let hook = webhook::start(&mut app, cli, &cluster, &counters).await?;
    metrics::publish_gauges(&app.metrics, &cluster, hook.clone());
    cluster.watch(&mut app, &queue, move |workload| hook.iter().for_each(|hook| hook.expect_call(&workload.namespace)));

    let controller = Controller {
        api: app.api.clone(),
        events: app.events.clone(),
        cluster,
        counters,
        prometheus,
        settings: settings.into(),
        dry_run: cli.common.dry_run,
        memories: RefCell::default(),
    };
    // A worker may spend many seconds waiting for Prometheus, and a rollback must not queue behind that.
    let workers = Workers { concurrency: 64, ..Workers::default() };
    app.run(queue, workers, async |key| controller.reconcile(key).await).await
}

pub struct Controller {
    pub api: Api,
    pub events: Events,
    pub counters: Counters,
    cluster: Arc<Cluster>,
    prometheus: Prometheus,
    settings: RefCell<canary::Settings>,
    dry_run: bool,
    memories: RefCell<BTreeMap<Key, Memory>>,
}

/// What is kept of a canary between passes. Losing it costs a repeated request at most.
#[derive(Default)]
pub struct Memory {
    pub feedback: Feedback,
    pub unseen: Vec<Unseen>,
    /// The uid, generation and commands that the feedback is about. After an edit, a refused resize is tried anew.
    subject: (Text, i64, TextMap),
}

impl Controller {
    async fn reconcile(&self, key: Key) -> Reconciled {
        let mut memory = self.memories.borrow_mut().remove(&key).unwrap_or_default();
        let result = self.pass(&key, &mut memory).await;
        if self.cluster.canaries.get(&key).is_some() {
            self.memories.borrow_mut().insert(key, memory);
        }
        match result {
            Err(error) if is_outdated(&error) => Ok(Some(Timestamp::now() + SOON)),
            result => result,
        }
    }

    async fn pass(&self, key: &Key, memory: &mut Memory) -> Reconciled {
        let now = Timestamp::now();
        memory.unseen.retain(|write| write.is_still_unseen(&self.cluster, now));
        if !memory.unseen.is_empty() || !self.cluster.is_known() {
            return Ok(Some(now + SOON));
        }
        let view = self.cluster.view(&key.namespace);
        let mut writer = Writer::new(self, &view, key, memory, now);
        let Some(canary) = view.canary(&key.name) else {
            for workload in view.snapshot().held_by(&key.name).filter(|_| !self.dry_run) {
                writer.release(&workload).await?;
            }
            return Ok(None);
        };

        let decision = self.decide(canary, &view, &mut writer, now).await?;
        let Decision { action, reason, message, .. } = &decision;
        if self.dry_run && !decision.writes.is_empty() {
            tracing::info!(object = %key, %action, %reason, "dry run: {message}");
            return Ok(decision.recheck_at);
        }
        if !confirm::pods(&self.api, &view, &key.namespace, &decision.doubted).await? {
            tracing::debug!(object = %key, %action, %reason, "waiting for the cache of pods to catch up");
            return Ok(Some(now + SOON));
        }
        tracing::debug!(object = %key, %action, %reason, "{message}");
        writer.carry_out(canary, &decision).await?;
        // A resize that was refused, or that changed nothing, wakes nobody.
        let has_resized = decision.writes.iter().any(|write| matches!(write, Write::Resize(_)));
        Ok(if has_resized { Some(now + SOON) } else { decision.recheck_at })
    }

    /// Decides, and decides again with the answer if the decision has a question.
    async fn decide(
        &self,
        canary: &Canary,
        view: &View,
        writer: &mut Writer<'_>,
        now: Timestamp,
    ) -> anyhow::Result<Decision> {
        let subject = (canary.metadata.uid.clone(), canary.metadata.generation, canary.metadata.annotations.clone());
        if writer.memory.subject != subject {
            *writer.memory = Memory { subject, ..Memory::default() };
        }
        let snapshot = view.snapshot();
        let decide = |feedback: &Feedback| canary::decide(canary, &snapshot, &self.settings.borrow(), feedback, now);

        let mut decision = decide(&writer.memory.feedback);
        if decision.reason == Reason::ResizeUnsupported && self.settings.borrow().server_minor_version < 34 {
            let upgraded = server_minor_version(&self.api).await?;
            self.settings.borrow_mut().server_minor_version = upgraded;
            decision = decide(&writer.memory.feedback);
        }
        if let Some(trial) = &decision.trial {
            writer.resize(&[trial]).await?;
            decision = decide(&writer.memory.feedback);
        }
        if let Some(query) = &decision.query {
            let mut feedback = writer.memory.feedback.clone();
            feedback.samples = Some(self.prometheus.ask(query, |result| self.counters.queries.inc([result])).await);
            decision = decide(&feedback);
        }
        Ok(decision)
    }
}

/// Whether a write failed only because its object has changed or gone since the caches saw it.
fn is_outdated(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &ApiError| error.is_conflict() || error.is_not_found())
}

async fn server_minor_version(api: &Api) -> anyhow::Result<u32> {
    #[derive(Deserialize)]
    struct Version {
        minor: String,
    }
    let Version { minor } = api.get_path("/version").await.context("cannot read the server's version")?;
    // Managed clusters say `34+`.
    minor.trim_end_matches('+').parse().with_context(|| format!("the server's minor version is {minor:?}"))
}
