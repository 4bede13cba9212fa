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
    future::pending().await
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
    let (mut listing, mut failures, mut last_failure) = (true, 0, Instant::now());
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
        match error.code() {
            Some(403) => return Some(State::Forbidden),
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
            tracing::warn!("{kind} ({}) is not installed; waiting for its CRD", kind.api_version)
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
