//! The cluster's network: a bridge in the gateway's namespace, and a veth pair to each node.
//!
//! The node in slot N is `10.77.0.(10+N)`, and its pods are in `10.78.N.0/24`.

use std::{
    io,
    net::{Shutdown, TcpListener, TcpStream},
    ops::RangeInclusive,
    process::{self, Command},
    thread,
};

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};

use crate::{
    cluster::Cluster,
    command::{CommandExt, wait_until},
    daemon::{self, Process},
    workspace::{read, write},
};

pub const GATEWAY: &str = "10.77.0.1";
pub const API_PORT: u16 = 6443;
pub const PODS: &str = "10.78.0.0/16";
pub const SLOTS: RangeInclusive<u8> = 1..=24;

pub fn node_address(slot: u8) -> String {
    format!("10.77.0.{}", 10 + slot)
}

pub fn pod_subnet(slot: u8) -> String {
    format!("10.78.{slot}.0/24")
}

/// Returns the gateway once its network stands, and the loopback port that it forwards to the API server.
pub fn start_gateway(cluster: &Cluster) -> Result<(Process, u16)> {
    let gateway = daemon::start(&cluster.daemons(), "gateway", cluster.command("xtask").args(["internal", "gateway"]))?;
    let port = || read(cluster.dir.join("port")).ok()?.parse().ok();
    wait_until("the network is up", || cluster.check_daemons().map(|()| port().is_some()))?;
    Ok((gateway, port().context("the gateway named no port")?))
}

pub fn gateway(cluster: &Cluster) -> Result<Process> {
    Process::recorded(&cluster.daemons().join("gateway.pid")).context("the gateway has ended")
}

/// Prepares a program to run on the gateway's network.
pub fn inside(cluster: &Cluster, gateway: &Process, program: &str) -> Command {
    let mut nsenter = cluster.command("nsenter");
    nsenter.args([&format!("--target={}", gateway.id), "--net", program]);
    nsenter
}

/// The gateway process. A socket stays in the namespace that it was made in, so it listens before it leaves the host's.
pub fn run_gateway(cluster: &Cluster) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    enter_own_network(cluster)?;
    let bridge = format!(
        "link add br0 address 02:00:00:00:01:00 type bridge
         address add {GATEWAY}/24 dev br0
         link set br0 up"
    );
    ip(cluster.command("ip"), &bridge)?;
    write(cluster.dir.join("port"), listener.local_addr()?.port().to_string())?;
    for client in listener.incoming().flatten() {
        thread::spawn(move || forward(&client));
    }
    Ok(())
}

/// Moves this process to a network namespace of its own, and plugs that into the bridge.
pub fn connect_node(cluster: &Cluster, slot: u8) -> Result<()> {
    let gateway = gateway(cluster)?;
    enter_own_network(cluster)?;
    // An earlier holder of the slot may linger in ARP caches and, for a moment, on the bridge.
    let (hardware, port) = (format!("02:00:00:00:00:{slot:02x}"), format!("node{}", process::id()));
    let (address, pods, hub) = (node_address(slot), pod_subnet(slot), gateway.id);
    let here = format!(
        "link add eth0 address {hardware} type veth peer name {port} netns {hub}
         address add {address}/24 dev eth0
         link set eth0 up
         route add default via {GATEWAY}"
    );
    ip(cluster.command("ip"), &here)?;
    ip(inside(cluster, &gateway, "ip"), &format!("link set {port} master br0 up\nroute replace {pods} via {address}"))
}

fn enter_own_network(cluster: &Cluster) -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET).context("making a network namespace")?;
    write("/proc/sys/net/ipv4/ip_forward", "1")?;
    ip(cluster.command("ip"), "link set lo up")
}

fn ip(mut ip: Command, lines: &str) -> Result<()> {
    ip.args(["-batch", "-"]).feed(&format!("{lines}\n")).map(drop)
}

fn forward(client: &TcpStream) -> io::Result<()> {
    let server = TcpStream::connect((GATEWAY, API_PORT))?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        // However one direction ends, the connection is over.
        let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::scope(|scope| {
        scope.spawn(|| pump(&server, client));
        pump(client, &server);
    });
    Ok(())
}
