//! `explain` on a dump of a whole cluster, as `kubectl get` writes it.

use crate::Options;
use crate::controller::{self, NAMES};
use crate::fleet::{self, Fleet, POOLS, REPLICAS, Role};
use crate::process::{Mebibytes, Process};
use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

/// Settings for a pod's first container, which stand in for the defaults and managed fields that a stored pod has.
const SETTINGS: usize = 36;

pub struct Explained {
    pub fleet: Fleet,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub controller: &'static str,
    pub format: &'static str,
    pub whole: Cost,
    pub tenth: Cost,
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub input_bytes: u64,
    pub cpu: Duration,
    pub peak: Mebibytes,
}

pub async fn measure(options: &Options, fleet: Fleet) -> Result<Explained> {
    let mut rows = Vec::new();
    // All five share the parsers, so the slow one runs only with the controller that keeps the most.
    for (format, names) in [("json", &NAMES[..]), ("yaml", &["vpa-updater-gate"])] {
        let tenth = costs(options, fleet.tenth(), format, names).await?;
        let whole = costs(options, fleet, format, names).await?;
        let row = |((&controller, tenth), whole)| Row { controller, format, whole, tenth };
        rows.extend(names.iter().zip(tenth).zip(whole).map(row));
    }
    Ok(Explained { fleet, rows })
}

async fn costs(options: &Options, fleet: Fleet, format: &str, names: &[&'static str]) -> Result<Vec<Cost>> {
    eprintln!("Explaining {fleet}, from {format}");
    let (dump, now) = (options.state.join(format!("dump.{format}")), Timestamp::now());
    write_list(&dump, objects(fleet, now), format)?;
    let mut costs = Vec::new();
    for name in names {
        let mut command = controller::command(name)?;
        command.args(["explain", &format!("--at={now}"), "-f"]).arg(&dump);
        let process = Process::start(&mut command, options.state.join(format!("{name}-explain.log")))?;
        let (cpu, peak) = process.finish().await?;
        costs.push(Cost { input_bytes: fs::metadata(&dump)?.len(), cpu, peak });
    }
    fs::remove_file(dump)?;
    Ok(costs)
}

fn write_list(path: &Path, items: impl Iterator<Item = Value>, format: &str) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    if format == "json" {
        write!(file, r#"{{"apiVersion":"v1","items":["#)?;
        for (index, item) in items.enumerate() {
            write!(file, "{}\n{item}", if index == 0 { "" } else { "," })?;
        }
        writeln!(file, r#"],"kind":"List"}}"#)?;
    } else {
        writeln!(file, "apiVersion: v1\nitems:")?;
        for item in items {
            file.write_all(serde_saphyr::to_string(&[item])?.as_bytes())?;
        }
        writeln!(file, "kind: List")?;
    }
    Ok(file.flush()?)
}

fn objects(fleet: Fleet, now: Timestamp) -> impl Iterator<Item = Value> {
    let apps = fleet.apps().flat_map(move |app| {
        let deployment = app.deployment();
        let replica_set = app.replica_set(&deployment);
        let pods = (0..REPLICAS).flat_map(|pod| [padded(app.pod(pod, &replica_set)), app.pod_metrics(pod, now)]);
        let mut objects: Vec<_> = pods.collect();
        objects.extend((app.role() == Role::HasCanary).then(|| app.canary()));
        objects.into_iter().chain([deployment, replica_set, app.vpa()])
    });
    let nodes = (0..fleet.nodes).flat_map(move |node| [fleet::node(node), fleet::node_metrics(node, now)]);
    let pools = (0..POOLS).map(move |pool| {
        let machine = |node| {
            let name = fleet::node_name(node);
            json!({"name": name, "node": name, "providerID": format!("bench://{name}"), "state": "Running", "since": now})
        };
        let mut object = fleet::pool(pool, "https://machines.example.com");
        object["status"] = json!({"machines": (pool..fleet.nodes).step_by(POOLS).map(machine).collect::<Value>()});
        object
    });
    fleet.namespaces().chain(apps).chain(nodes).chain(pools).chain([fleet::policy()])
}

fn padded(mut pod: Value) -> Value {
    let setting = |n| json!({"name": format!("SETTING_NUMBER_{n}"), "value": format!("https://service-{n}.team.svc.cluster.local:8443/v1")});
    pod["spec"]["containers"][0]["env"] = (0..SETTINGS).map(setting).collect();
    pod
}
