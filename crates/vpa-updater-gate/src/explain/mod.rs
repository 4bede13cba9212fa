//! `explain`: one pass over files or a cluster, with full token buckets and no rest.

mod input;

use crate::cli::Cli;
use input::Input;
use serde::Serialize;
use std::collections::BTreeMap;
use trimtab_core::object::Text;
use trimtab_core::pod::{Amounts, Resources};
use trimtab_core::vpa::{self, Action, Settings, Tokens};
use trimtab_runtime::explain::{Decision, ExplainFlags, table};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    min_replicas: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    vpa: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    live_replicas: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fallback: Option<String>,
    /// By container.
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<BTreeMap<Text, Values>>,
}

#[derive(Serialize)]
struct Values {
    #[serde(skip_serializing_if = "Option::is_none")]
    requests: Option<Numbers>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<Numbers>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Numbers {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_millis: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_bytes: Option<i64>,
}

pub async fn run(cli: &Cli, settings: &Settings, flags: &ExplainFlags) -> anyhow::Result<()> {
    let snapshots = Input::read(cli, flags).await?;
    let burst = cli.update_rate().map(|rate| rate.burst);
    let mut tokens = burst.map_or(Tokens::UNLIMITED, |burst| Tokens { evictions: burst, resizes: burst });
    let now = flags.now();
    let decisions = snapshots.flat_map(|snapshot| snapshot.explain(settings, &mut tokens, now));
    flags.print(decisions.map(describe), render)
}

fn describe(decision: vpa::Decision) -> Decision<Details> {
    let containers = decision.containers.iter().map(|container| (container.name.clone(), container.after().into()));
    Decision {
        kind: "Pod".to_owned(),
        namespace: decision.pod.metadata.namespace.clone(),
        name: decision.pod.metadata.name.clone(),
        action: decision.action.as_str().to_owned(),
        reason: decision.reason.to_string(),
        details: Details {
            min_replicas: decision.min_replicas,
            live_replicas: decision.live_replicas,
            fallback: decision.fallback.map(|reason| reason.to_string()),
            resources: (decision.action != Action::Skip).then(|| containers.collect()),
            vpa: decision.vpa,
        },
        message: decision.message,
    }
}

fn render(decisions: &[Decision<Details>]) -> String {
    let row = |Decision { namespace, name, action, reason, message, details, .. }: &Decision<Details>| {
        let message = message.strip_prefix(&format!("{reason}: ")).unwrap_or(message);
        [&**namespace, name, details.vpa.as_deref().unwrap_or("-"), action, reason, message].map(str::to_owned)
    };
    table(["NAMESPACE", "POD", "VPA", "ACTION", "REASON", "MESSAGE"], decisions.iter().map(row))
}

impl From<Resources> for Values {
    fn from(Resources { requests, limits }: Resources) -> Self {
        let numbers = |amounts: Amounts| {
            let (cpu_millis, memory_bytes) = (amounts.cpu.map(|cpu| cpu.0), amounts.memory.map(|memory| memory.0));
            (!amounts.is_empty()).then_some(Numbers { cpu_millis, memory_bytes })
        };
        Self { requests: numbers(requests), limits: numbers(limits) }
    }
}
