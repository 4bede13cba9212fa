//! Manages the webhook's certificate: it updates the Secret, the webhook configuration and what the server presents.
//!
//! Every replica does this, with no leader. Each write is conditional, and a replica that gets a conflict reads again.
//! A dry run writes neither object, and serves the stored certificate or one that it keeps in memory.

use super::Managed;
use super::authority::{SecretData, Step};
use super::configuration::Configuration;
use super::paths::{self, Paths};
use super::served::Served;
use crate::{Api, ApiError, App, Backoff, Cache, Patch, Query, Versioned};
use anyhow::Context;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use trimtab_core::object::{Key, Kind};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(30) };
/// Timers stop while a machine is suspended, so a long wait checks the wall clock this often.
const LONGEST_SLEEP: Duration = Duration::from_hours(1);

/// Returns the paths that the webhook serves. There are none until the configuration has been read.
pub(super) fn start(app: &mut App, settings: Managed, served: Arc<Served>) -> Arc<Paths> {
    let namespace = app.api.own_namespace().to_owned();
    let changed = Arc::new(Notify::new());
    for query in [
        Query::all(Kind::SECRET).within(&*namespace).named(&settings.secret),
        Query::all(settings.kind.clone()).named(&settings.configuration),
    ] {
        let changed = changed.clone();
        app.watch(&Cache::<Value>::new([query.optional()], Some), move |_| changed.notify_one());
    }
    served.set_trusted(false);
    let paths = Arc::new(Paths::none());
    let manager = CertificateManager {
        api: app.api.limited_to(None),
        names: settings.names(&namespace),
        secret: Key::new(namespace, settings.secret),
        configuration: Key::cluster_wide(settings.configuration),
        kind: settings.kind,
        served,
        paths: paths.clone(),
        dry_run: app.dry_run,
    };
    app.spawn("keeping certificates", super::forever(manager.run(changed)));
    paths
}

struct CertificateManager {
    api: Api,
    names: BTreeSet<String>,
    secret: Key,
    configuration: Key,
    kind: Kind,
    served: Arc<Served>,
    paths: Arc<Paths>,
    dry_run: bool,
}

impl CertificateManager {
    async fn run(self, changed: Arc<Notify>) -> Infallible {
        let mut failures = 0;
        loop {
            match self.reconcile().await {
                Ok(recheck_at) => {
                    failures = 0;
                    while let Ok(left) = Duration::try_from(Timestamp::now().duration_until(recheck_at))
                        && timeout(left.min(LONGEST_SLEEP), changed.notified()).await.is_err()
                    {}
                }
                Err(error) => {
                    failures += 1;
                    if !error.downcast_ref().is_some_and(ApiError::is_conflict) {
                        tracing::warn!("cannot keep the webhook's certificate: {error:#}");
                    }
                    sleep(RETRY.after(failures).max(ApiError::retry_after_in(&error).unwrap_or_default())).await;
                }
            }
        }
    }

    /// Reads the configuration before the Secret, so that no replica publishes an older bundle over a newer one.
    async fn reconcile(&self) -> anyhow::Result<Timestamp> {
        let configuration = self.api.get::<Configuration>(&self.kind, &self.configuration).await;
        if let Ok(Some(configuration)) = &configuration {
            self.paths.replace(configuration.paths());
        }
        let published = configuration.iter().flatten().find_map(|found| found.bundle());
        let Step { data, identity, recheck_at } = self.renew(&published.unwrap_or_default()).await?;

        let trusted = match configuration {
            Ok(Some(configuration)) if self.dry_run => Ok(configuration.bundle() == Some(data.bundle)),
            Ok(Some(configuration)) => self.publish(&configuration, &data.bundle).await.map(|()| true),
            Ok(None) => {
                tracing::warn!("{} {} does not exist, so the webhook is not called", self.kind, self.configuration);
                Ok(false)
            }
            Err(error) => Err(error.into()),
        };
        self.served.replace(identity);
        self.served.set_trusted(matches!(trusted, Ok(true)));
        trusted.with_context(|| format!("{} {}", self.kind, self.configuration))?;
        Ok(recheck_at)
    }

    async fn renew(&self, published: &str) -> anyhow::Result<Step> {
        let context = || format!("Secret {}", self.secret);
        let stored = self.api.get::<Value>(&Kind::SECRET, &self.secret).await.with_context(context)?;
        let before = stored.as_ref().map(|secret| from_data(&secret["data"])).unwrap_or_default();
        let step = before.clone().step(&self.names, published, Timestamp::now())?;
        if step.data == before || self.dry_run {
            return Ok(step);
        }

        let new = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/tls",
            "metadata": {"name": self.secret.name},
        });
        let mut secret = stored.as_ref().map_or(new, |secret| Value::clone(secret));
        for (key, value) in entries(&mut step.data.clone()) {
            secret["data"][key] = STANDARD.encode(value).into();
        }
        let written = match stored {
            Some(_) => self.api.replace(&Kind::SECRET, &self.secret, &secret).await,
            None => self.api.create(&Kind::SECRET, &self.secret.namespace, &secret).await,
        };
        written.with_context(context)?;
        tracing::info!(secret = %self.secret, "stored the webhook's certificates");
        Ok(step)
    }

    async fn publish(&self, configuration: &Versioned<Configuration>, bundle: &str) -> anyhow::Result<()> {
        let random = paths::random()?;
        let Some(patch) = configuration.patch(bundle, &random) else { return Ok(()) };
        // The API server may call at the new path before it has answered the patch.
        self.paths.replace(configuration.paths().chain([random]));
        let patch = Patch::strategic(patch).if_version(&configuration.version);
        self.api.patch(&self.kind, &self.configuration, patch).await?;
        tracing::info!(configuration = %self.configuration, "brought the webhook's caBundle and path up to date");
        Ok(())
    }
}

/// The keys of the Secret.
fn entries(data: &mut SecretData) -> [(&'static str, &mut String); 5] {
    let SecretData { bundle, authority_key, certificate, key, names } = data;
    [("ca.crt", bundle), ("ca.key", authority_key), ("tls.crt", certificate), ("tls.key", key), ("tls.names", names)]
}

fn from_data(encoded: &Value) -> SecretData {
    let mut data = SecretData::default();
    for (key, value) in entries(&mut data) {
        *value = decode(&encoded[key]);
    }
    data
}

/// A value that is not base64 text reads as empty, so that it is generated again.
fn decode(value: &Value) -> String {
    let bytes = value.as_str().and_then(|text| STANDARD.decode(text).ok());
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default()
}
