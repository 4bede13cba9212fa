//! The one accept loop, which bounds connections, header time, body size and request time.

use crate::Backoff;
use anyhow::Context;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;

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

/// What one listener puts up with.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Further connections are closed at once.
    pub connections: usize,
    /// The wait for a request's headers, which is also how long an idle connection stays open.
    pub header_time: Duration,
    /// From the headers to the reply, reading the body included. Past it the reply is 408.
    pub request_time: Duration,
    /// Past it the reply is 413.
    pub body_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let ten_seconds = Duration::from_secs(10);
        Self { connections: 128, header_time: ten_seconds, request_time: ten_seconds, body_bytes: 64 << 10 }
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
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.header_time).max_buf_size(HEADER_BYTES);
    let slots = Arc::new(Semaphore::new(limits.connections));
    loop {
        let stream = accept(&listener).await;
        let Ok(slot) = slots.clone().try_acquire_owned() else { continue };
        let (stream, http, service) = (handshake(stream), http.clone(), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            let served = async {
                let stream = timeout(HANDSHAKE_TIME, stream).await??;
                anyhow::Ok(http.serve_connection(TokioIo::new(stream), service).await?)
            };
            if let Err(error) = served.await {
                tracing::debug!(%error, "a connection ended badly");
            }
            drop(slot);
        });
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use axum::routing::post;
    use proptest::prelude::*;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    async fn start(limits: Limits) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addr = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, Router::new().route("/", post(|body: String| async { body })), limits));
        addr
    }

    /// Everything the server says until it closes the connection.
    async fn reply_to(addr: SocketAddr, request: &str) -> String {
        let mut stream = TcpStream::connect(addr).await.unwrap();
        let mut reply = String::new();
        stream.write_all(request.as_bytes()).await.ok();
        stream.read_to_string(&mut reply).await.ok();
        reply
    }

    fn request(length: usize, body: &str) -> String {
        format!("POST / HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
    }

    #[tokio::test]
    async fn a_large_body_is_refused() {
        let addr = start(Limits { body_bytes: 4, ..Limits::default() }).await;
        assert!(reply_to(addr, &request(4, "1234")).await.starts_with("HTTP/1.1 200"));
        assert!(reply_to(addr, &request(5, "12345")).await.starts_with("HTTP/1.1 413"));
    }

    #[tokio::test]
    async fn a_slow_client_is_let_go() {
        let short = Duration::from_millis(50);
        let addr = start(Limits { request_time: short, ..Limits::default() }).await;
        assert!(reply_to(addr, &request(4, "12")).await.starts_with("HTTP/1.1 408"));
        let addr = start(Limits { header_time: short, ..Limits::default() }).await;
        assert!(!reply_to(addr, "POST / HT").await.contains("200"));
    }

    #[tokio::test]
    async fn a_connection_past_the_limit_is_closed() {
        let addr = start(Limits { connections: 1, header_time: Duration::from_secs(600), ..Limits::default() }).await;
        let _first = TcpStream::connect(addr).await.unwrap();
        assert_eq!(reply_to(addr, &request(1, "1")).await, "");
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn an_address_that_is_read_has_the_port_that_was_written(
            text in "(localhost|127.0.0.1|\\[::1\\]|\\PC)?:{0,2}[0-9]{0,6}",
        ) {
            let port = match text.parse() {
                Ok(ListenAddr::Port(port)) => port,
                Ok(ListenAddr::Exact(addr)) => addr.port(),
                Ok(ListenAddr::Off) | Err(_) => return Ok(()),
            };
            prop_assert_eq!(text.rsplit(':').next().unwrap().parse(), Ok(port));
        }
    }
}
