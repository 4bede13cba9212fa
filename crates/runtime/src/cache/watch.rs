//! Keeps a cache's watches running through outages, missing CRDs and RBAC changes.

use super::feed::Feed;
use super::rows::{Gathering, Rows};
use super::{Cache, Change, State};
use crate::api::{DecodeError, REQUEST_TIME, Raw};
use crate::{Api, ApiError, Backoff, Query, lock};
use futures::{StreamExt, future};
use kube::api::WatchEvent;
use serde::de::DeserializeOwned;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const AFTER_FAILURE: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };
const WHILE_UNAVAILABLE: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };
/// A watch that has had no failure for this long starts its back-off anew.
const CALM: Duration = Duration::from_secs(60);

/// An API server that has just started forbids everything until it has read the roles. A cache that has synced
/// keeps its objects through this many such answers in a row, which takes 6 s or more.
const DOUBTED_REFUSALS: u32 = 6;

type OnChange<'a, T> = &'a (dyn Fn(&Change<T>) + Sync);

/// Runs for ever. `on_change` is called with no lock held, once the cache shows the change.
pub(crate) async fn watch<W: DeserializeOwned, T: PartialEq>(
    api: Api,
    cache: Cache<T>,
    slim: impl FnMut(W) -> Option<T> + Send,
    on_change: impl Fn(&Change<T>) + Sync,
) {
    // A write must not wait behind a relist for the rate limit.
    let (api, slim) = (api.limited_to(None), Mutex::new(slim));
    let decode = |raw: &Raw| raw.decode().map(|wire| lock(&slim)(wire));
    let feeds = cache.0.parts.iter().map(|part| Feed { cache: &cache, part, decode: &decode });
    future::join_all(feeds.map(|feed| keep_fed(&api, feed, &on_change))).await;
    future::pending::<()>().await;
}

async fn keep_fed<T: PartialEq>(api: &Api, feed: Feed<'_, T>, on_change: OnChange<'_, T>) {
    let part = feed.part;
    let mut attempts = 0;
    loop {
        let state = follow(api, &feed, on_change).await;
        let before = *lock(&part.state);
        if before != state {
            attempts = 0;
            report(&part.query, state);
        }
        feed.swap_in(Rows::default(), state).iter().for_each(on_change);
        loop {
            attempts += 1;
            if timeout(WHILE_UNAVAILABLE.after(attempts), part.retry.notified()).await.is_ok() {
                attempts = 0;
            }
            // With a watch, so that waiting for a kind costs a settled cluster no other sort of request.
            let Err(error) = api.watch(&part.query, "0").await else { break };
            sleep(error.retry_after().unwrap_or_default()).await;
        }
    }
}

/// Lists and watches until the kind turns out to be missing or forbidden.
async fn follow<T: PartialEq>(api: &Api, feed: &Feed<'_, T>, on_change: OnChange<'_, T>) -> State {
    let query = &feed.part.query;
    let (mut version, mut failures, mut refusals, mut last_failure) = (None, 0, 0, Instant::now());
    loop {
        let followed = match &mut version {
            None => list(api, feed, on_change).await.map(|listed| version = Some(listed)),
            Some(version) => watch_from(version, api, feed, on_change).await,
        };
        let Err(error) = followed else { continue };
        if ends_history(&error) {
            version = None;
        }
        refusals = if error.is_forbidden() && last_failure.elapsed() < REQUEST_TIME { refusals + 1 } else { 0 };
        let doubted = *lock(&feed.part.state) == State::Synced && refusals < DOUBTED_REFUSALS;
        match error.code() {
            Some(403) if !doubted => return State::Forbidden,
            Some(404) => return State::Missing,
            Some(410) => tracing::debug!("listing {query} again: {error}"),
            _ => tracing::warn!("cannot watch {query}: {error}"),
        }
        failures = if last_failure.elapsed() < CALM { failures + 1 } else { 1 };
        sleep(AFTER_FAILURE.after(failures).max(error.retry_after().unwrap_or_default())).await;
        last_failure = Instant::now();
    }
}

/// Whether a watch cannot go on where it was: that version has expired, etcd was restored, or an event was lost.
fn ends_history(error: &ApiError) -> bool {
    // kube takes an event that it cannot decode for a status with no code.
    matches!(error.code(), Some(0 | 410))
        || error.has_cause("ResourceVersionTooLarge")
        || matches!(error, ApiError::Decode(_))
}

/// Returns the version of the list.
async fn list<T: PartialEq>(api: &Api, feed: &Feed<'_, T>, on_change: OnChange<'_, T>) -> Result<String, ApiError> {
    let (part, mut rows) = (feed.part, Gathering::default());
    let version = api.read_list(&part.query, |raw| feed.gather(&mut rows, &raw)).await?;
    let version = version.ok_or_else(|| DecodeError("the list has no resourceVersion".into()))?;
    if matches!(*lock(&part.state), State::Missing | State::Forbidden) {
        tracing::info!("{} can be watched now", part.query);
    }
    feed.swap_in(rows.finish(), State::Synced).iter().for_each(on_change);
    Ok(version)
}

/// Moves `version` along until the watch ends.
async fn watch_from<T: PartialEq>(
    version: &mut String,
    api: &Api,
    feed: &Feed<'_, T>,
    on_change: OnChange<'_, T>,
) -> Result<(), ApiError> {
    let opened = Instant::now();
    let mut events = pin!(api.watch(&feed.part.query, version).await?);
    while let Some(event) = events.next().await {
        let (change, seen) = match event? {
            WatchEvent::Added(raw) | WatchEvent::Modified(raw) => (feed.store(&raw), raw.version().to_owned()),
            WatchEvent::Deleted(raw) => (feed.remove(&raw), raw.version().to_owned()),
            WatchEvent::Bookmark(bookmark) => (None, bookmark.metadata.resource_version),
            WatchEvent::Error(status) => return Err(ApiError::Status(status)),
        };
        change.iter().for_each(on_change);
        if seen.is_empty() {
            return Err(DecodeError("an event has no resourceVersion".into()).into());
        }
        *version = seen;
    }
    // A proxy that ends every watch at once must not make this spin.
    sleep_until(opened + AFTER_FAILURE.first).await;
    Ok(())
}

fn report(query: &Query, state: State) {
    let Query { kind, optional, .. } = query;
    match (state, optional) {
        (State::Missing, true) => tracing::info!("{kind} ({}) is not installed; going on without it", kind.api_version),
        (State::Missing, false) => {
            tracing::warn!("{kind} ({}) is not installed; waiting for its CRD", kind.api_version);
        }
        (_, true) => tracing::warn!("RBAC forbids listing or watching {query}; going on without them"),
        (_, false) => tracing::warn!("RBAC forbids listing or watching {query}; waiting for the permission"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metrics;
    use axum::extract::RawQuery;
    use axum::http::StatusCode;
    use serde_json::{Value, json};
    use std::sync::Arc;
    use tokio::sync::mpsc;
    use trimtab_core::object::Kind;

    fn pod(name: &str) -> Value {
        json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": "1"}})
    }

    fn list_of(name: &str) -> (StatusCode, String) {
        (StatusCode::OK, json!({"metadata": {"resourceVersion": "1"}, "items": [pod(name)]}).to_string())
    }

    fn event(r#type: &str, object: &Value) -> (StatusCode, String) {
        (StatusCode::OK, format!("{{\"type\":\"{type}\",\"object\":{object}}}\n"))
    }

    /// The first changes that a cache reports. A real API server cannot be made to answer so on cue.
    async fn changes<const N: usize>(lists: &[(StatusCode, String)], watches: &[(StatusCode, String)]) -> [String; N] {
        let answers = Arc::new(Mutex::new([lists, watches].map(|answers| Vec::from(answers).into_iter())));
        let answer = async move |RawQuery(query): RawQuery| {
            lock(&answers)[usize::from(query.unwrap_or_default().contains("watch=true"))].next().unwrap_or_default()
        };
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", socket.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(socket, axum::Router::new().fallback(answer)).into_future());
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();

        let (sender, mut received) = mpsc::unbounded_channel();
        let note = move |change: &Change<Value>| {
            sender.send(format!("{}{}", if change.new.is_some() { '+' } else { '-' }, change.key.name)).ok();
        };
        let api = Api::new(config, "test", &Metrics::default()).unwrap();
        tokio::spawn(watch(api, Cache::new(Query::all(Kind::POD)), Some, note));
        let mut changes = [const { String::new() }; N];
        for change in &mut changes {
            *change = timeout(CALM, received.recv()).await.unwrap().unwrap();
        }
        changes
    }

    #[tokio::test]
    async fn a_passing_refusal_empties_no_cache() {
        let watches = [(StatusCode::FORBIDDEN, String::new()), event("ADDED", &pod("new"))];
        assert_eq!(changes(&[list_of("old")], &watches).await, ["+old", "+new"]);
    }

    #[tokio::test]
    async fn a_watch_that_cannot_go_on_lists_again() {
        let too_large = json!({"code": 504, "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
        for end in [
            event("ERROR", &json!({"code": 410})),
            (StatusCode::GONE, String::new()),
            event("ERROR", &too_large),
            event("ADDED", &json!({"metadata": {"name": 7}})),
        ] {
            assert_eq!(changes(&[list_of("old"), list_of("new")], &[end]).await, ["+old", "+new", "-old"]);
        }
    }

    #[tokio::test]
    async fn a_list_that_is_cut_short_is_not_taken_for_whole() {
        let cut = (StatusCode::OK, format!(r#"{{"metadata":{{"resourceVersion":"1"}},"items":[{}"#, pod("half")));
        assert_eq!(changes(&[cut, list_of("whole")], &[]).await, ["+whole"]);
    }
}
