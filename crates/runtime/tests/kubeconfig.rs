//! The proxies and credential plugins that a kubeconfig can name, against servers on loopback.

use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use kube::config::KubeConfigOptions;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use trimtab_runtime::listener::{Limits, serve_with};
use trimtab_runtime::{Api, Metrics, lock};

const PAST: &str = "2001-01-01T00:00:00Z";
const FUTURE: &str = "2999-01-01T00:00:00Z";

#[tokio::test]
async fn a_socks5_proxy_is_used_with_its_password() -> anyhow::Result<()> {
    let proxy = server(async |mut stream| {
        exchange(&mut stream, b"\x05\x01\x02", b"\x05\x02").await?;
        exchange(&mut stream, b"\x01\x02me\x03p@w", b"\x01\x00").await?;
        exchange(&mut stream, b"\x05\x01\x00\x03\x09localhost\x00\x01", b"\x05\x00\x00\x01\0\0\0\0\0\0").await?;
        Ok(stream)
    });
    let cluster = json!({"server": "http://localhost:1", "proxy-url": format!("socks5://me:p%40w@{}", proxy.await?)});
    assert_eq!(token_seen(&connect(cluster, json!({"token": "a"})).await?).await?, "a");
    Ok(())
}

#[tokio::test]
async fn an_http_proxy_is_used_with_its_password() -> anyhow::Result<()> {
    let proxy = server(async |mut stream| {
        let head = b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost:1\r\nProxy-Authorization: Basic bWU6cEB3\r\n\r\n";
        exchange(&mut stream, head, b"HTTP/1.1 200 OK\r\n\r\n").await?;
        Ok(stream)
    });
    let cluster = json!({"server": "http://localhost:1", "proxy-url": format!("http://me:p%40w@{}", proxy.await?)});
    assert_eq!(token_seen(&connect(cluster, json!({"token": "a"})).await?).await?, "a");
    Ok(())
}

#[tokio::test]
async fn a_plugin_runs_once_and_again_when_its_token_is_refused() -> anyhow::Result<()> {
    let (plugin, addr) = (Plugin(TempDir::new()?), server(async |stream| Ok(stream)).await?);
    plugin.prints(&json!({"token": "first", "expirationTimestamp": FUTURE}))?;
    let api = connect(json!({"server": format!("http://{addr}")}), plugin.user()).await?;
    plugin.prints(&json!({"token": "second"}))?;
    assert_eq!([token_seen(&api).await?, token_seen(&api).await?], ["first"; 2]);
    assert_eq!(plugin.runs()?, 1);

    assert!(api.get_path::<Value>("/unauthorized").await.is_err());
    assert_eq!([token_seen(&api).await?, token_seen(&api).await?], ["second"; 2]);
    assert_eq!(plugin.runs()?, 2);
    Ok(())
}

#[tokio::test]
async fn a_plugin_s_client_certificate_is_renewed_when_it_expires() -> anyhow::Result<()> {
    let identity = |name: &str| rcgen::generate_simple_self_signed([name.to_owned()]);
    let (serving, old, new) = (identity("server")?, identity("old")?, identity("new")?);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates([old.cert.der().clone(), new.cert.der().clone()]);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = tls.with_client_cert_verifier(clients);
    let tls = tls.with_single_cert(vec![serving.cert.der().clone()], serving.signing_key.into())?;
    let (tls, last_seen) = (TlsAcceptor::from(Arc::new(tls)), Arc::new(Mutex::new(None)));
    let noted = last_seen.clone();
    let addr = server(move |stream| {
        let (handshake, noted) = (tls.accept(stream), noted.clone());
        async move {
            let stream = handshake.await?;
            *lock(&noted) = stream.get_ref().1.peer_certificates().map(|chain| chain[0].clone());
            Ok(stream)
        }
    });

    let plugin = Plugin(TempDir::new()?);
    let print = |identity: &rcgen::CertifiedKey<rcgen::KeyPair>, expiry| {
        let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        plugin
            .prints(&json!({"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": expiry}))
    };
    print(&old, PAST)?;
    let cluster = json!({"server": format!("https://{}", addr.await?), "insecure-skip-tls-verify": true});
    let api = connect(cluster, plugin.user()).await?;
    token_seen(&api).await?;
    assert_eq!(lock(&last_seen).as_ref(), Some(old.cert.der()));
    print(&new, FUTURE)?;
    token_seen(&api).await?;
    assert!(lock(&last_seen).as_ref() == Some(new.cert.der()), "the old certificate is still in use");
    let runs = plugin.runs()?;
    token_seen(&api).await?;
    assert_eq!(plugin.runs()?, runs);
    Ok(())
}

/// A credential plugin that prints a file of this folder, and counts its runs in another.
struct Plugin(TempDir);

impl Plugin {
    fn user(&self) -> Value {
        json!({"exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": "sh",
            "args": ["-c", r#"echo >> "$FOLDER/runs"; cat "$FOLDER/credential""#],
            "env": [{"name": "FOLDER", "value": self.0.path()}],
        }})
    }

    fn prints(&self, status: &Value) -> std::io::Result<()> {
        std::fs::write(
            self.0.path().join("credential"),
            json!({"kind": "ExecCredential", "status": status}).to_string(),
        )
    }

    fn runs(&self) -> std::io::Result<usize> {
        Ok(std::fs::read(self.0.path().join("runs"))?.len())
    }
}

async fn connect(cluster: Value, user: Value) -> anyhow::Result<Api> {
    let kubeconfig = serde_json::from_value(json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }))?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // The environment may name a proxy as well.
    config.proxy_url.take_if(|_| cluster["proxy-url"].is_null());
    Api::new(config, "test", &Metrics::default())
}

/// After `handshake`, it answers with the bearer token that it was sent.
async fn server<F, S>(handshake: impl Fn(TcpStream) -> F + Send + 'static) -> std::io::Result<std::net::SocketAddr>
where
    F: Future<Output = std::io::Result<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let token = async |headers: HeaderMap| {
        Json(headers.get("authorization").and_then(|value| Some(value.to_str().ok()?.replace("Bearer ", ""))))
    };
    let router = Router::new().route("/", get(token)).route("/unauthorized", get(StatusCode::UNAUTHORIZED));
    let socket = TcpListener::bind("127.0.0.1:0").await?;
    let addr = socket.local_addr();
    tokio::spawn(serve_with(socket, router, Limits::default(), handshake));
    addr
}

async fn token_seen(api: &Api) -> anyhow::Result<Value> {
    Ok(api.get_path("/").await?)
}

async fn exchange(stream: &mut TcpStream, expected: &[u8], reply: &[u8]) -> std::io::Result<()> {
    let mut received = vec![0; expected.len()];
    stream.read_exact(&mut received).await?;
    assert_eq!(received.escape_ascii().to_string(), expected.escape_ascii().to_string());
    stream.write_all(reply).await
}
