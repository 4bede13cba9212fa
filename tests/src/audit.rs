//! What a service account asked of the API server, from the audit log.

use std::{
    fs::File,
    io::{BufRead, BufReader},
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::{
    cluster::{Cluster, OrFail},
    manifest::text,
};

/// One answered request.
#[derive(Debug, Clone, Serialize)]
pub struct Request {
    /// When it arrived.
    pub at: Timestamp,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// As in RBAC: `deployments`, `pods/eviction`. Empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u64,
}

impl Request {
    /// Whether even a settled cluster sees it: a watch, or the Lease.
    pub fn is_routine(&self) -> bool {
        self.verb == "watch" || self.resource == "leases"
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

pub(crate) fn requests(namespace: &str, service_account: &str) -> Vec<Request> {
    let user = format!("\"username\":\"system:serviceaccount:{namespace}:{service_account}\"");
    let log = BufReader::new(File::open(Cluster::get().dir.join("audit/audit.log")).or_fail());
    let lines = log.lines().map_while(Result::ok).filter(|line| line.contains(&user));
    // The last line may be half written.
    lines.filter_map(|line| request(&serde_json::from_str(&line).ok()?)).collect()
}

fn request(entry: &Value) -> Option<Request> {
    // A watch is logged when it starts and again when it ends.
    if entry["stage"] != if entry["verb"] == "watch" { "ResponseStarted" } else { "ResponseComplete" } {
        return None;
    }
    let object = &entry["objectRef"];
    let resource = format!("{}/{}", text(&object["resource"]), text(&object["subresource"]));
    Some(Request {
        at: text(&entry["requestReceivedTimestamp"]).parse().ok()?,
        verb: text(&entry["verb"]).into(),
        resource: resource.trim_end_matches('/').into(),
        namespace: text(&object["namespace"]).into(),
        name: text(&object["name"]).into(),
        uri: text(&entry["requestURI"]).into(),
        code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
    })
}
