//! The accept loop of every HTTP server. It limits connections, idle time, request time and the size of bodies.

mod body;
mod connections;

#[cfg(test)]
mod tests;

use crate::Backoff;
use anyhow::{Context, anyhow};
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use body::Metered;
use connections::{Connection, Connections, Phase};
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tower::ServiceExt;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const HEADER_BYTES: usize = 64 << 10;
const ACCEPT_BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(1) };

/// Where to listen, written as in Go.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ListenAddr {
    /// Empty, `0` or `off`.
    Off,
    /// `:8080`: every interface, IPv4 and IPv6.
    Port(u16),
    /// `127.0.0.1:8080`, `[::1]:8080` or `localhost:8080`.
    Exact(SocketAddr),
}

impl FromStr for ListenAddr {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let addr = match text.trim().split_once(':') {
            None if matches!(text.trim(), "" | "0" | "off") => Some(Self::Off),
            Some(("", port)) => port.parse().ok().map(Self::Port),
            Some(("localhost", port)) => port.parse().ok().map(|port| Self::Exact((Ipv4Addr::LOCALHOST, port).into())),
            _ => text.trim().parse().ok().map(Self::Exact),
        };
        addr.ok_or("write an address such as :8080 or 127.0.0.1:8080")
    }
}

impl ListenAddr {
    /// Opens the socket and logs its address, which is how a caller learns what port 0 became.
    pub async fn bind(self, purpose: &str) -> anyhow::Result<Option<TcpListener>> {
        let (candidates, port): (Vec<SocketAddr>, _) = match self {
            Self::Off => return Ok(None),
            Self::Port(port) => {
                (vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()], port)
            }
            Self::Exact(addr) => (vec![addr], addr.port()),
        };
        let listener = TcpListener::bind(&*candidates).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port} for {purpose}"))?;
        tracing::info!(addr = %listener.local_addr()?, "serving {purpose}");
        Ok(Some(listener))
    }
}

/// The limits of one listener.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// At this limit, a new connection replaces the one that has waited longest for its client.
    pub connections: usize,
    /// How long a client may take to read a reply and to send the headers of its next request.
    pub idle_time: Duration,
    /// The time from the headers to the reply, including reading the body. A slower request gets a 408.
    pub request_time: Duration,
    /// The size of one body. A larger one gets a 413.
    pub body_bytes: usize,
    /// The size of all bodies in progress. Above it, the connection with the oldest unfinished body is closed.
    pub total_body_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let ten_seconds = Duration::from_secs(10);
        Self {
            connections: 128,
            idle_time: ten_seconds,
            request_time: ten_seconds,
            body_bytes: 64 << 10,
            total_body_bytes: 4 << 20,
        }
    }
}

/// Serves plain HTTP for ever.
pub async fn serve(listener: TcpListener, router: Router, limits: Limits) -> Infallible {
    serve_with(listener, router, limits, |stream| std::future::ready(Ok(stream))).await
}

/// Serves HTTP for ever over the streams that `handshake` makes, each in its own task and with a time limit.
pub async fn serve_with<F, S>(
    listener: TcpListener,
    router: Router,
    limits: Limits,
    handshake: impl Fn(TcpStream) -> F,
) -> Infallible
where
    F: Future<Output = io::Result<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let in_time = move |request: Request, next: Next| async move {
        let reply = timeout(limits.request_time, next.run(request)).await;
        reply.unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
    };
    let router = router.layer(DefaultBodyLimit::max(limits.body_bytes)).layer(middleware::from_fn(in_time));
    let connections = Connections::new(limits);
    loop {
        let stream = accept(&listener).await;
        let stream = handshake(stream);
        let ((connection, evicted), router) = (connections.admit(), router.clone());
        tokio::spawn(async move {
            let served = tokio::select! {
                biased;
                _ = evicted => Err(anyhow!("it was closed to make room for another")),
                served = serve_connection(stream, router, &connection) => served,
                () = connection.idled_out() => Err(anyhow!("it was idle for too long")),
            };
            if let Err(error) = served {
                tracing::debug!(%error, "a connection was closed");
            }
        });
        // Yielding lets this connection be read before a flood of later ones can replace it.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection<S: AsyncRead + AsyncWrite + Unpin>(
    handshake: impl Future<Output = io::Result<S>>,
    router: Router,
    connection: &Arc<Connection>,
) -> anyhow::Result<()> {
    let stream = timeout(HANDSHAKE_TIME, handshake).await??;
    let answer = service_fn(|request: Request<Incoming>| {
        let reply = router.clone().oneshot(request.map(|body| Metered::new(body, connection.clone())));
        reply.inspect(|_| connection.enter(Phase::Idle))
    });
    let mut http = http1::Builder::new();
    http.header_read_timeout(None).max_buf_size(HEADER_BYTES);
    Ok(http.serve_connection(TokioIo::new(stream), answer).await?)
}

async fn accept(listener: &TcpListener) -> TcpStream {
    let mut failures = 0;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // Replies are small and awaited; without this, Nagle's algorithm can hold one for 40 ms.
                stream.set_nodelay(true).ok();
                return stream;
            }
            Err(error) => {
                failures += 1;
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_BACKOFF.after(failures)).await;
            }
        }
    }
}
