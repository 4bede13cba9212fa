//! The back end `kind`, written from its documented command line.
//!
//! kind cannot add a node to a running cluster. So spare workers start tainted, and `node add` lends them out.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Cluster, local::node::Spec};
use crate::{
    command::{CommandExt, step, wait_until},
    image::{self, sha256},
    programs::{Kubernetes, installed},
    workspace::{create_folder, entries, file_name, read, root, write},
};

const SPARES: [&str; 2] = ["worker2", "worker3"];
const SPARE_TAINT: &str = "e2e.trimtab.dev/spare";

pub fn is_available() -> bool {
    installed("kind").is_some() && engine().is_ok()
}

pub fn up(cluster: &Cluster) -> Result<()> {
    ensure!(is_available(), "the back end kind needs `kind` on PATH, and Docker or Podman running");
    write(cluster.dir.join("kind.json"), configuration(&cluster.dir).to_string())?;
    // The API server would create it for root's eyes only.
    write(cluster.dir.join("audit/audit.log"), "")?;
    step("Starting kind", || create(&cluster.dir, Kubernetes::chosen()?).run())?;
    load(&image::busybox()?.archive).run()
}

pub fn down(cluster: &Cluster) -> Result<()> {
    if cluster.dir.join("kind.json").exists() { delete(&cluster.dir).run() } else { Ok(()) }
}

pub fn load(archive: &Path) -> Command {
    let mut kind = kind(["load", "image-archive"]);
    kind.arg(archive);
    kind
}

pub fn export_logs() {
    let _ = kind(["export", "logs"]).arg(root().join("target/kind-logs")).run();
}

pub fn exec(node: &str) -> Result<Command> {
    let mut engine = engine()?;
    engine.args(["exec", node]);
    Ok(engine)
}

/// Its kubelet starts it again.
pub fn kill_api_server() -> Result<()> {
    let stop = "crictl stop --timeout=0 $(crictl ps --quiet --name=kube-apiserver)";
    exec(&format!("{}-control-plane", name()))?.args(["sh", "-c", stop]).read().map(drop)
}

/// `verb` is `kill` or `start`.
pub fn power(node: &str, verb: &str) -> Result<()> {
    engine()?.args([verb, node]).read().map(drop)
}

/// The nodes that are lent out.
pub fn lent(cluster: &Cluster) -> Vec<String> {
    entries(&cluster.dir.join("lent")).iter().map(|record| file_name(record)).collect()
}

/// Waits for a spare node, and returns its name, which is kind's and not the one asked for.
pub fn add_node(cluster: &Cluster, spec: &Spec) -> Result<String> {
    ensure!(spec.millicores.or(spec.mebibytes).is_none(), "kind cannot size a node; use `--backend local`");
    let records = cluster.dir.join("lent");
    create_folder(&records)?;
    let mut node = None;
    wait_until("a spare node is free", || {
        let mut spares = SPARES.iter().map(|spare| format!("{}-{spare}", name()));
        node = spares.find(|spare| fs::File::create_new(records.join(spare)).is_ok());
        Ok(node.is_some())
    })?;
    let node = node.context("no spare node")?;
    write(records.join(&node), spec.labels.join("\n"))?;
    if !spec.labels.is_empty() {
        cluster.kubectl().args(["label", "node", &node]).args(&spec.labels).read()?;
    }
    cluster.kubectl().args(["taint", "node", &node]).args(&spec.taints).arg(format!("{SPARE_TAINT}-")).read()?;
    Ok(node)
}

/// Makes a lent node a spare again.
pub fn remove_node(cluster: &Cluster, node: &str) -> Result<()> {
    let record = cluster.dir.join("lent").join(node);
    let labels = read(&record).with_context(|| format!("{node} was not added"))?;
    let labels: Value = labels.lines().filter_map(|label| Some((label.split_once('=')?.0, Value::Null))).collect();
    let spare = json!({"metadata": {"labels": labels}, "spec": {"unschedulable": false, "taints": [spare_taint()]}});
    power(node, "start")?;
    cluster.kubectl().args(["patch", "node", node, "--type=merge", &format!("--patch={spare}")]).read()?;
    Ok(fs::remove_file(record)?)
}

/// One name per checkout.
fn name() -> String {
    format!("trimtab-{:.8}", sha256(root().as_os_str().as_encoded_bytes()).unwrap_or_default())
}

fn kind(verb: [&str; 2]) -> Command {
    let mut kind = Command::new("kind");
    kind.args(verb).arg(format!("--name={}", name()));
    kind
}

fn create(dir: &Path, version: Kubernetes) -> Command {
    let mut kind = kind(["create", "cluster"]);
    kind.args([&format!("--image=kindest/node:v{version}"), "--wait=4m"]);
    kind.arg("--config").arg(dir.join("kind.json")).arg("--kubeconfig").arg(dir.join("kubeconfig"));
    kind
}

fn delete(dir: &Path) -> Command {
    let mut kind = kind(["delete", "cluster"]);
    kind.arg("--kubeconfig").arg(dir.join("kubeconfig"));
    kind
}

/// The engine that answers, in kind's own order of preference.
fn engine() -> Result<Command> {
    let running = ["docker", "podman"].into_iter().find(|engine| Command::new(engine).arg("info").succeeds());
    running.map(Command::new).context("neither Docker nor Podman is running")
}

fn spare_taint() -> Value {
    json!({"key": SPARE_TAINT, "effect": "NoSchedule"})
}

fn configuration(dir: &Path) -> Value {
    let api_server = json!({"kind": "ClusterConfiguration", "apiServer": {
        "extraArgs": {
            "enable-admission-plugins": "NodeRestriction,OwnerReferencesPermissionEnforcement",
            "audit-policy-file": "/audit/policy.json",
            "audit-log-path": "/audit/audit.log",
        },
        "extraVolumes": [{"name": "audit", "hostPath": "/audit", "mountPath": "/audit"}],
    }});
    let node = |role: &str, kind: &str, taints: Value| {
        let registration = json!({"taints": taints, "kubeletExtraArgs": {"housekeeping-interval": "1s"}});
        let patch = json!({"kind": kind, "nodeRegistration": registration});
        json!({"role": role, "kubeadmConfigPatches": [patch.to_string()]})
    };
    // With no taint, the control plane is the second shared node.
    let mut control_plane = node("control-plane", "InitConfiguration", json!([]));
    control_plane["extraMounts"] = json!([{"hostPath": dir.join("audit"), "containerPath": "/audit"}]);
    let spares = SPARES.map(|_| node("worker", "JoinConfiguration", json!([spare_taint()])));
    let nodes = [&[control_plane, node("worker", "JoinConfiguration", json!([]))], &spares[..]].concat();
    json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "kubeadmConfigPatches": [api_server.to_string(), json!({"kind": "KubeletConfiguration", "maxPods": 250}).to_string()],
        "nodes": nodes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_name_this_checkouts_cluster_and_spare_the_users_kubeconfig() {
        let dir = Path::new("/state");
        let lines = [create(dir, Kubernetes::default()), load(Path::new("/a.tar")), delete(dir)];
        assert_eq!(
            lines.map(|command| command.line().replace(&name(), "NAME")),
            [
                "kind create cluster --name=NAME --image=kindest/node:v1.34.3 --wait=4m \
                 --config /state/kind.json --kubeconfig /state/kubeconfig",
                "kind load image-archive --name=NAME /a.tar",
                "kind delete cluster --name=NAME --kubeconfig /state/kubeconfig",
            ]
        );
    }

    #[test]
    fn only_the_spares_are_tainted_and_the_audit_log_reaches_the_state_folder() {
        let configuration = configuration(Path::new("/state"));
        let nodes = configuration["nodes"].as_array().unwrap();
        let tainted: Vec<_> = nodes.iter().map(|node| node.to_string().contains(SPARE_TAINT)).collect();
        assert_eq!(tainted, [false, false, true, true]);
        assert_eq!(nodes[0]["extraMounts"][0]["hostPath"], "/state/audit");
    }
}
