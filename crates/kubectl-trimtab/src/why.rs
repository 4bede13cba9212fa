//! `why`: the controllers' records of what they did to an object, and their decisions on it now.

use crate::answers::{Answer, Panel};
use crate::connect::ClusterFlags;
use crate::installation::{CANARY, Installations, NODE_POOLS};
use crate::output::{self, BOLD, section, styled, when};
use crate::pause::PAUSABLE;
use crate::reading::Reading;
use anyhow::Context;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_core::canary::Canary;
use trimtab_core::downscaler::WorkloadKind;
use trimtab_core::nodepool::NodePool;
use trimtab_core::object::{Key, Kind, Meta, Text};
use trimtab_core::record::{Record, is_pod_of};
use trimtab_core::report::Unread;
use trimtab_runtime::explain::{ExplainFlags, Format, ObjectName, table};
use trimtab_runtime::{Cache, Query, Store};

/// The reasons by which a controller says that an object is none of its business.
const UNCONCERNED: [&str; 5] = ["NoSchedule", "NotSelected", "NoVpa", "NamespaceIgnored", "NamespaceNotIncluded"];

#[derive(Serialize)]
struct Story {
    kind: String,
    namespace: Text,
    name: Text,
    /// The oldest first.
    actions: Vec<Action>,
    next: Vec<Answer>,
    unread: Vec<Unread>,
}

#[derive(Serialize)]
struct Action {
    controller: String,
    /// The object that keeps the record.
    source: String,
    #[serde(flatten)]
    record: Record,
}

pub async fn run(cluster: &ClusterFlags, object: &ObjectName, format: Format) -> anyhow::Result<()> {
    anyhow::ensure!(
        !object.is_of("Namespace"),
        "name a workload; `status -n {}` shows the whole namespace",
        object.name()
    );
    let sleeping = WorkloadKind::all().iter().map(|it| it.kind.clone());
    let mut kinds =
        [Kind::POD, Kind::NODE].into_iter().chain(PAUSABLE).chain(sleeping).filter(|it| *it != Kind::NAMESPACE);
    let kind = kinds
        .find(|kind| object.is_of(&kind.name))
        .with_context(|| format!("{object} is no workload, pod, node or NodePool"))?;
    let (api, now) = (cluster.connect().await?, Timestamp::now());
    let namespace = kind.namespaced.then(|| cluster.namespace_or_current(&api));
    let subject = Subject { key: Key::new(namespace.unwrap_or_default(), object.name()), kind };

    let installations = Installations::find(&api, cluster).await?;
    let mut reading = Reading { unread: installations.unread.clone(), ..Reading::default() };
    let flags = ExplainFlags { only_namespace: namespace.map(str::to_owned), ..ExplainFlags::default() };
    let concerned = installations.all.iter().filter(|it| (it.controller == NODE_POOLS) == namespace.is_none());
    let (panel, mut store) = (Panel::new(concerned, &flags, &mut reading), Store::default());
    let holders: Vec<Cache<Holder>> = subject.queries().into_iter().map(|query| store.cache([query], Some)).collect();
    reading.list(&api, &panel.store(&store)).await?;

    let holders = holders.iter().flat_map(|cache| cache.readable(None).into_iter().map(|it| (&cache.query().kind, it)));
    let holders: Vec<_> = holders.collect();
    let mut actions: Vec<_> = holders.iter().flat_map(|(kind, holder)| subject.actions_in(kind, holder)).collect();
    actions.sort_by_key(|action| action.record.time);
    let pools: Vec<_> =
        holders.iter().filter(|(_, it)| it.has_node(&subject.key.name)).map(|(_, it)| &it.metadata.name).collect();
    let mut next = panel.answers(Some(&api), now, &mut reading).await;
    next.retain(|answer| {
        let is_its_pool = subject.kind == Kind::NODE && pools.contains(&&answer.decision.name);
        (is_its_pool || subject.is_concerned_by(answer)) && !UNCONCERNED.contains(&&*answer.decision.reason)
    });

    let exists = holders.iter().any(|(kind, it)| subject.is(&kind.name, &it.metadata.name));
    let is_unknown = !exists && !reading.incomplete.contains(&subject.kind) && actions.is_empty() && next.is_empty();
    anyhow::ensure!(
        !is_unknown,
        "{} {} does not exist, and no controller has a record of it",
        subject.kind,
        subject.key
    );
    let Subject { kind, key: Key { namespace, name } } = subject;
    let found = Story { kind: kind.to_string(), namespace, name, actions, next, unread: reading.unread };
    output::print_as(format, &found, |it| it.text(now))
}

struct Subject {
    kind: Kind,
    key: Key,
}

impl Subject {
    /// The subject itself, and the kinds whose objects may keep a record of it.
    fn queries(&self) -> Vec<Query> {
        let of_workloads =
            [Kind::POD_DISRUPTION_BUDGET, Kind::VERTICAL_POD_AUTOSCALER, Canary::KIND, Kind::HORIZONTAL_POD_AUTOSCALER];
        let keda = WorkloadKind::all().iter().map(|it| it.kind.clone()).filter(|kind| kind.name == "ScaledObject");
        let of_pods =
            [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::ROLLOUT].into_iter().filter(|_| self.kind == Kind::POD);
        let others = of_workloads
            .into_iter()
            .chain(keda)
            .chain(of_pods)
            .filter(|_| self.kind.namespaced)
            .chain([NodePool::KIND]);
        let query = |kind| Query::all(kind).within(&*self.key.namespace).optional();
        others
            .filter(|kind| *kind != self.kind)
            .map(query)
            .chain([query(self.kind.clone()).named(&self.key.name)])
            .collect()
    }

    fn is(&self, kind: &str, name: &str) -> bool {
        self.kind.name == kind && *self.key.name == *name
    }

    fn is_pod_of(&self, kind: &str, name: &str) -> bool {
        self.kind == Kind::POD && kind != "Pod" && is_pod_of(&self.key.name, name)
    }

    fn actions_in(&self, kind: &Kind, holder: &Holder) -> Vec<Action> {
        let mut about = [Some((&*kind.name, &*holder.metadata.name)), holder.target()].into_iter().flatten();
        let is_own = about.clone().any(|(kind, name)| self.is(kind, name));
        // A pod goes when its workload is put to sleep, which names no pods.
        let is_of_its_workload = *kind != Kind::POD_DISRUPTION_BUDGET
            && kind.namespaced
            && about.any(|(kind, name)| self.is_pod_of(kind, name));
        let is_its_pod = |pod: Key| {
            self.kind != Kind::POD && pod.namespace == self.key.namespace && is_pod_of(&pod.name, &self.key.name)
        };
        let concerns = |record: &Record| {
            is_own
                || record.keys(&self.kind.name).any(|key| key == self.key)
                || (is_of_its_workload && record.action == "ScaleDown")
                || (!kind.namespaced && record.keys("Pod").any(is_its_pod))
        };
        let keeper = if kind.namespaced { CANARY } else { NODE_POOLS };
        let in_status = holder.status.last_actions.iter().map(|record| (keeper, record.clone()));
        let records =
            Record::all_in(&holder.metadata.annotations).chain(in_status).filter(|(_, record)| concerns(record));
        let source = format!("{}/{}", kind.name.to_lowercase(), holder.metadata.name);
        records
            .map(|(controller, record)| Action { controller: controller.to_owned(), source: source.clone(), record })
            .collect()
    }

    fn is_concerned_by(&self, Answer { decision, owners, .. }: &Answer) -> bool {
        let is_about_pods = decision.kind == "Pod";
        let mut about =
            owners.iter().map(|(kind, name)| (&**kind, &**name)).chain([(&*decision.kind, &*decision.name)]);
        decision.namespace == self.key.namespace
            && about.any(|(kind, name)| self.is(kind, name) || (!is_about_pods && self.is_pod_of(kind, name)))
    }
}

impl Story {
    fn text(&self, now: Timestamp) -> String {
        let done = |Action { controller, record, .. }: &Action| {
            [when(record.time, now), controller.clone(), record.action.clone(), record.message.clone()]
        };
        let done = match &self.actions[..] {
            [] => "No controller has a record of acting on it.".to_owned(),
            actions => table(["WHEN", "CONTROLLER", "ACTION", "WHAT AND WHY"], actions.iter().map(done)),
        };
        let next = match &self.next[..] {
            [] => "No controller is set up to act on it.".to_owned(),
            answers => table(["CONTROLLER", "OBJECT", "DECISION", "WHY"], answers.iter().map(|it| self.row(it, now))),
        };
        let title = styled(BOLD, format_args!("{} {}", self.kind, Key::new(self.namespace.clone(), self.name.clone())));
        [title + "\n", section("What was done", &done), section("What comes next", &next), output::unread(&self.unread)]
            .concat()
    }

    fn row(&self, answer: &Answer, now: Timestamp) -> [String; 4] {
        let Answer { controller, installed, decision, .. } = answer;
        let time = ["nextChange", "until"].into_iter().find_map(|field| decision.details[field].as_str()?.parse().ok());
        let change = time.map(|time| format!("; the decision next changes at {}", when(time, now)));
        let of_its_pool = decision.details["state"]["blockers"].as_array().into_iter().flatten();
        let blockers = of_its_pool.filter(|it| it["node"] == *self.name).filter_map(|it| it["message"].as_str());
        let remarks = change.into_iter().chain(blockers.map(|it| format!("; {it}")));
        [
            format!("{controller}{}", if *installed { "" } else { " (not installed)" }),
            answer.object(),
            format!("{} ({})", decision.action, decision.reason),
            remarks.fold(decision.message.clone(), |message, remark| message + &remark),
        ]
    }
}

/// An object of any kind that may keep records.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Holder {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(alias = "scaleTargetRef")]
    target_ref: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    last_actions: Vec<Record>,
    machines: Vec<Value>,
}

impl Holder {
    /// The workload that it autoscales or, as a managed PDB, belongs to. KEDA's default is a Deployment.
    fn target(&self) -> Option<(&str, &str)> {
        let target = &self.spec.target_ref;
        let owner = || self.metadata.controller.as_ref().map(|owner| (&*owner.kind, &*owner.name));
        target["name"].as_str().map(|name| (target["kind"].as_str().unwrap_or("Deployment"), name)).or_else(owner)
    }

    fn has_node(&self, name: &str) -> bool {
        self.status.machines.iter().any(|machine| machine["node"] == name)
    }
}
