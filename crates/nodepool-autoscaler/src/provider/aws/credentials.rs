//! Where the keys for AWS come from, and Signature Version 4.
//!
//! Exactly one source is chosen, by what is configured. A source that fails is an error and never a reason to try the
//! next: that would have the controller act as the node's role when its own is misconfigured.

use std::collections::HashMap;

use aws_lc_rs::hmac;
use bytes::Bytes;
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider, EnvCredentialProvider,
    IMDSv2CredentialProvider, RequestSigner,
};
use reqsign_core::{Context, FileRead, HttpSend, ProvideCredential, Signer, StaticEnv, crypto::CryptoProvider};
use sha2::{Digest, Sha256};

use crate::provider::{Error, ErrorKind, Result, Secret, transport::Transport};

/// The controller's own identity, for pools that name no Secret.
#[derive(Clone, Default)]
pub struct AwsEnvironment {
    variables: HashMap<String, String>,
    imds: bool,
}

impl AwsEnvironment {
    /// `imds` allows the node's instance metadata as a last resort.
    pub fn from_process(imds: bool) -> Self {
        let text = |(key, value): (std::ffi::OsString, std::ffi::OsString)| {
            key.into_string().ok().zip(value.into_string().ok())
        };
        Self::new(std::env::vars_os().filter_map(text), imds)
    }

    pub fn new(variables: impl IntoIterator<Item = (String, String)>, imds: bool) -> Self {
        let relevant = |(key, value): &(String, String)| key.starts_with("AWS_") && !value.is_empty();
        Self { variables: variables.into_iter().filter(relevant).collect(), imds }
    }
}

pub struct Identity(Signer<Credential>);

impl Identity {
    pub fn new(region: &str, secret: Option<&Secret>, environment: &AwsEnvironment) -> Result<Self> {
        if let Some(secret) = secret {
            return Ok(Self::from_source(region, keys_in(secret)?, EnvCredentialProvider::new()));
        }
        let variables = environment.variables.clone();
        let has = |name| environment.variables.contains_key(name);
        if has("AWS_ACCESS_KEY_ID") {
            Ok(Self::from_source(region, variables, EnvCredentialProvider::new()))
        } else if has("AWS_WEB_IDENTITY_TOKEN_FILE") {
            let mut source = AssumeRoleWithWebIdentityCredentialProvider::new().with_regional_sts_endpoint();
            if !has("AWS_REGION") {
                source = source.with_region(region.into());
            }
            if !has("AWS_ROLE_SESSION_NAME") {
                source = source.with_role_session_name("trimtab-nodepool-autoscaler".into());
            }
            Ok(Self::from_source(region, variables, source))
        } else if has("AWS_CONTAINER_CREDENTIALS_FULL_URI") || has("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
            Ok(Self::from_source(region, variables, ECSCredentialProvider::new()))
        } else if environment.imds {
            Ok(Self::from_source(region, variables, IMDSv2CredentialProvider::new()))
        } else {
            Err(ErrorKind::Auth.because(
                "no AWS credentials: set credentialsSecret, give the controller's ServiceAccount a role, \
                 or allow the node's role with --aws-imds",
            ))
        }
    }

    fn from_source(
        region: &str,
        envs: HashMap<String, String>,
        source: impl ProvideCredential<Credential = Credential>,
    ) -> Self {
        let context = Context::new().with_env(StaticEnv { home_dir: None, envs });
        let context = context.with_crypto(Host).with_file_read(Host).with_http_send(Host);
        Self(Signer::new(context, source, RequestSigner::new("ec2", region)))
    }

    /// Signs the request, and returns the keys that it used so that they can be kept out of errors.
    pub async fn sign(&self, request: &mut http::request::Parts, body: &[u8]) -> Result<Vec<String>> {
        // Without this header the signer declares the body unsigned, which only S3 accepts.
        let hash = crate::provider::hex_sha256(body).try_into().expect("hex digits are a valid header");
        request.headers.insert("x-amz-content-sha256", hash);
        let credential = self.0.credential_for(None).await.map_err(|error| no_credentials(&error))?;
        self.0.sign_with_credential(request, &credential, None).await.map_err(|error| no_credentials(&error))?;
        let keys = [Some(credential.access_key_id), Some(credential.secret_access_key), credential.session_token];
        Ok(keys.into_iter().flatten().filter(|key| !key.is_empty()).collect())
    }
}

fn keys_in(secret: &Secret) -> Result<HashMap<String, String>> {
    let mut keys = HashMap::new();
    for key in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        keys.insert(key.into(), secret.credential(key)?.into());
    }
    if let Ok(token) = secret.credential("AWS_SESSION_TOKEN") {
        keys.insert("AWS_SESSION_TOKEN".into(), token.into());
    }
    Ok(keys)
}

fn no_credentials(error: &reqsign_core::Error) -> Error {
    let kind = if error.is_retryable() { ErrorKind::Transient } else { ErrorKind::Auth };
    let cause = std::error::Error::source(error).map(|cause| format!(": {cause}")).unwrap_or_default();
    kind.because(format!("getting AWS credentials: {error}{cause}"))
}

/// Lends the signer the cryptography, files and HTTP that this program has already.
#[derive(Debug)]
struct Host;

impl CryptoProvider for Host {
    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        Ok(Sha256::digest(input).into())
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input);
        Ok(tag.as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    fn sha1(&self, _: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        Err(reqsign_core::Error::unexpected("Signature Version 4 has no use for SHA-1"))
    }

    fn hmac_sha1(&self, _: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        self.sha1(input)
    }
}

impl FileRead for Host {
    /// Only projected tokens are read: small files in memory.
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        std::fs::read(path).map_err(|error| reqsign_core::Error::config_invalid(format!("{path}: {error}")))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        let request = reqwest::Request::try_from(request)
            .map_err(|error| reqsign_core::Error::request_invalid(error.without_url().to_string()))?;
        let reply = async { Transport::new(request.url(), None)?.send(request).await }.await;
        let reply = reply.map_err(|error| reqsign_core::Error::unexpected(error.message))?;
        let mut response = http::Response::new(reply.body);
        *response.status_mut() = reply.status;
        *response.headers_mut() = reply.headers;
        Ok(response)
    }
}
