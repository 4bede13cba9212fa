//! The credential plugin that a kubeconfig names under `exec`.
//!
//! kube would run it three times for each client, and never renew a client certificate.

use super::transport::{self, Request, Response, Transport};
use crate::lock;
use anyhow::{Context, anyhow, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use kube::Config;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use std::io::{ErrorKind, IsTerminal};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use tower::{BoxError, ServiceExt, service_fn};

/// A credential is renewed this long before it expires, so that it is still valid when a request arrives.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Plugin {
    exec: ExecConfig,
    /// Held while the plugin runs, so that concurrent requests run it only once.
    running: Mutex<()>,
    credential: Mutex<Option<Arc<Credential>>>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// The connections that were opened with one credential.
type Connections = Mutex<Option<(Arc<Credential>, Transport)>>;

impl Plugin {
    /// Takes the plugin out of `user` and runs it, with no time limit, as a person may have to log in. As in kubectl,
    /// a token or a password in the kubeconfig comes first.
    pub fn take_from(user: &mut AuthInfo) -> anyhow::Result<Option<Arc<Self>>> {
        let is_needed = user.token.is_none() && user.token_file.is_none() && user.password.is_none();
        let Some(exec) = user.exec.take().filter(|_| is_needed) else { return Ok(None) };
        let plugin = Self { exec, running: Mutex::default(), credential: Mutex::default() };
        plugin.renew()?;
        Ok(Some(Arc::new(plugin)))
    }

    /// Sends each request with a credential that has neither expired nor been refused.
    pub fn transport(self: Arc<Self>, config: Config) -> Transport {
        let shared = Arc::new((config, Connections::default()));
        Transport::new(service_fn(move |request| {
            let (plugin, shared) = (self.clone(), shared.clone());
            async move { plugin.send(request, &shared.0, &shared.1).await }
        }))
    }

    async fn send(
        self: Arc<Self>,
        request: Request,
        config: &Config,
        open: &Connections,
    ) -> Result<Response, BoxError> {
        let plugin = self.clone();
        let credential = match self.valid_credential() {
            Some(credential) => credential,
            None => tokio::task::spawn_blocking(move || plugin.renew()).await??,
        };
        // A connection keeps the client certificate that it was opened with.
        let transport = match &mut *lock(open) {
            Some((used, transport)) if Arc::ptr_eq(used, &credential) => transport.clone(),
            outdated => outdated.insert((credential.clone(), transport::new(&credential.added_to(config))?)).1.clone(),
        };
        let response = transport.oneshot(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            lock(&self.credential).take_if(|current| Arc::ptr_eq(current, &credential));
        }
        Ok(response)
    }

    fn valid_credential(&self) -> Option<Arc<Credential>> {
        let soon = Timestamp::now() + MARGIN;
        lock(&self.credential).clone().filter(|credential| credential.expiration_timestamp.is_none_or(|end| soon < end))
    }

    fn renew(&self) -> anyhow::Result<Arc<Credential>> {
        let _running = lock(&self.running);
        if let Some(renewed_meanwhile) = self.valid_credential() {
            return Ok(renewed_meanwhile);
        }
        let credential = Arc::new(run(&self.exec)?);
        *lock(&self.credential) = Some(credential.clone());
        Ok(credential)
    }
}

impl Credential {
    fn added_to(&self, config: &Config) -> Config {
        let mut config = config.clone();
        config.auth_info.token = self.token.as_deref().map(Into::into);
        if let (Some(certificate), Some(key)) = (&self.client_certificate_data, &self.client_key_data) {
            config.auth_info.client_certificate_data = Some(STANDARD.encode(certificate));
            // kube appends the certificate to the key.
            config.auth_info.client_key_data = Some(STANDARD.encode(format!("{key}\n")).into());
        }
        config
    }
}

/// Errors name only the command, as its arguments and its output may hold secrets.
fn run(exec: &ExecConfig) -> anyhow::Result<Credential> {
    let name = exec.command.as_deref().context("the kubeconfig's credential plugin has no command")?;
    let interactive = match exec.interactive_mode {
        Some(ExecInteractiveMode::Always) => true,
        Some(ExecInteractiveMode::Never) => false,
        Some(ExecInteractiveMode::IfAvailable) | None => std::io::stdin().is_terminal(),
    };
    let mut info =
        json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &exec.cluster {
        info["spec"]["cluster"] = json!(cluster);
    }
    let output = Command::new(name)
        .args(exec.args.iter().flatten())
        .envs(exec.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        // The plugin prints its errors and its login prompts there.
        .stderr(Stdio::inherit())
        .output();
    let output = output.map_err(|error| match (error.kind(), &exec.install_hint) {
        (ErrorKind::NotFound, Some(hint)) => anyhow!("the credential plugin {name} was not found\n{}", hint.trim()),
        _ => anyhow!("cannot run the credential plugin {name}: {error}"),
    })?;
    ensure!(output.status.success(), "the credential plugin {name} failed ({})", output.status);
    // kubectl takes YAML too.
    let printed = serde_saphyr::from_slice(&output.stdout).map(|ExecCredential { status }| status);
    let is_whole =
        |it: &Credential| it.token.is_some() || it.client_certificate_data.is_some() && it.client_key_data.is_some();
    printed.ok().filter(is_whole).with_context(|| {
        format!("the credential plugin {name} printed no ExecCredential with a token or a client certificate")
    })
}
