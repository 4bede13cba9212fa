//! Liveness and readiness.

use crate::lock;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use std::sync::{Arc, Mutex};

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

    pub(crate) fn route(&self) -> MethodRouter {
        let probe = self.clone();
        get(async move || {
            let problems: Vec<_> = lock(&probe.0).iter().filter_map(|check| check()).collect();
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
    /// `/readyz`: fails until the caches have synced.
    pub ready: Probe,
}

impl Health {
    pub(crate) fn router(&self) -> Router {
        Router::new().route("/healthz", self.live.route()).route("/readyz", self.ready.route())
    }
}
