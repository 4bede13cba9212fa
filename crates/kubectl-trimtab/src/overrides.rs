//! `wake` and `sleep`: annotate the workloads of a namespace. Its `admin` may do that, and may not edit the Namespace.

use crate::connect::ClusterFlags;
use crate::installation::{DOWNSCALER, Flags, Installations, Presence};
use crate::output::{self, when};
use crate::reading::Reading;
use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeSet;
use trimtab_core::condition::whole_seconds;
use trimtab_core::downscaler::{ASLEEP_UNTIL, AWAKE_UNTIL, Definition, WorkloadKind};
use trimtab_core::object::{Key, Kind};
use trimtab_core::report::Unread;
use trimtab_runtime::api::Bare;
use trimtab_runtime::explain::{Format, printable};
use trimtab_runtime::{Api, Patch, Query, Store};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Awake,
    Asleep,
}

#[derive(Serialize)]
struct Outcome {
    state: State,
    until: Timestamp,
    /// Those that were annotated, as `KIND/NAME`.
    objects: Vec<String>,
    errors: Vec<String>,
    unread: Vec<Unread>,
}

pub async fn run(
    cluster: &ClusterFlags,
    namespace: &str,
    state: State,
    length: SignedDuration,
    format: Format,
) -> anyhow::Result<()> {
    let (api, now) = (cluster.connect().await?, whole_seconds(Timestamp::now()));
    let until = now.checked_add(length).context("--for is too long")?;
    let (kinds, is_certain) = kinds(&api, &Installations::find(&api, cluster).await?, namespace).await?;

    let (mut store, mut reading) = (Store::default(), Reading::default());
    let unowned = |Bare { metadata }| metadata.controller.is_none().then_some(metadata);
    let caches: Vec<_> =
        kinds.into_iter().map(|kind| store.cache([Query::all(kind).within(namespace)], unowned)).collect();
    reading.list(&api, &store).await?;

    let (set, cleared) = if state == State::Awake { (AWAKE_UNTIL, ASLEEP_UNTIL) } else { (ASLEEP_UNTIL, AWAKE_UNTIL) };
    let patch = Patch::merge(json!({"metadata": {"annotations": {set: until, cleared: null}}}));
    let (mut objects, mut errors) = (Vec::new(), Vec::new());
    for cache in &caches {
        let kind = &cache.query().kind;
        for workload in cache.readable(None) {
            let object = format!("{}/{}", kind.name.to_lowercase(), workload.name);
            match api.patch(kind, &workload.key(), patch.clone()).await {
                Ok(_) => objects.push(object),
                Err(error) if error.is_not_found() => {}
                Err(error) => errors.push(format!("{object}: {error}")),
            }
        }
    }
    // Of the kinds that are only guessed at, most are not installed, and may not be listed for that reason alone.
    let is_relevant = is_certain || objects.is_empty();
    let outcome =
        Outcome { state, until, objects, errors, unread: reading.unread.into_iter().filter(|_| is_relevant).collect() };
    output::print_as(format, &outcome, |outcome| outcome.text(now))?;
    ensure!(
        outcome.errors.is_empty() && outcome.unread.is_empty(),
        "not every workload in {namespace} could be annotated"
    );
    ensure!(!outcome.objects.is_empty(), "the namespace {namespace} does not exist, or has no workload that can sleep");
    Ok(())
}

/// The kinds that the downscalers act on in `namespace`, and true; or else all that they might, and false.
async fn kinds(api: &Api, installations: &Installations, namespace: &str) -> anyhow::Result<(BTreeSet<Kind>, bool)> {
    let mut kinds = BTreeSet::new();
    for installation in installations.named(DOWNSCALER) {
        ensure!(installation.presence != Presence::Absent, "no downscaler is installed");
        let flags = installation.flags(&[]).ok().filter(|_| installation.presence == Presence::Found);
        let Some(flags @ Flags::Downscaler(downscaler)) = &flags else {
            return Ok((WorkloadKind::all().iter().map(|it| it.kind.clone()).collect(), false));
        };
        for resource in downscaler.1.resources.iter().filter(|_| flags.covers(namespace)) {
            kinds.extend(resource.kind().map(|it| it.kind.clone()));
            if let Some(name) = resource.crd_name() {
                let definition =
                    api.get::<Definition>(&Kind::CUSTOM_RESOURCE_DEFINITION, &Key::cluster_wide(name)).await?;
                kinds.extend(definition.and_then(|it| it.kind().ok()).map(|it| it.kind));
            }
        }
    }
    ensure!(!kinds.is_empty(), "no downscaler acts in {namespace}");
    Ok((kinds, true))
}

impl Outcome {
    fn text(&self, now: Timestamp) -> String {
        let state = if self.state == State::Awake { "awake" } else { "asleep" };
        let annotated =
            self.objects.iter().map(|object| format!("{object} is to be {state} until {}", when(self.until, now)));
        let lines = annotated.chain(self.errors.iter().cloned()).map(|line| printable(&line).into_owned() + "\n");
        let note = if self.objects.is_empty() {
            ""
        } else {
            "Then their schedules apply again. What is excluded is left alone.\n"
        };
        lines.collect::<String>() + note + &output::unread(&self.unread)
    }
}
