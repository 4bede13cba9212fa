//! The persistence webhook. Every replica answers from its caches, and every update is allowed.

use crate::cli::Cli;
use crate::metrics::Counters;
use crate::watch::Cluster;
use std::future::ready;
use std::sync::Arc;
use trimtab_core::canary::{self, WorkloadKind};
use trimtab_runtime::App;
use trimtab_runtime::webhook::{MUTATING, Managed, Operation, Request, Response, Verdict, Webhook};

pub async fn start(
    app: &mut App,
    cli: &Cli,
    cluster: &Arc<Cluster>,
    counters: &Counters,
) -> anyhow::Result<Option<Webhook>> {
    if !cli.webhook {
        return Ok(None);
    }
    let (cluster, admissions, dry_run) = (cluster.clone(), counters.admissions.clone(), cli.common.dry_run);
    let handler = move |request: Request| {
        let object = format!("{}/{}", request.namespace, request.name);
        let (result, response) = match answer(&cluster, &request) {
            Ok(response) if response.verdict == Verdict::Allow => ("unchanged", response),
            Ok(_) if dry_run => {
                tracing::info!(object, "dry run: would set the validated resources");
                ("unchanged", Response::allow())
            }
            Ok(response) => {
                tracing::info!(object, dry_run = request.dry_run, "set the validated resources");
                ("mutated", response)
            }
            Err(error) => {
                tracing::warn!(object, %error, "cannot read an update; it is allowed as it is");
                ("error", Response::allow())
            }
        };
        admissions.inc([result]);
        ready(response)
    };
    let certificates = cli.certificates.or(Managed::new(MUTATING, crate::NAME));
    Webhook::start(app, cli.webhook_addr, certificates, handler).await
}

fn answer(cluster: &Cluster, request: &Request) -> serde_json::Result<Response> {
    let kind = WorkloadKind::of(&request.kind.api_version(), &request.kind.kind);
    let is_update = request.operation == Operation::Update && request.sub_resource.is_empty();
    let has_canaries = !cluster.canaries.keys(&*request.namespace).is_empty();
    let Some(kind) = kind.filter(|_| is_update && has_canaries && cluster.is_known()) else {
        return Ok(Response::allow());
    };
    let (Some(old), Some(new)) = (request.old_object()?, request.object()?) else { return Ok(Response::allow()) };

    let admission = canary::admit(&cluster.view_for_admission(&request.namespace).snapshot(), kind, &old, &new)?;
    let response = Response::patch(serde_json::from_value(admission.patch.into())?);
    Ok(admission.warning.into_iter().fold(response, Response::warn))
}
