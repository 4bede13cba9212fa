//! The Lease and the probes of a controller, against an API server on loopback that holds one Lease.
//!
//! A lost Lease ends the process, so each test runs a copy of this program as the controller.

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::{Json, Router};
use clap::Parser;
use serde_json::{Value, json};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::{sleep, timeout};
use trimtab_core::object::Kind;
use trimtab_runtime::cli::{CommonFlags, try_parse_from};
use trimtab_runtime::{App, Queue, Settings, Workers, lock};

/// Set in the copy, to its kubeconfig.
const AS_CONTROLLER: &str = "TRIMTAB_TEST_KUBECONFIG";
const DEADLINE: Duration = Duration::from_secs(60);

#[test]
fn a_slow_decision_costs_neither_the_lease_nor_the_probes() {
    with_controller(Cluster::default(), async |mut controller| {
        controller.wait_for_log("deciding").await;
        let renewals = lock(&controller.cluster).renewals;
        eventually("the Lease is renewed", async || lock(&controller.cluster).renewals > renewals + 3).await;
        assert!(controller.get("/healthz").await.ends_with("OK"));
        assert!(controller.get("/readyz").await.ends_with("OK"));

        drop(controller.process.stdin.take());
        eventually("the decision is carried out", async || lock(&controller.cluster).writes == 1).await;
        assert!(controller.get("/metrics").await.contains("trimtab_leader 1"));
    });
}

#[test]
fn a_lease_that_is_lost_during_a_decision_ends_the_process_before_it_writes() {
    with_controller(Cluster::default(), async |mut controller| {
        controller.wait_for_log("deciding").await;
        // Waiting for a process would close its input, and so end the decision.
        let _input = controller.process.stdin.take();
        lock(&controller.cluster).rival_leads = true;
        controller.wait_for_log("another process took the Lease shop/test").await;
        let status = timeout(DEADLINE, controller.process.wait()).await.unwrap().unwrap();
        assert_eq!((status.code(), lock(&controller.cluster).writes), (Some(1), 0));
    });
}

#[test]
fn a_replica_is_ready_only_while_it_may_use_the_lease() {
    with_controller(Cluster { forbids: true, rival_leads: true, ..Cluster::default() }, async |controller| {
        let is_refused = async || controller.get("/readyz").await.contains("Lease shop/test: forbidden");
        // One probe that passes would let a rollout go on.
        eventually("the probe names the Lease", async || {
            assert!(controller.get("/readyz").await.starts_with("HTTP/1.1 500"));
            is_refused().await
        })
        .await;
        lock(&controller.cluster).forbids = false;
        eventually("a standby is ready", async || controller.get("/readyz").await.ends_with("OK")).await;
        lock(&controller.cluster).forbids = true;
        eventually("the probe names the Lease again", is_refused).await;
    });
}

#[derive(Default)]
struct Cluster {
    forbids: bool,
    rival_leads: bool,
    renewals: usize,
    /// Of anything but the Lease.
    writes: usize,
}

async fn answer(State(cluster): State<Arc<Mutex<Cluster>>>, method: Method, uri: Uri) -> (StatusCode, Json<Value>) {
    let mut cluster = lock(&cluster);
    if cluster.forbids {
        return (StatusCode::FORBIDDEN, Json(json!({"code": 403, "message": "forbidden"})));
    }
    cluster.renewals += usize::from(method == Method::PUT);
    cluster.writes += usize::from(!uri.path().contains("/leases"));
    let spec = json!({"holderIdentity": if cluster.rival_leads { "rival" } else { "" }});
    (StatusCode::OK, Json(json!({"metadata": {"resourceVersion": "1"}, "spec": spec})))
}

struct Controller {
    cluster: Arc<Mutex<Cluster>>,
    process: Child,
    log: Lines<BufReader<ChildStderr>>,
    addr: String,
}

impl Controller {
    /// Returns the rest of the line.
    async fn wait_for_log(&mut self, text: &str) -> String {
        loop {
            let line = timeout(DEADLINE, self.log.next_line()).await.expect(text).expect(text).expect(text);
            if let Some((_, rest)) = line.split_once(text) {
                return rest.to_owned();
            }
        }
    }

    async fn get(&self, path: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(&self.addr).await.expect("it listens"), String::new());
        stream.write_all(format!("GET {path} HTTP/1.1\r\nconnection: close\r\n\r\n").as_bytes()).await.expect(path);
        timeout(DEADLINE, stream.read_to_string(&mut reply)).await.expect(path).expect(path);
        reply
    }
}

async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(DEADLINE, waiting).await.expect(what);
}

fn with_controller(cluster: Cluster, test: impl AsyncFnOnce(Controller)) {
    if let Ok(kubeconfig) = std::env::var(AS_CONTROLLER) {
        return run_controller(&kubeconfig);
    }
    let tested = async {
        let (cluster, socket) = (Arc::new(Mutex::new(cluster)), TcpListener::bind("127.0.0.1:0").await?);
        let config = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "namespace": "shop"}}],
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", socket.local_addr()?)}}],
        });
        let kubeconfig = NamedTempFile::new()?;
        std::fs::write(&kubeconfig, config.to_string())?;
        tokio::spawn(axum::serve(socket, Router::new().fallback(answer).with_state(cluster.clone())).into_future());

        let mut copy = Command::new(std::env::current_exe()?);
        // The test harness names each thread after its test.
        copy.args(["--exact", "--nocapture"]).args(std::thread::current().name());
        copy.env_clear().env(AS_CONTROLLER, kubeconfig.path()).kill_on_drop(true);
        let mut process = copy.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let log = BufReader::new(process.stderr.take().expect("it is piped")).lines();
        let mut controller = Controller { cluster, process, log, addr: String::new() };
        controller.addr = controller.wait_for_log("serving health and metrics addr=").await;
        test(controller).await;
        anyhow::Ok(())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    runtime.block_on(tested).expect("the controller starts");
}

/// Its one decision holds the thread until its input ends, and then writes.
fn run_controller(kubeconfig: &str) {
    #[derive(Parser)]
    struct Cli {
        #[command(flatten)]
        common: CommonFlags,
    }
    let listeners = ["--health-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"];
    let args = ["test", "--leader-elect", "--kubeconfig", kubeconfig].into_iter().chain(listeners);
    let Cli { common } = try_parse_from(args).expect("the flags are right");
    let mut settings = Settings::new("test");
    // No stall of the machine costs it the Lease.
    (settings.lease.duration, settings.lease.renew_deadline) = (DEADLINE * 20, DEADLINE * 10);
    settings.lease.retry_period = Duration::from_millis(50);
    trimtab_runtime::main(&common, async {
        let (app, queue) = (App::start(&common, settings).await?, Queue::default());
        let api = app.api.clone();
        queue.push("slow");
        let reconcile = async |_| {
            tracing::info!("deciding");
            std::io::read_to_string(std::io::stdin())?;
            api.create(&Kind::POD, "shop", &json!({})).await?;
            Ok(None)
        };
        app.run(queue, Workers::default(), reconcile).await
    });
}
