//! Decides which key is reconciled next. It reads no clock: the caller passes the time in.

use crate::Backoff;
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;
use tokio::time::Instant;

/// The longest sleep. Sleeps use the monotonic clock, which misses a wall-clock jump or a suspended machine.
const WALL_CLOCK_CHECK: Duration = Duration::from_secs(30);

/// A key is queued at most once, and never handed out while it is being worked on.
pub(super) struct QueueState<K> {
    ready: VecDeque<K>,
    /// The keys in `ready`, plus the running or throttled keys that were pushed again.
    queued: BTreeSet<K>,
    running: BTreeSet<K>,
    timers: Timers<Timestamp, K>,
    retries: Timers<Instant, K>,
    failures: BTreeMap<K, u32>,
    /// The keys that must wait for a `Retry-After` from the API server.
    throttled: Timers<Instant, K>,
}

impl<K: Clone + Ord> QueueState<K> {
    pub fn new() -> Self {
        Self {
            ready: VecDeque::new(),
            queued: BTreeSet::new(),
            running: BTreeSet::new(),
            timers: Timers::new(),
            retries: Timers::new(),
            failures: BTreeMap::new(),
            throttled: Timers::new(),
        }
    }

    pub fn push(&mut self, key: K) {
        if self.queued.insert(key.clone()) && !self.running.contains(&key) && !self.throttled.has(&key) {
            self.ready.push_back(key);
        }
    }

    /// Queues the keys that are due, and returns how long the caller may sleep.
    pub fn advance(&mut self, wall: Timestamp, now: Instant) -> Duration {
        while let Some(key) = self.throttled.pop_due(now) {
            self.ready.extend(self.queued.contains(&key).then_some(key));
        }
        while let Some(key) = self.timers.pop_due(wall).or_else(|| self.retries.pop_due(now)) {
            self.push(key);
        }
        let timer = self.timers.next().map(|at| wall.duration_until(at).unsigned_abs());
        let retry = self.retries.next().into_iter().chain(self.throttled.next()).map(|at| at - now);
        timer.into_iter().chain(retry).fold(WALL_CLOCK_CHECK, Duration::min)
    }

    pub fn start_next(&mut self) -> Option<K> {
        let key = self.ready.pop_front()?;
        self.queued.remove(&key);
        self.retries.set(&key, None);
        self.running.insert(key.clone());
        Some(key)
    }

    pub fn succeed(&mut self, key: K, recheck_at: Option<Timestamp>) {
        self.failures.remove(&key);
        self.timers.set(&key, recheck_at);
        self.finish(key);
    }

    /// Schedules a retry. The key keeps its timer, so that the back-off cannot delay a scheduled recheck.
    pub fn fail(&mut self, key: K, backoff: Backoff, retry_after: Option<Duration>, now: Instant) {
        let failures = self.failures.entry(key.clone()).or_default();
        *failures = failures.saturating_add(1);
        let wait = backoff.after(*failures).max(retry_after.unwrap_or_default());
        self.retries.set(&key, Some(now + wait));
        self.throttled.set(&key, retry_after.map(|wait| now + wait));
        self.finish(key);
    }

    pub fn is_idle(&self) -> bool {
        self.queued.is_empty() && self.running.is_empty()
    }

    fn finish(&mut self, key: K) {
        self.running.remove(&key);
        if self.queued.contains(&key) && !self.throttled.has(&key) {
            self.ready.push_back(key);
        }
    }
}

/// At most one deadline per key.
struct Timers<T, K> {
    by_time: BTreeSet<(T, K)>,
    by_key: BTreeMap<K, T>,
}

impl<T: Copy + Ord, K: Clone + Ord> Timers<T, K> {
    fn new() -> Self {
        Self { by_time: BTreeSet::new(), by_key: BTreeMap::new() }
    }

    fn set(&mut self, key: &K, at: Option<T>) {
        if let Some(old) = self.by_key.remove(key) {
            self.by_time.remove(&(old, key.clone()));
        }
        if let Some(at) = at {
            self.by_key.insert(key.clone(), at);
            self.by_time.insert((at, key.clone()));
        }
    }

    fn has(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    fn next(&self) -> Option<T> {
        self.by_time.first().map(|(at, _)| *at)
    }

    fn pop_due(&mut self, now: T) -> Option<K> {
        let key = self.by_time.first().filter(|(at, _)| *at <= now)?.1.clone();
        self.set(&key, None);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff { first: Duration::from_secs(4), longest: Duration::from_secs(20) };

    fn second(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn running(key: &'static str) -> QueueState<&'static str> {
        let mut state = QueueState::new();
        state.push(key);
        assert_eq!(state.start_next(), Some(key));
        state
    }

    #[test]
    fn a_key_pushed_while_it_runs_runs_once_more_afterwards() {
        let mut state = running("a");
        state.push("a");
        state.push("a");
        assert_eq!(state.start_next(), None);
        state.succeed("a", None);
        assert_eq!([state.start_next(), state.start_next()], [Some("a"), None]);
    }

    #[test]
    fn a_timer_follows_the_wall_clock() {
        let (mut state, now) = (running("a"), Instant::now());
        state.succeed("a", Some(second(1000)));
        assert_eq!(state.advance(second(0), now), WALL_CLOCK_CHECK);
        assert_eq!(state.advance(second(999), now), Duration::from_secs(1));
        assert_eq!(state.start_next(), None);
        state.advance(second(1000), now);
        assert_eq!(state.start_next(), Some("a"));
    }

    #[test]
    fn a_change_cuts_the_back_off_short_but_not_the_wait_that_was_asked_for() {
        let (mut state, now, asked) = (running("a"), Instant::now(), Duration::from_secs(1));
        state.push("a");
        state.fail("a", BACKOFF, Some(asked), now);
        assert_eq!((state.advance(second(0), now), state.start_next()), (asked, None));
        state.advance(second(1), now + asked);
        assert_eq!([state.start_next(), state.start_next()], [Some("a"), None]);
    }

    #[test]
    fn a_failing_key_backs_off_but_keeps_its_timer() {
        let (mut state, now) = (running("a"), Instant::now());
        state.succeed("a", Some(second(100)));
        state.push("a");
        state.start_next();
        state.fail("a", BACKOFF, None, now);
        assert!((3..=4).contains(&state.advance(second(0), now).as_secs()));
        assert!(state.is_idle());
        state.advance(second(100), now);
        assert_eq!(state.start_next(), Some("a"));
    }
}
