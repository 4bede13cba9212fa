//! `explain`: the decisions of the next check, from files or from a cluster.

use crate::cli::Cli;
use serde_json::{Map, Value, json};
use std::sync::Arc;
use trimtab_core::disruption::Budget;
use trimtab_core::node::Node;
use trimtab_core::nodepool::{Action, Check, Cluster, NodePool, Objects, Reason, Sample, Samples, Scaling, threshold};
use trimtab_core::object::{Key, Kind};
use trimtab_core::pod::Pod;
use trimtab_core::pod::Resource;
use trimtab_core::storage::{Claim, StorageClass, Volume};
use trimtab_runtime::Query;
use trimtab_runtime::explain::{self, ExplainFlags, Kept, Object};

type Decision = explain::Decision<Map<String, Value>>;

pub async fn run(cli: &Cli, flags: &ExplainFlags) -> anyhow::Result<()> {
    let (objects, settings) = (read(cli, flags).await?, cli.settings()?);
    let cluster = Cluster::new(&objects, &settings, flags.now());
    let mut decisions: Vec<_> = objects.pools.iter().flat_map(|pool| of_pool(&cluster, pool)).collect();
    decisions.extend(objects.claims.iter().filter_map(|claim| {
        let found = cluster.check_claim(claim)?;
        let details = json!({"size": found.size});
        Some(decision(&Claim::KIND, claim.metadata.key(), (found.action, found.reason), found.message, details))
    }));
    flags.print(decisions, table)
}

async fn read(cli: &Cli, flags: &ExplainFlags) -> anyhow::Result<Objects> {
    let mut input = Input::default();
    let mut keep = |object: Object| input.add(&object);
    let required = [Kind::NODE, Kind::POD, Kind::POD_DISRUPTION_BUDGET, Claim::KIND, Volume::KIND, StorageClass::KIND];
    let mut queries = vec![crate::watch::pools(cli)];
    queries.extend(required.map(Query::all));
    let metrics = [Sample::NODE_KIND, Sample::POD_KIND].map(Query::all);
    if flags.is_live() {
        flags.read(&cli.common, &queries, &mut keep).await?;
        // A metrics API that is down is a fact to explain, not a reason to give up.
        if let Err(error) = flags.read(&cli.common, &metrics, &mut keep).await {
            tracing::warn!("{error:#}");
        }
    } else {
        queries.extend(metrics);
        flags.read(&cli.common, &queries, &mut keep).await?;
    }
    Ok(input.into())
}

#[derive(Default)]
struct Input {
    pools: Kept<NodePool>,
    nodes: Kept<Node>,
    pods: Kept<Pod>,
    budgets: Kept<Budget>,
    claims: Kept<Claim>,
    volumes: Kept<Volume>,
    storage_classes: Kept<StorageClass>,
    samples: Samples,
}

impl Input {
    fn add(&mut self, object: &Object) -> anyhow::Result<()> {
        match () {
            () if object.is(&NodePool::KIND) => self.pools.add(object),
            () if object.is(&Kind::NODE) => self.nodes.add(object),
            () if object.is(&Kind::POD) => self.pods.add_slim(object, crate::watch::share_pod),
            () if object.is(&Kind::POD_DISRUPTION_BUDGET) => self.budgets.add(object),
            () if object.is(&Claim::KIND) => self.claims.add(object),
            () if object.is(&Volume::KIND) => self.volumes.add(object),
            () if object.is(&StorageClass::KIND) => self.storage_classes.add(object),
            () if object.is(&Sample::NODE_KIND) || object.is(&Sample::POD_KIND) => {
                object.decode().map(|sample| self.samples.insert(sample))
            }
            () => Ok(()),
        }
    }
}

impl From<Input> for Objects {
    fn from(input: Input) -> Self {
        let mut objects = Self::default();
        objects.pools = input.pools.into_vec();
        objects.nodes = input.nodes.into_vec();
        objects.pods = input.pods.into_vec();
        objects.budgets = input.budgets.into_vec();
        objects.claims = input.claims.into_vec();
        objects.volumes = input.volumes.into_vec();
        objects.storage_classes = input.storage_classes.into_vec();
        objects.samples = Arc::new(input.samples);
        objects
    }
}

fn of_pool(cluster: &Cluster<'_>, pool: &NodePool) -> Vec<Decision> {
    let about = |verdict, message, details| decision(&NodePool::KIND, pool.metadata.key(), verdict, message, details);
    let (check, spec) = match cluster.check(pool).and_then(|check| Ok((check, pool.spec.clone()?))) {
        Ok(valid) => valid,
        Err(error) => return vec![about((Action::Error, Reason::InvalidSpec), error.to_string(), Value::Null)],
    };
    let schedule = check.invalid_schedule.iter();
    let schedule =
        schedule.map(|error| about((Action::Error, Reason::InvalidSchedule), error.to_string(), Value::Null));
    let verdict = (check.decision.action, check.decision.reason);
    let own = about(verdict, check.decision.message.clone(), details(&check, &spec.scaling));
    let disks = cluster.check_disks(pool).into_iter().map(|disk| {
        let details = json!({"pool": pool.metadata.name, "sizeGiB": disk.size_gib, "vpusPerGB": disk.vpus_per_gb});
        decision(&Kind::NODE, Key::cluster_wide(disk.node), (disk.action, disk.reason), disk.message, details)
    });
    schedule.chain([own]).chain(disks).collect()
}

fn details(check: &Check, scaling: &Scaling) -> Value {
    let decision = &check.decision;
    let stuck: Map<_, _> = check.stuck_pods.iter().map(|(pod, why)| (pod.to_string(), json!(why))).collect();
    let chose_a_victim = matches!(
        decision.reason,
        Reason::BelowThresholds | Reason::NoRemovableNode | Reason::PoolDeleted | Reason::DeletionBlocked
    );
    json!({
        "size": check.size,
        "power": check.power.state,
        "cpuPercent": check.averages.percent(Resource::Cpu),
        "memoryPercent": check.averages.percent(Resource::Memory),
        "cpuTarget": scaling.cpu_target_percent,
        "memoryTarget": scaling.memory_target_percent,
        "cpuThreshold": threshold(scaling.cpu_target_percent),
        "memoryThreshold": threshold(scaling.memory_target_percent),
        "pendingPods": check.pending_pods,
        "stuckPods": stuck,
        "windowSeconds": scaling.scale_down_window.0.as_secs(),
        "windowElapsedSeconds": check.window_elapsed.map(|elapsed| elapsed.as_secs()),
        "blocked": chose_a_victim.then_some(&check.blocked),
        "method": decision.method,
        "machine": decision.machine,
        "node": decision.node,
        "nodes": decision.nodes,
    })
}

/// Details that are null are left out.
fn decision(kind: &Kind, key: Key, (action, reason): (Action, Reason), message: String, details: Value) -> Decision {
    let mut details = if let Value::Object(details) = details { details } else { Map::new() };
    details.retain(|_, value| !value.is_null());
    let (kind, action, reason) = (kind.to_string(), action.to_string(), reason.to_string());
    Decision { kind, namespace: key.namespace, name: key.name, action, reason, message, details }
}

fn table(decisions: &[Decision]) -> String {
    let row = |decision: &Decision| {
        let figure = |name, unit| decision.details.get(name).map_or("-".to_owned(), |value| format!("{value}{unit}"));
        [
            decision.kind.clone(),
            Key::new(decision.namespace.clone(), decision.name.clone()).to_string(),
            if decision.kind == NodePool::KIND.name { figure("size", "") } else { "-".to_owned() },
            figure("cpuPercent", "%"),
            figure("memoryPercent", "%"),
            decision.action.clone(),
            decision.reason.clone(),
            decision.message.clone(),
        ]
    };
    explain::table(["KIND", "NAME", "NODES", "CPU", "MEMORY", "ACTION", "REASON", "MESSAGE"], decisions.iter().map(row))
}
