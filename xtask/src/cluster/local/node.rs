//! A node as seen from outside: its disk, its configuration and its power.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{cgroups, network};
use crate::{
    cluster::{Cluster, lock_state, pki},
    command::{CommandExt, wait_until},
    daemon::{self, Process},
    image::BUSYBOX,
    programs,
    workspace::{create_folder, folders_with, read, remove_folder, write},
};

/// The image that even a bare node has.
pub const BASE_IMAGE: &str = "busybox.tar";

#[derive(Debug, Default, clap::Args)]
pub struct Spec {
    /// Lower-case letters, digits and hyphens
    pub name: String,
    /// A label, as key=value
    #[arg(long = "label")]
    pub labels: Vec<String>,
    /// A taint, as key=value:Effect
    #[arg(long = "taint")]
    pub taints: Vec<String>,
    /// Allocatable CPU [default: the machine's]
    #[arg(long)]
    pub millicores: Option<u64>,
    /// Allocatable memory [default: the machine's]
    #[arg(long)]
    pub mebibytes: Option<u64>,
    /// Gives it no image but busybox, which starts it sooner
    #[arg(long)]
    pub bare: bool,
}

pub fn names(cluster: &Cluster) -> Vec<String> {
    folders_with(&cluster.dir.join("nodes"), "slot")
}

pub fn home(cluster: &Cluster, name: &str) -> PathBuf {
    cluster.dir.join("nodes").join(name)
}

pub fn slot(cluster: &Cluster, name: &str) -> Result<u8> {
    Ok(read(home(cluster, name).join("slot"))?.parse()?)
}

pub fn add(cluster: &Cluster, spec: &Spec) -> Result<()> {
    {
        let _changing = lock_state()?;
        create(cluster, spec)?;
    }
    start(cluster, &spec.name).or_else(|error| remove(cluster, &spec.name).and(Err(error)))
}

/// Lays out the node's disk. The caller holds the state's lock.
pub fn create(cluster: &Cluster, spec: &Spec) -> Result<()> {
    let (name, existing) = (&spec.name, names(cluster));
    let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
    ensure!(!name.is_empty() && name.chars().all(allowed), "{name:?} is no name for a node; try node3");
    ensure!(!existing.contains(name), "there is a node named {name} already");
    let taken: Vec<_> = existing.iter().filter_map(|name| slot(cluster, name).ok()).collect();
    let mut slots = network::SLOTS;
    let slot = slots.find(|slot| !taken.contains(slot)).context("the network has no room for another node")?;

    let (home, reserved) = (home(cluster, name), reserved(spec)?);
    create_folder(&home.join("var/lib"))?;
    create_folder(&home.join("var/log"))?;
    write(home.join("kubelet.json"), kubelet_configuration(cluster, &reserved).to_string())?;
    let mut flags = vec![format!("--node-ip={}", network::node_address(slot)), "--housekeeping-interval=1s".into()];
    flags.extend(spec.labels.iter().map(|label| format!("--node-labels={label}")));
    flags.extend((!spec.taints.is_empty()).then(|| format!("--register-with-taints={}", spec.taints.join(","))));
    write(home.join("kubelet.flags"), flags.join("\n"))?;
    write(home.join("containerd.toml"), containerd_configuration(cluster, &home))?;
    let ipam = json!({"type": "host-local", "subnet": network::pod_subnet(slot)});
    let bridge = json!({"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": ipam});
    let pods = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]});
    write(home.join("cni/pods.conflist"), pods.to_string())?;
    if spec.bare {
        write(home.join("bare"), "")?;
    }
    write(home.join("slot"), slot.to_string())
}

pub fn start(cluster: &Cluster, name: &str) -> Result<()> {
    power_on(cluster, name)?;
    wait_ready(cluster, name)
}

pub fn power_on(cluster: &Cluster, name: &str) -> Result<()> {
    ensure!(process(cluster, name).is_none(), "{name} is running");
    // Clears the cgroups of a node that died.
    stop(cluster, name)?;
    // Under cgroup v2 only the root group or systemd can hand controllers to a new group.
    let mut command = if cgroups::is_unified() && Path::new("/run/systemd/system").exists() {
        let mut scope = cluster.command("systemd-run");
        scope.args(["--scope", "--quiet", "--collect", "--property=Delegate=yes", "xtask"]);
        scope
    } else {
        cluster.command("xtask")
    };
    command.args(["internal", "enter-node", name]).envs(programs::library_environment()?);
    daemon::start(&home(cluster, name), "node", &mut command).map(drop)
}

pub fn wait_ready(cluster: &Cluster, name: &str) -> Result<()> {
    let home = home(cluster, name);
    let state = r#"--output=jsonpath={.status.conditions[?(@.type=="Ready")].status} {.spec.taints[*].key}"#;
    wait_until(&format!("{name} is Ready"), || {
        let log = || read(home.join("node.log")).unwrap_or_default();
        ensure!(process(cluster, name).is_some(), "{name} has ended:\n{}", log());
        let ready =
            |state: String| state.starts_with("True") && !state.contains("not-ready") && !state.contains("unreachable");
        let state = || cluster.kubectl().args(["get", "node", name, state]).read();
        Ok(home.join("booted").exists() && state().is_ok_and(ready))
    })
}

/// Ending process 1 of the node ends all others, and with them its mounts and its network.
pub fn stop(cluster: &Cluster, name: &str) -> Result<()> {
    ensure!(names(cluster).iter().any(|node| node == name), "there is no node named {name}");
    let home = home(cluster, name);
    process(cluster, name).map_or(Ok(()), |process| process.kill())?;
    let _ = fs::remove_file(home.join("booted"));
    for group in read(home.join("cgroups")).unwrap_or_default().lines() {
        wait_until(&format!("{group} is empty"), || Ok(cgroups::remove(Path::new(group)).is_ok()))?;
    }
    Ok(())
}

pub fn stop_all(cluster: &Cluster) -> Result<()> {
    names(cluster).iter().try_for_each(|name| stop(cluster, name))
}

pub fn remove(cluster: &Cluster, name: &str) -> Result<()> {
    stop(cluster, name)?;
    cluster.kubectl().args(["delete", "node", name, "--ignore-not-found"]).read()?;
    // The garbage collector would take a minute.
    let its_pods = format!("--field-selector=spec.nodeName={name}");
    cluster.kubectl().args(["delete", "pods", "--all-namespaces", &its_pods, "--force", "--wait=false"]).read()?;
    remove_folder(&home(cluster, name))
}

/// Prepares a command whose arguments will run on the node.
pub fn exec(cluster: &Cluster, name: &str) -> Result<Command> {
    let id = process(cluster, name).with_context(|| format!("no node named {name} is running"))?.id;
    let mut nsenter = cluster.command("nsenter");
    nsenter.args([format!("--target={id}"), format!("--pid=/proc/{id}/ns/pid_for_children")]);
    nsenter.args(["--mount", "--net", "--uts", "--ipc", "--"]).envs(programs::library_environment()?);
    Ok(nsenter)
}

pub fn import_arguments(archive: &Path) -> [&std::ffi::OsStr; 4] {
    ["--namespace=k8s.io".as_ref(), "images".as_ref(), "import".as_ref(), archive.as_os_str()]
}

pub fn import_everywhere(cluster: &Cluster, archive: &Path) -> Result<()> {
    for name in names(cluster).iter().filter(|name| !home(cluster, name).join("bare").exists()) {
        let booted = || home(cluster, name).join("booted").exists();
        wait_until(&format!("{name} has booted"), || Ok(booted() || process(cluster, name).is_none()))?;
        if process(cluster, name).is_some() {
            exec(cluster, name)?.arg("ctr").args(import_arguments(archive)).read()?;
        }
    }
    Ok(())
}

pub fn process(cluster: &Cluster, name: &str) -> Option<Process> {
    Process::recorded(&home(cluster, name).join("node.pid"))
}

/// Every node has the machine's capacity; what it reserves of that sets its size.
fn reserved(spec: &Spec) -> Result<Value> {
    let cores = read("/proc/cpuinfo")?.lines().filter(|line| line.starts_with("processor")).count() as u64;
    let kibibytes = read("/proc/meminfo")?.split_whitespace().nth(1).context("no MemTotal")?.parse::<u64>()?;
    let spare = |capacity: u64, wanted: Option<u64>, what: &str| {
        capacity.checked_sub(wanted.unwrap_or(capacity)).with_context(|| format!("this machine has less {what}"))
    };
    Ok(json!({
        "cpu": format!("{}m", spare(cores * 1000, spec.millicores, "CPU than --millicores")?),
        "memory": format!("{}Ki", spare(kibibytes, spec.mebibytes.map(|m| m.saturating_mul(1024)), "than --mebibytes")?),
    }))
}

fn kubelet_configuration(cluster: &Cluster, reserved: &Value) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": pki::file(cluster, "ca.crt")}},
        "cgroupDriver": "cgroupfs",
        "failSwapOn": false,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volumeplugins",
        "makeIPTablesUtilChains": false,
        "maxPods": 250,
        "systemReserved": reserved,
        // The disk is the machine's, and its images cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        // A test that kills a container again and again should not wait minutes for it.
        "featureGates": {"KubeletCrashLoopBackOffMax": true},
        "crashLoopBackOff": {"maxContainerRestartPeriod": "10s"},
    })
}

fn containerd_configuration(cluster: &Cluster, home: &Path) -> String {
    // A JSON string is a TOML string.
    let (plugins, networks) = (json!(cluster.dir.join("cni")), json!(home.join("cni")));
    format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = {plugins}
conf_dir = {networks}
"#
    )
}
