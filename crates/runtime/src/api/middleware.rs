//! The layer below kube's client. It counts every request, and sets the time limits that kube's watcher lacks.

use super::transport::{Request, Response, Transport};
use crate::metrics::Counter;
use axum::body::{Body, to_bytes};
use futures::{StreamExt, stream};
use http::StatusCode;
use http::header::RETRY_AFTER;
use kube::core::Status;
use serde_json::json;
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tower::{BoxError, ServiceExt, service_fn};

pub(crate) const REQUEST_TIME: Duration = Duration::from_secs(30);
/// The watcher reopens a closed watch at once, so it would spin behind a proxy that closes every watch.
const SHORTEST_WATCH: Duration = Duration::from_millis(250);
/// The API server sends a bookmark about once a minute.
const WATCH_SILENCE: Duration = Duration::from_secs(90);
const STATUS_BYTES: usize = 1 << 20;

pub(super) fn client(transport: Transport, namespace: &str, requests: Counter<2>) -> kube::Client {
    kube::Client::new(service_fn(move |request| send(transport.clone(), request, requests.clone())), namespace)
}

async fn send(transport: Transport, request: Request, requests: Counter<2>) -> Result<Response, BoxError> {
    let verb = verb(&request);
    // `kube::Api`, which the watcher calls, tags each request with its verb. Our own lists have no tag, and stream.
    let response = match verb {
        "watch" => watch(transport, request).await,
        _ if request.extensions().get() == Some(&"list") => list_page(transport, request).await,
        _ => transport.oneshot(request).await,
    };
    let status = response.as_ref().ok().map(Response::status);
    requests.inc([verb, status.as_ref().map_or("error", StatusCode::as_str)]);
    keep_retry_after(response?).await
}

/// Reads one whole page within the time limit.
async fn list_page(transport: Transport, request: Request) -> Result<Response, BoxError> {
    timeout(REQUEST_TIME, async { buffered(transport.oneshot(request).await?).await }).await?
}

async fn buffered(response: Response) -> Result<Response, BoxError> {
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, to_bytes(body, usize::MAX).await?.into()))
}

/// Ends a silent watch as the API server would end it, so that the watcher resumes from the last `resourceVersion`.
async fn watch(transport: Transport, request: Request) -> Result<Response, BoxError> {
    let (earliest_end, deadline) = (Instant::now() + SHORTEST_WATCH, Instant::now() + REQUEST_TIME);
    let response = timeout_at(deadline, transport.oneshot(request)).await??;
    if !response.status().is_success() {
        return timeout_at(deadline, buffered(response)).await?;
    }
    Ok(response.map(|body| {
        Body::from_stream(stream::unfold(body.into_data_stream(), move |mut chunks| async move {
            let chunk = timeout(WATCH_SILENCE, chunks.next()).await.ok().flatten();
            if !matches!(chunk, Some(Ok(_))) {
                sleep_until(earliest_end).await;
            }
            Some((chunk?, chunks))
        }))
    }))
}

/// Moves `Retry-After` into the error's Status. kube drops headers, and API Priority and Fairness, like a proxy, asks
/// for a wait only there.
async fn keep_retry_after(response: Response) -> Result<Response, BoxError> {
    let code = response.status().as_u16();
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    let (400.., Some(seconds)) = (code, seconds) else { return Ok(response) };
    let (head, body) = response.into_parts();
    let body = to_bytes(body, STATUS_BYTES).await?;
    let mut status = serde_json::from_slice(&body)
        .map_or_else(|_| json!({"message": String::from_utf8_lossy(&body).trim()}), |status: Status| json!(status));
    json_patch::merge(&mut status, &json!({"code": code, "details": {"retryAfterSeconds": seconds}}));
    Ok(Response::from_parts(head, status.to_string().into()))
}

fn verb(request: &Request) -> &'static str {
    let has = |prefix| request.uri().query().unwrap_or_default().split('&').any(|pair| pair.starts_with(prefix));
    match request.method().as_str() {
        "GET" if has("watch=true") => "watch",
        "GET" if has("limit=") => "list",
        "GET" => "get",
        "POST" => "create",
        "PUT" => "update",
        "PATCH" => "patch",
        "DELETE" => "delete",
        _ => "other",
    }
}
