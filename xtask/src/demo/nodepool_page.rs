//! Leaves the Node pools page open to whoever keeps the demo's cluster.

use std::fs;

use anyhow::Result;

use super::Demo;
use crate::{cluster::Cluster, command::wait_until, daemon};

pub fn open(demo: &Demo<'_>, cluster: &Cluster) -> Result<()> {
    let subject = format!("--serviceaccount={}:on-call", demo.namespace());
    demo.query(&["create", "serviceaccount", "on-call"])?;
    demo.query(&["delete", "clusterrolebinding", "demo-on-call", "--ignore-not-found"])?;
    demo.query(&["create", "clusterrolebinding", "demo-on-call", "--clusterrole=trimtab-nodepool-admin", &subject])?;
    let token = demo.query(&["create", "token", "on-call", "--duration=24h"])?;

    // What is recorded in this folder ends with the cluster, or with its next use.
    let (folder, mut forward) = (cluster.dir.join("suites"), cluster.kubectl());
    forward.args(["port-forward", "--namespace=trimtab-nodepool-autoscaler", "--address=127.0.0.1"]);
    daemon::start(&folder, "page", forward.args(["deployment/nodepool-autoscaler", ":8090"]))?;
    let mut address = None;
    wait_until("the page's port is forwarded", || {
        let said = fs::read_to_string(folder.join("page.log"))?;
        address = said.split_once(" ->").and_then(|(before, _)| before.rsplit(' ').next()).map(String::from);
        Ok(address.is_some())
    })?;

    demo.say("The page is open for as long as the cluster is up. Paste this admin's token into it.");
    println!("  Page:  http://{}/\n  Token: {}", address.unwrap_or_default(), token.trim());
    Ok(())
}
