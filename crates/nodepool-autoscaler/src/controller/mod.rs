//! The controller: one pass per pool at a time, and pools never wait for each other.
//!
//! What a process remembers between passes only paces its requests. All else is in the pool's status.

mod account;
mod autoresize;
mod calls;
mod confirm;
mod finalizer;
mod nodes;
mod pass;
mod stored;

use crate::cli::Cli;
use crate::measure::Measure;
use crate::metrics::PoolMetrics;
use crate::provider::AwsEnvironment;
use crate::watch::Caches;
use account::Account;
use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;
use stored::Stored;
use tokio::time::Instant;
use trimtab_core::nodepool::{Ledger, Settings};
use trimtab_core::object::{Key, Kind, Text};
use trimtab_core::storage::StorageClass;
use trimtab_runtime::api::Bare;
use trimtab_runtime::queue::Reconciled;
use trimtab_runtime::{Api, App, Backoff, Cache, Events, Query, Queue, Workers, lock};

/// The least time between two passes over one pool.
const PACE: Duration = Duration::from_secs(1);

/// The queue's key for a round of storage autoresize. No pool can have this name.
const ALL_CLAIMS: &str = "all claims";

pub async fn run(cli: &Cli) -> anyhow::Result<()> {
    let rules = cli.settings()?;
    cli.web.check()?;
    let settings = trimtab_runtime::Settings { events_in_dry_run: true, ..trimtab_runtime::Settings::new(crate::NAME) };
    let mut app = App::start(&cli.common, settings).await?;
    let queue = Queue::default();
    let caches = Caches::start(&mut app, cli, &queue);
    let classes = Cache::new(Query::all(StorageClass::KIND));
    if cli.storage_autoresize {
        app.watch(&classes, Some, |_| {});
        queue.push(Key::cluster_wide(ALL_CLAIMS));
    }
    let context = Context {
        api: app.api.clone(),
        events: app.events.clone(),
        metrics: PoolMetrics::register(&app.metrics, caches.pools.clone()),
        measure: Measure::new(app.api.clone(), caches.clone(), cli.check_interval, &rules),
        caches,
        settings: rules,
        cluster_id: cluster_id(cli, &app.api).await?,
        aws: AwsEnvironment::from_process(cli.aws_imds),
        check_interval: cli.check_interval,
        dry_run: cli.common.dry_run,
        memories: Mutex::default(),
    };
    crate::web::start(&mut app, cli, &context.measure, &context.caches).await?;
    let workers =
        Workers { concurrency: usize::MAX, backoff: Backoff { first: PACE, longest: Duration::from_secs(30) } };
    let reconcile = async |key: Key| match &*key.name {
        ALL_CLAIMS => context.autoresize(&classes).await,
        _ => context.reconcile(&key).await,
    };
    app.run(queue, workers, reconcile).await
}

struct Context {
    api: Api,
    events: Events,
    metrics: PoolMetrics,
    measure: Measure,
    caches: Caches,
    settings: Settings,
    cluster_id: String,
    aws: AwsEnvironment,
    check_interval: Duration,
    dry_run: bool,
    memories: Mutex<BTreeMap<Key, Memory>>,
}

/// What paces the requests for one pool.
#[derive(Default)]
struct Memory {
    uid: Text,
    last_pass: Option<Instant>,
    account: Account,
    /// When each pod's eviction was last refused, by UID.
    refused_evictions: BTreeMap<Text, Instant>,
}

impl Context {
    async fn reconcile(&self, key: &Key) -> Reconciled {
        if self.caches.pools.lookup(key).is_none() {
            lock(&self.memories).remove(key);
            self.metrics.forget(&key.name);
            return Ok(None);
        }
        let mut memory = lock(&self.memories).remove(key).unwrap_or_default();
        let wait = match memory.last_pass.and_then(|last| PACE.checked_sub(last.elapsed())) {
            Some(wait) => Ok(Some(wait)),
            None => self.visit(key, &mut memory).await,
        };
        lock(&self.memories).insert(key.clone(), memory);
        wait?.map(|wait| Ok(Timestamp::now().checked_add(wait)?)).transpose()
    }

    /// Returns how long the pool can be left alone.
    async fn visit(&self, key: &Key, memory: &mut Memory) -> anyhow::Result<Option<Duration>> {
        memory.last_pass = Some(Instant::now());
        // The cache may lag behind our own last write.
        let Some(mut stored) = Stored::read(self, key).await? else { return Ok(None) };
        if memory.uid != stored.pool.metadata.uid {
            *memory =
                Memory { uid: stored.pool.metadata.uid.clone(), last_pass: memory.last_pass, ..Memory::default() };
        }
        // A Node that cannot be read would look like one that has vanished.
        for unreadable in self.caches.nodes.unreadable(None) {
            let (node, error) = (&*unreadable.metadata.name, &unreadable.error);
            let is_ours = stored.pool.status.machines.iter().any(|machine| machine.node.as_deref() == Some(node));
            ensure!(!is_ours, "cannot read the Node {node}: {error}");
        }
        let visited = async {
            if !self.dry_run && !self.take_charge(&mut stored).await? {
                return Ok(None);
            }
            match Ledger::open(stored.pool.clone(), &self.settings, Timestamp::now()) {
                Ok(ledger) => Box::pin(pass::Pass { context: self, memory, stored, ledger }.run()).await.map(Some),
                Err(error) => stored.report_invalid(&error).await.map(|()| None),
            }
        };
        let visited = Box::pin(visited).await;
        if visited.is_err() {
            // What the last list showed may not have been stored.
            memory.account.list_soon();
        }
        match visited {
            // Someone has edited the pool, or deleted it, since it was read.
            Err(error) if error.is_conflict() || error.is_not_found() => Ok(Some(PACE)),
            other => Ok(other?),
        }
    }
}

async fn cluster_id(cli: &Cli, api: &Api) -> anyhow::Result<String> {
    if let Some(id) = &cli.cluster_id {
        return Ok(id.clone());
    }
    let namespace = api.get::<Bare>(&Kind::NAMESPACE, &Key::cluster_wide("kube-system")).await;
    let why = "cannot read the UID of namespace kube-system; --cluster-id can stand in for it";
    Ok(namespace.context(why)?.context(why)?.metadata.uid.to_string())
}
