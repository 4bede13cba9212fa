//! Keeps a cache's watches running through outages, missing CRDs and RBAC changes.

use super::feed::Feed;
use super::rows::Rows;
use super::{Cache, Change, State};
use crate::api::{PAGE_SIZE, REQUEST_TIME, Raw};
use crate::{Api, ApiError, Backoff, Query, lock};
use futures::{StreamExt, future};
use kube::api::WatchParams;
use kube::runtime::watcher::{self, Event};
use serde::de::DeserializeOwned;
use std::sync::Mutex;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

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
    let slim = Mutex::new(slim);
    let decode = |raw: &Raw| raw.decode().map(|wire| lock(&slim)(wire));
    let feeds =
        cache.0.parts.iter().map(|part| Feed { cache: &cache, part, decode: &decode, incoming: Rows::default() });
    future::join_all(feeds.map(|feed| keep_fed(&api, feed, &on_change))).await;
    future::pending::<()>().await;
}

async fn keep_fed<T: PartialEq>(api: &Api, mut feed: Feed<'_, T>, on_change: OnChange<'_, T>) {
    let part = feed.part;
    let mut attempts = 0;
    loop {
        let Some(state) = follow(api, &mut feed, on_change).await else { continue };
        let before = *lock(&part.state);
        if before != state {
            attempts = 0;
            report(&part.query, state);
        }
        feed.lose(state).iter().for_each(on_change);
        loop {
            attempts += 1;
            if timeout(WHILE_UNAVAILABLE.after(attempts), part.retry.notified()).await.is_ok() {
                attempts = 0;
            }
            if can_watch(api, &part.query).await {
                break;
            }
        }
    }
}

/// Lists and watches until the kind turns out to be missing or forbidden, or (`None`) until a list hangs.
async fn follow<T: PartialEq>(api: &Api, feed: &mut Feed<'_, T>, on_change: OnChange<'_, T>) -> Option<State> {
    let query = &feed.part.query;
    let config = watcher::Config {
        label_selector: query.labels.clone(),
        field_selector: query.field_selector(),
        page_size: Some(PAGE_SIZE),
        ..watcher::Config::default()
    };
    let mut events = watcher::watcher(api.watchable(query), config).boxed();
    let (mut listing, mut failures, mut refusals, mut last_failure) = (true, 0, 0, Instant::now());
    loop {
        // kube limits the time of a watch, but not that of a list.
        let event =
            if listing { timeout(2 * REQUEST_TIME, events.next()).await.ok() } else { Some(events.next().await) };
        let error = match event.flatten()? {
            Ok(event) => {
                listing = matches!(event, Event::Init | Event::InitApply(_));
                if matches!(event, Event::InitDone)
                    && matches!(*lock(&feed.part.state), State::Missing | State::Forbidden)
                {
                    tracing::info!("{query} can be watched now");
                }
                feed.apply(event).iter().for_each(on_change);
                continue;
            }
            Err(error) => api_error(error),
        };
        refusals = if error.is_forbidden() && last_failure.elapsed() < REQUEST_TIME { refusals + 1 } else { 0 };
        let doubted = *lock(&feed.part.state) == State::Synced && refusals < DOUBTED_REFUSALS;
        match error.code() {
            Some(403) if !doubted => return Some(State::Forbidden),
            Some(404) => return Some(State::Missing),
            Some(410) => tracing::debug!("listing {query} again: {error}"),
            _ => tracing::warn!("cannot watch {query}: {error}"),
        }
        failures = if last_failure.elapsed() < CALM { failures + 1 } else { 1 };
        sleep(AFTER_FAILURE.after(failures)).await;
        last_failure = Instant::now();
    }
}

/// Asks with a watch, so that waiting for a kind costs a settled cluster no other sort of request.
async fn can_watch(api: &Api, query: &Query) -> bool {
    let params = WatchParams {
        label_selector: query.labels.clone(),
        field_selector: query.field_selector(),
        ..WatchParams::default()
    };
    matches!(timeout(REQUEST_TIME, api.watchable(query).watch(&params, "0")).await, Ok(Ok(_)))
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

fn api_error(error: watcher::Error) -> ApiError {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => ApiError::Status(status),
        NoResourceVersion => crate::api::DecodeError(error.to_string()).into(),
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

    /// A real API server cannot be made to answer so on cue.
    #[tokio::test]
    async fn a_passing_refusal_empties_no_cache() {
        let pod = |name| json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": "1"}});
        let list =
            json!({"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": [pod("old")]});
        let added = format!("{{\"type\":\"ADDED\",\"object\":{}}}\n", pod("new"));
        let watches = Arc::new(Mutex::new(vec![(StatusCode::OK, added), (StatusCode::FORBIDDEN, String::new())]));
        let answer = async move |RawQuery(query): RawQuery| match query {
            Some(query) if query.contains("watch=true") => lock(&watches).pop().unwrap_or_default(),
            _ => (StatusCode::OK, list.to_string()),
        };
        let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", socket.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(socket, axum::Router::new().fallback(answer)).into_future());
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();

        let (sender, mut changes) = mpsc::unbounded_channel();
        let note = move |change: &Change<Value>| drop(sender.send((change.key.to_string(), change.new.is_some())));
        let api = Api::new(config, "test", &Metrics::default()).unwrap();
        tokio::spawn(watch(api, Cache::new(Query::all(Kind::POD)), Some, note));
        for expected in ["shop/old", "shop/new"] {
            assert_eq!(changes.recv().await, Some((expected.to_owned(), true)));
        }
    }
}
