//! The liveness and readiness probes. Their checks run on a second thread, and must never wait for a reconcile.

use crate::lock;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Says what is wrong, or `None` when all is well.
type Check = Box<dyn Fn() -> Option<String> + Send>;

/// A list of checks behind one HTTP path.
#[derive(Clone, Default)]
pub struct Probe(Arc<Mutex<Vec<Check>>>);

impl Probe {
    /// Adds a check, which says what is wrong, or `None` when all is well.
    pub fn add(&self, check: impl Fn() -> Option<String> + Send + 'static) {
        lock(&self.0).push(Box::new(check));
    }

    fn problems(&self) -> Vec<String> {
        lock(&self.0).iter().filter_map(|check| check()).collect()
    }

    pub(crate) fn route(&self) -> MethodRouter {
        let probe = self.clone();
        get(async move || {
            let problems = probe.problems();
            if problems.is_empty() {
                (StatusCode::OK, "OK".to_owned())
            } else {
                (StatusCode::INTERNAL_SERVER_ERROR, problems.join("\n"))
            }
        })
    }
}

/// The two probes of a pod.
#[derive(Clone, Default)]
pub struct Health {
    /// `/healthz`: fails when only a restart can help.
    pub live: Probe,
    /// `/readyz`: fails until the caches have synced, and while the Lease is forbidden.
    pub ready: Probe,
}

impl Health {
    /// Fails liveness while the thread that runs this future has been stuck for longer than `limit`.
    pub(crate) fn heartbeat(&self, limit: Duration) -> impl Future<Output = Infallible> + use<> {
        let last = Arc::new(Mutex::new(Instant::now()));
        let probed = last.clone();
        self.live.add(move || (lock(&probed).elapsed() > limit).then(|| "the main thread is stuck".to_owned()));
        async move {
            loop {
                *lock(&last) = Instant::now();
                sleep(limit / 10).await;
            }
        }
    }

    pub(crate) fn router(&self) -> Router {
        Router::new().route("/healthz", self.live.route()).route("/readyz", self.ready.route())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::timeout;

    #[tokio::test(start_paused = true)]
    async fn a_thread_that_stays_stuck_fails_liveness() {
        let (health, limit) = (Health::default(), Duration::from_secs(100));
        let mut heartbeat = std::pin::pin!(health.heartbeat(limit));
        timeout(limit * 3, &mut heartbeat).await.unwrap_err();
        sleep(limit / 2).await;
        assert!(health.live.problems().is_empty());
        sleep(limit).await;
        assert_eq!(health.live.problems(), ["the main thread is stuck"]);
    }
}
