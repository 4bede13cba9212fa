//! etcd, the API server, the controller manager and the scheduler, for the back ends `local` and `api`.

use std::{net::TcpListener, path::PathBuf, process::Command};

use anyhow::Result;
use serde_json::{Value, json};

use super::{Cluster, pki};
use crate::{
    command::{CommandExt, step, wait_until},
    daemon,
};

pub const PROGRAMS: [&str; 5] = ["openssl", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

const LOOPBACK: &str = "127.0.0.1";

/// Where the control plane listens.
pub struct Site<'a> {
    /// Prepares a program to run on the control plane's network.
    pub command: &'a dyn Fn(&str) -> Command,
    pub address: &'a str,
    /// For the API server, etcd's clients and etcd's peers.
    pub ports: [u16; 3],
    /// The port of this machine's loopback that leads to the API server.
    pub host_port: u16,
}

/// Records who asked for what, but only of service accounts that tests install.
pub fn audit_policy() -> Value {
    let system =
        ["kube-system", "local-path-storage", "monitoring"].map(|name| format!("system:serviceaccounts:{name}"));
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "userGroups": system},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        ],
    })
}

/// The kubeconfig for the cluster's own network.
pub fn inner_kubeconfig(cluster: &Cluster) -> PathBuf {
    pki::file(cluster, "kubeconfig")
}

/// The back end `api`.
pub fn up_on_loopback(cluster: &Cluster) -> Result<()> {
    cluster.link(&PROGRAMS)?;
    let listen = || TcpListener::bind((LOOPBACK, 0));
    let ports = {
        let free = [listen()?, listen()?, listen()?];
        [free[0].local_addr()?.port(), free[1].local_addr()?.port(), free[2].local_addr()?.port()]
    };
    up(cluster, &Site { command: &|program| cluster.command(program), address: LOOPBACK, ports, host_port: ports[0] })
}

pub fn up(cluster: &Cluster, site: &Site<'_>) -> Result<()> {
    step("Starting the control plane", || {
        let [api_port, client_port, peer_port] = site.ports;
        pki::create(cluster, &[LOOPBACK, site.address, "10.96.0.1"])?;
        pki::write_kubeconfig(cluster, &cluster.kubeconfig(), &format!("{LOOPBACK}:{}", site.host_port))?;
        pki::write_kubeconfig(cluster, &inner_kubeconfig(cluster), &format!("{}:{api_port}", site.address))?;

        // Paths are relative to the state folder.
        let start = |program: &str, flags: &str| {
            daemon::start(&cluster.daemons(), program, (site.command)(program).args(flags.split_whitespace())).map(drop)
        };
        let etcd = format!("http://{LOOPBACK}:{client_port}");
        start(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --quota-backend-bytes=4000000000 --logger=zap --log-level=error
                 --listen-client-urls={etcd} --advertise-client-urls={etcd}
                 --listen-peer-urls=http://{LOOPBACK}:{peer_port}"
            ),
        )?;
        start("kube-apiserver", &api_server_flags(site, &etcd))?;
        wait_until("the API server is ready", || {
            cluster.check_daemons()?;
            Ok(cluster.kubectl().args(["get", "--raw=/readyz", "--request-timeout=20s"]).succeeds())
        })?;

        let client =
            "--kubeconfig=pki/kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=400";
        start("kube-scheduler", client)?;
        // A starved kubelet is not a lost one. Left to itself, the volume plugin folder would be made in /usr.
        start(
            "kube-controller-manager",
            &format!(
                "{client} --service-account-private-key-file=pki/tokens.key --root-ca-file=pki/ca.crt
                 --node-monitor-grace-period=2m --flex-volume-plugin-dir=volume-plugins"
            ),
        )?;
        wait_until("the controller manager works", || {
            cluster.check_daemons()?;
            Ok(cluster.kubectl().args(["get", "serviceaccount/default", "--request-timeout=20s"]).succeeds())
        })
    })
}

fn api_server_flags(site: &Site<'_>, etcd: &str) -> String {
    let (address, port) = (site.address, site.ports[0]);
    // The Service `kubernetes` may not point at loopback.
    let endpoints = if address == LOOPBACK { "none" } else { "lease" };
    // WatchList needs a newer etcd than 3.4.16, and without it a watch with no resourceVersion would fail.
    format!(
        "--etcd-servers={etcd} --feature-gates=WatchList=false
         --bind-address={address} --advertise-address={address} --secure-port={port}
         --endpoint-reconciler-type={endpoints} --service-cluster-ip-range=10.96.0.0/16 --enable-aggregator-routing
         --tls-cert-file=pki/api.crt --tls-private-key-file=pki/api.key --client-ca-file=pki/ca.crt
         --kubelet-client-certificate=pki/admin.crt --kubelet-client-key=pki/admin.key
         --kubelet-preferred-address-types=InternalIP --kubelet-timeout=30s
         --service-account-key-file=pki/tokens.key --service-account-signing-key-file=pki/tokens.key
         --service-account-issuer=https://kubernetes.default.svc
         --authorization-mode=Node,RBAC --allow-privileged
         --enable-admission-plugins=OwnerReferencesPermissionEnforcement
         --audit-policy-file=audit/policy.json --audit-log-path=audit/audit.log --audit-log-maxsize=10000"
    )
}
