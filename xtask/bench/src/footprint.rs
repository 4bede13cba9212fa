//! Memory and CPU through start-up and a relist, and requests at rest.

use crate::Options;
use crate::cluster::{Cluster, path};
use crate::controller::{Controller, NAMES};
use crate::fleet;
use crate::latency::API_SERVER;
use crate::process::{Mebibytes, Process, cpu, idle, peak, until};
use anyhow::Result;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// Longer than the time between two checks of a node pool.
pub const REST: Duration = Duration::from_secs(40);

pub struct Footprint {
    pub pod_bytes: usize,
    pub baseline: Cost,
    pub api_server: Cost,
    pub controllers: Vec<Cost>,
}

#[derive(Default)]
pub struct Cost {
    pub name: &'static str,
    pub time_to_sync: Duration,
    pub cpu_to_sync: Duration,
    /// Through start-up and, for a controller, a relist.
    pub peak: Mebibytes,
    /// Through the latency benchmark as well.
    pub peak_at_work: Mebibytes,
    /// In the latency benchmark.
    pub cores_at_work: f64,
    pub cpu_at_rest: Duration,
    /// By verb, without watches.
    pub requests_at_rest: BTreeMap<String, u32>,
}

impl Cost {
    fn to_sync(name: &'static str, process: &Process) -> Result<Self> {
        Ok(Self { name, time_to_sync: process.started.elapsed(), cpu_to_sync: cpu(process.id())?, ..Self::default() })
    }
}

/// Starts one process at a time, each on an idle cluster, and leaves the controllers running.
pub async fn start_and_relist(options: &Options, cluster: &Cluster) -> Result<(Footprint, Vec<Controller>)> {
    let pod_bytes = cluster.get("/api/v1/pods?limit=1").await?["items"][0].to_string().len();
    let mut footprint = Footprint {
        pod_bytes,
        baseline: Cost::default(),
        api_server: Cost { name: API_SERVER, ..Cost::default() },
        controllers: Vec::new(),
    };
    let (mut controllers, mut first_pages) = (Vec::new(), Vec::new());
    for name in NAMES {
        settle(cluster, &controllers).await?;
        eprintln!("  starting {name}");
        let controller = Controller::start(options, cluster, name, &[]).await?;
        footprint.controllers.push(Cost::to_sync(name, &controller.process)?);
        first_pages.push(controller.pages_listed().await?);
        controllers.push(controller);
        if controllers.len() == 1 {
            settle(cluster, &controllers).await?;
            footprint.baseline = baseline(options, cluster).await?;
        }
    }
    settle(cluster, &controllers).await?;

    eprintln!("  restarting the API server");
    let mut wanted = Vec::new();
    for (controller, first) in controllers.iter().zip(first_pages) {
        wanted.push(controller.pages_listed().await? + first * 9 / 10);
    }
    // A watch that is at etcd's last revision could go on from there.
    cluster.patch(&path(&fleet::node(0)), &json!({"metadata": {"annotations": {"restart": "1"}}})).await?;
    cluster.restart_api().await?;
    for (controller, pages) in controllers.iter().zip(wanted) {
        until(&format!("{} has listed again", controller.name), async || Ok(controller.pages_listed().await? >= pages))
            .await?;
    }
    settle(cluster, &controllers).await?;
    for (cost, controller) in footprint.controllers.iter_mut().zip(&controllers) {
        cost.peak = peak(controller.process.id())?;
    }
    Ok((footprint, controllers))
}

/// It also gives each PDB its status. It is spared the relist, which would only raise its peak.
async fn baseline(options: &Options, cluster: &Cluster) -> Result<Cost> {
    eprintln!("  starting the baseline");
    let flags = "--controllers=disruption --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=500";
    let mut command = cluster.command("kube-controller-manager");
    let mut process = Process::start(command.args(flags.split(' ')), options.state.join("baseline.log"))?;
    process.logged(&["Caches are synced", "disruption"]).await?;
    let cost = Cost::to_sync("baseline", &process)?;
    idle(&[process.id(), cluster.api_server_id()?]).await?;
    Ok(Cost { peak: peak(process.id())?, ..cost })
}

async fn settle(cluster: &Cluster, controllers: &[Controller]) -> Result<()> {
    let ids = controllers.iter().map(|controller| controller.process.id());
    idle(&ids.chain([cluster.api_server_id()?]).collect::<Vec<_>>()).await
}

impl Footprint {
    pub async fn count_settled_requests(&mut self, controllers: &[Controller]) -> Result<()> {
        eprintln!("  leaving the cluster alone");
        let mut before = Vec::new();
        for controller in controllers {
            before.push((controller.requests().await?, cpu(controller.process.id())?));
        }
        tokio::time::sleep(REST).await;
        for ((cost, controller), (requests, used)) in self.controllers.iter_mut().zip(controllers).zip(before) {
            cost.cpu_at_rest = cpu(controller.process.id())?.saturating_sub(used);
            for (series, count) in controller.requests().await? {
                let new = count - requests.get(&series).unwrap_or(&0);
                if new > 0 && series.0 != "watch" {
                    *cost.requests_at_rest.entry(series.0).or_default() += new;
                }
            }
        }
        Ok(())
    }

    /// Notes what `work` costs the controllers and the API server.
    pub async fn during<T>(
        &mut self,
        cluster: &Cluster,
        controllers: &[Controller],
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let ids: Vec<_> = controllers.iter().map(|it| it.process.id()).chain([cluster.api_server_id()?]).collect();
        let (before, start) = (ids.iter().map(|&id| cpu(id)).collect::<Result<Vec<_>>>()?, Instant::now());
        let outcome = work.await?;
        for ((cost, id), before) in self.controllers.iter_mut().chain([&mut self.api_server]).zip(ids).zip(before) {
            (cost.peak_at_work, cost.cores_at_work) =
                (peak(id)?, cpu(id)?.saturating_sub(before).div_duration_f64(start.elapsed()));
        }
        Ok(outcome)
    }
}
