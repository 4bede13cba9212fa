//! Writes to the cluster, and the writes that a cache does not show yet.

use crate::api::Raw;
use crate::{Api, ApiError, Cache, Patch, Version};
use serde_json::Value;
use std::time::Duration;
use tokio::time::{Instant, sleep};
use trimtab_core::object::{Key, Kind, Meta};

/// How long a cache may take to show the change that made a write conflict.
const CONFLICT_WAIT: Duration = Duration::from_secs(2);
/// How long a write that got no clear answer may take to show up.
const UNCLEAR_WAIT: Duration = Duration::from_secs(5);

/// The object as it was stored. It is `None` after a deletion or an eviction, and in a dry run.
pub type Written = Result<Option<Raw>, ApiError>;

/// Sends a controller's writes. In a dry run it sends none, and each of them succeeds.
#[derive(Clone)]
pub struct Writer {
    api: Api,
    dry_run: bool,
}

impl Writer {
    pub fn new(api: Api, dry_run: bool) -> Self {
        Self { api, dry_run }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub async fn create(&self, kind: &Kind, namespace: &str, object: &Value) -> Written {
        self.send(self.api.create(kind, namespace, object)).await
    }

    /// A [`Patch::dry_run`] stores nothing, so it is sent in a dry run too.
    pub async fn patch(&self, kind: &Kind, key: &Key, patch: Patch) -> Written {
        if self.dry_run && !patch.dry_run { Ok(None) } else { self.api.patch(kind, key, patch).await.map(Some) }
    }

    /// Deletes the object if it still has its uid and this `resourceVersion`.
    pub async fn delete(&self, kind: &Kind, object: &Meta, version: &str) -> Written {
        self.send(self.api.delete(kind, &object.key(), &object.uid, Some(version))).await.map(|_| None)
    }

    /// Evicts the pod with this uid, and never a new pod of the same name.
    pub async fn evict(&self, pod: &Key, uid: &str) -> Written {
        self.send(self.api.evict(pod, uid)).await.map(|_| None)
    }

    async fn send<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<Option<T>, ApiError> {
        if self.dry_run { Ok(None) } else { request.await.map(Some) }
    }
}

/// Writes that the caches do not show yet. A decision made before they do would rest on outdated objects.
#[derive(Default)]
pub struct PendingWrites(Vec<Box<dyn Fn() -> bool>>);

impl PendingWrites {
    /// The API server's default `--request-timeout`, after which it has given up on a write.
    pub const DISRUPTION_WAIT: Duration = Duration::from_secs(60);

    /// Tracks a write to the object that `cache` held at `version`, or did not hold. The write is pending until the
    /// cache holds something else. If it may not have happened, it is pending for a few seconds at most.
    pub fn track<T: 'static>(&mut self, cache: &Cache<T>, key: Key, version: Option<Version>, result: &Written) {
        self.track_within(UNCLEAR_WAIT, cache, key, version, result);
    }

    /// The same for a write that takes a pod down, which is pending for as long as it may still happen.
    pub fn track_disruption<T: 'static>(
        &mut self,
        cache: &Cache<T>,
        key: Key,
        version: Option<Version>,
        result: &Written,
    ) {
        self.track_within(Self::DISRUPTION_WAIT, cache, key, version, result);
    }

    fn track_within<T: 'static>(
        &mut self,
        if_unclear: Duration,
        cache: &Cache<T>,
        key: Key,
        version: Option<Version>,
        result: &Written,
    ) {
        let limit = match result {
            Ok(Some(stored)) if Some(stored.version()) == version.as_deref() => return,
            Ok(_) => None,
            Err(error) if error.is_outdated() => Some(CONFLICT_WAIT),
            Err(error) if error.is_refusal() => return,
            Err(_) => Some(if_unclear),
        };
        let (cache, sent_at) = (cache.clone(), Instant::now());
        self.0.push(Box::new(move || {
            limit.is_none_or(|limit| sent_at.elapsed() < limit) && cache.peek(&key).map(|it| it.version) == version
        }));
    }

    /// Whether the caches show every tracked write.
    pub fn is_caught_up(&mut self) -> bool {
        self.0.retain(|is_pending| is_pending());
        self.0.is_empty()
    }

    /// Waits until the caches show every tracked write, for `limit` at most.
    pub async fn catch_up(&mut self, limit: Duration) {
        let start = Instant::now();
        while !self.is_caught_up() && start.elapsed() <= limit {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metrics, Query, Store};
    use serde_json::json;

    #[tokio::test(start_paused = true)]
    async fn a_write_is_pending_until_the_cache_changes_or_it_cannot_have_happened() {
        let (mut store, key) = (Store::default(), Key::new("shop", "web"));
        let cache: Cache<Value> = store.cache([Query::all(Kind::POD)], Some);
        let after = |result: Written| {
            let mut pending = PendingWrites::default();
            pending.track(&cache, key.clone(), None, &result);
            pending
        };
        let status = |code: u16| Err(ApiError::Status(serde_json::from_value(json!({"code": code})).unwrap()));
        let mut writes = [Ok(None), Err(ApiError::Timeout), status(409), status(403)].map(after);
        let mut caught_up = || writes.each_mut().map(PendingWrites::is_caught_up);

        assert_eq!(caught_up(), [false, false, false, true]);
        sleep(UNCLEAR_WAIT).await;
        assert_eq!(caught_up(), [false, true, true, true]);
        store.insert_from_file(&Kind::POD, &key, &json!({}).to_string()).unwrap();
        assert_eq!(caught_up(), [true; 4]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unanswered_disruption_is_pending_until_the_api_server_has_given_up_on_it() {
        let cache: Cache<Value> = Store::default().cache([Query::all(Kind::POD)], Some);
        let mut pending = PendingWrites::default();
        pending.track_disruption(&cache, Key::new("shop", "web"), None, &Err(ApiError::Timeout));

        sleep(Duration::from_secs(59)).await;
        assert!(!pending.is_caught_up());
        sleep(Duration::from_secs(1)).await;
        assert!(pending.is_caught_up());
    }

    #[tokio::test]
    async fn a_dry_run_sends_only_what_stores_nothing() {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let nowhere = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let writer = Writer::new(Api::new(nowhere, "test", &Metrics::default()).unwrap(), true);
        let (key, patch) = (Key::new("shop", "web"), Patch::merge(json!({})));
        assert!(writer.create(&Kind::POD, "shop", &json!({})).await.is_ok());
        assert!(writer.patch(&Kind::POD, &key, patch.clone()).await.is_ok());
        assert!(writer.delete(&Kind::POD, &Meta::default(), "1").await.is_ok());
        assert!(writer.evict(&key, "uid").await.is_ok());
        assert!(writer.patch(&Kind::POD, &key, patch.dry_run()).await.is_err());
    }
}
