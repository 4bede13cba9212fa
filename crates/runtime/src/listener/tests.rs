//! The limits, over real connections on loopback.

use super::*;
use axum::body::Body;
use axum::routing::post;
use futures::future::{join_all, select_all};
use futures::stream;
use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Barrier, mpsc};

const DEADLINE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_hours(1);
/// No time limit ends a connection while a test runs.
const PATIENT: Limits =
    Limits { connections: 8, idle_time: HOUR, request_time: HOUR, body_bytes: 100, total_body_bytes: 100 };

async fn start(limits: Limits) -> SocketAddr {
    start_with(Router::new().route("/", post(|body: String| async { body })), limits).await
}

async fn start_with(router: Router, limits: Limits) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = listener.local_addr().unwrap();
    tokio::spawn(serve(listener, router, limits));
    addr
}

async fn open(addr: SocketAddr, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(addr).await.unwrap();
    stream.write_all(start.as_bytes()).await.ok();
    stream
}

/// Everything the server says until it closes the connection.
async fn finish(mut stream: TcpStream, rest: &str) -> String {
    let mut reply = String::new();
    stream.write_all(rest.as_bytes()).await.ok();
    timeout(DEADLINE, stream.read_to_string(&mut reply)).await.expect("the server closes the connection").ok();
    reply
}

async fn reply_to(addr: SocketAddr, request: &str) -> String {
    finish(open(addr, request).await, "").await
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
    let addr = start(Limits { idle_time: short, ..Limits::default() }).await;
    assert!(!reply_to(addr, "POST / HT").await.contains("200"));
}

#[tokio::test]
async fn the_connection_that_has_been_idle_longest_gives_way() {
    let addr = start(Limits { connections: 2, ..PATIENT }).await;
    let (oldest, newer) = (open(addr, "").await, open(addr, "").await);
    assert!(reply_to(addr, &request(1, "1")).await.starts_with("HTTP/1.1 200"));
    assert_eq!(finish(oldest, "").await, "");
    assert!(finish(newer, &request(1, "1")).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_request_that_is_being_answered_outlasts_idle_connections() {
    let meeting = Arc::new(Barrier::new(2));
    let in_handler = meeting.clone();
    let slow = post(async move |_: String| _ = (in_handler.wait().await, in_handler.wait().await));
    let addr = start_with(Router::new().route("/", slow), Limits { connections: 2, ..PATIENT }).await;
    let answered = open(addr, &request(1, "1")).await;
    meeting.wait().await;
    let (idle, _newest) = (open(addr, "").await, open(addr, "").await);
    assert_eq!(finish(idle, "").await, "");
    meeting.wait().await;
    assert!(finish(answered, "").await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn unfinished_bodies_share_a_budget_and_give_way() {
    let addr = start(Limits { body_bytes: 10, total_body_bytes: 15, ..PATIENT }).await;
    let unfinished = request(10, "123456789");
    let both = [open(addr, &unfinished).await, open(addr, &unfinished).await];
    let (reply, _, left) = select_all(both.map(|stream| Box::pin(finish(stream, "")))).await;
    assert_eq!(reply, "");
    // More than the budget passes through, one request after another.
    for _ in 0..3 {
        assert!(reply_to(addr, &request(10, "1234567890")).await.ends_with("1234567890"));
    }
    assert_eq!(join_all(left).await, [""]);
}

#[tokio::test]
async fn a_client_that_does_not_read_its_reply_is_let_go() {
    let (replies, mut started) = mpsc::unbounded_channel();
    let endless = post(async move || {
        let (chunks, mut body) = mpsc::channel(1);
        replies.send(chunks).unwrap();
        Body::from_stream(stream::poll_fn(move |cx| body.poll_recv(cx)))
    });
    let addr = start_with(Router::new().route("/", endless), Limits::default()).await;
    let _client = open(addr, &request(0, "")).await;
    let chunks = started.recv().await.unwrap();
    tokio::time::pause();
    let writing = async { while chunks.send(anyhow::Ok(vec![0_u8; 1 << 20])).await.is_ok() {} };
    timeout(DEADLINE, writing).await.expect("the server gives the reply up");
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
