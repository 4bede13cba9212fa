//! The work queue: watches push keys, timers push them again, and workers reconcile them.

mod state;

use crate::metrics::common::{RECONCILE_DURATION, RECONCILES};
use crate::{ApiError, Backoff, Metrics, lock};
use futures::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use state::QueueState;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

const PAUSE_POLL: Duration = Duration::from_millis(100);

/// The result of a reconcile: when to reconcile the key again even if no object changes. The queue logs an error and
/// retries the key with back-off, no sooner than any `Retry-After`.
pub type Reconciled = anyhow::Result<Option<Timestamp>>;

/// The concurrency and the retries of a queue.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// How many keys are reconciled at once.
    pub concurrency: usize,
    /// The wait before a failed key is tried again.
    pub backoff: Backoff,
}

impl Default for Workers {
    fn default() -> Self {
        Self {
            concurrency: 8,
            backoff: Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(30) },
        }
    }
}

/// Keys that need a reconcile. Clones share them.
#[derive(Clone)]
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    state: Mutex<QueueState<K>>,
    pushed: Notify,
    /// When the queue became busy or last finished a reconcile. It is `None` while the queue is idle.
    progress_at: Mutex<Option<Instant>>,
}

impl<K: Clone + Ord> Default for Queue<K> {
    fn default() -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(QueueState::new()),
            pushed: Notify::new(),
            progress_at: Mutex::default(),
        }))
    }
}

impl<K: Clone + Ord> Queue<K> {
    /// Asks for one reconcile of `key` that starts after this call.
    pub fn push(&self, key: K) {
        lock(&self.0.state).push(key);
        self.0.pushed.notify_one();
    }

    pub fn extend(&self, keys: impl IntoIterator<Item = K>) {
        keys.into_iter().for_each(|key| self.push(key));
    }

    /// How long the queue has been busy without finishing a reconcile.
    pub(crate) fn stalled_for(&self) -> Duration {
        lock(&self.0.progress_at).map_or(Duration::ZERO, |at| at.elapsed())
    }
}

impl<K: Clone + Display + Ord> Queue<K> {
    /// Reconciles keys until `stop` resolves, then waits for the running reconciles. It starts none while `is_paused`.
    pub(crate) async fn work(
        &self,
        workers: Workers,
        metrics: &Metrics,
        reconcile: impl AsyncFn(K) -> Reconciled,
        is_paused: impl Fn() -> bool,
        stop: impl Future<Output = ()>,
    ) {
        let count = metrics.counter(&RECONCILES);
        let time = metrics.histogram(&RECONCILE_DURATION);
        let work_on = async |key: K| {
            let start = Instant::now();
            let outcome = reconcile(key.clone()).await;
            let result = if outcome.is_ok() { "success" } else { "error" };
            count.inc([result]);
            time.observe([result], start.elapsed());
            self.record(key, outcome, workers.backoff);
        };

        let mut running = FuturesUnordered::new();
        let mut stop = std::pin::pin!(stop);
        loop {
            let wait = {
                let mut state = lock(&self.0.state);
                let wait = state.advance(Timestamp::now(), Instant::now());
                let is_paused = is_paused();
                let free = if is_paused { 0 } else { workers.concurrency.saturating_sub(running.len()) };
                running.extend(std::iter::from_fn(|| state.start_next()).take(free).map(&work_on));
                let mut progress_at = lock(&self.0.progress_at);
                *progress_at = if state.is_idle() || (is_paused && running.is_empty()) {
                    None
                } else {
                    progress_at.or(Some(Instant::now()))
                };
                if is_paused { PAUSE_POLL } else { wait }
            };
            tokio::select! {
                biased;
                () = &mut stop => break,
                // A reconcile that writes nothing never yields, and would starve the watches and the webhook.
                Some(()) = running.next() => tokio::task::yield_now().await,
                () = self.0.pushed.notified() => {}
                () = sleep(wait) => {}
            }
        }
        running.count().await;
    }

    fn record(&self, key: K, outcome: Reconciled, backoff: Backoff) {
        *lock(&self.0.progress_at) = None;
        match outcome {
            Ok(recheck_at) => lock(&self.0.state).succeed(key, recheck_at),
            Err(error) => {
                tracing::warn!(object = %key, error = format!("{error:#}"), "reconcile failed; it will be retried");
                lock(&self.0.state).fail(key, backoff, ApiError::retry_after_in(&error), Instant::now());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    #[tokio::test(start_paused = true)]
    async fn a_slow_or_failing_key_delays_no_other_and_work_in_progress_ends() {
        let (queue, log) = (Queue::default(), RefCell::new(Vec::new()));
        queue.extend(["slow", "failing", "good"]);
        let reconcile = async |key| {
            if key == "slow" {
                sleep(Duration::from_secs(60)).await;
            }
            let first_time = !log.borrow().contains(&key);
            log.borrow_mut().push(key);
            anyhow::ensure!(key != "failing" || !first_time, "refused");
            Ok(None)
        };
        queue.work(Workers::default(), &Metrics::default(), reconcile, || false, sleep(Duration::from_secs(10))).await;
        assert_eq!(*log.borrow(), ["failing", "good", "failing", "slow"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_keeps_the_keys_and_is_no_stall() {
        let (queue, start, log) = (Queue::default(), Instant::now(), RefCell::new(Vec::new()));
        queue.push("waiting");
        let reconcile = async |_| {
            log.borrow_mut().push((start.elapsed().as_secs(), queue.stalled_for().as_secs()));
            Ok(None)
        };
        let is_paused = || start.elapsed() < Duration::from_secs(20);
        queue.work(Workers::default(), &Metrics::default(), reconcile, is_paused, sleep(Duration::from_secs(30))).await;
        assert_eq!(*log.borrow(), [(20, 0)]);
    }
}
