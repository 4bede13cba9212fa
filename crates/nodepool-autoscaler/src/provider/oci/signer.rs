//! OCI's request signatures, made with a user's API key.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Method, header::AUTHORIZATION};
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};
use reqwest::Request;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use sha2::{Digest, Sha256};

use crate::provider::{ErrorKind, Result, Secret};

pub struct Signer {
    key_id: String,
    key: RsaKeyPair,
}

impl Signer {
    pub fn new(secret: &Secret) -> Result<Self> {
        let key_id = [secret.credential("tenancy")?, secret.credential("user")?, secret.credential("fingerprint")?];
        let key = match PrivateKeyDer::from_pem_slice(secret.credential("privateKey")?.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        let unusable = "the Secret's key privateKey must be an RSA key of 2048 bits or more in PEM, with no passphrase";
        Ok(Self { key_id: key_id.join("/"), key: key.ok_or_else(|| ErrorKind::Auth.because(unusable))? })
    }

    /// Adds the signed headers and the signature.
    pub fn sign(&self, request: &mut Request, now: Timestamp) -> Result<()> {
        let url = request.url();
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let mut signed = vec![
            ("date", DateTimePrinter::new().timestamp_to_rfc9110_string(&now).map_err(failed)?),
            ("(request-target)", format!("{} {}{query}", request.method().as_str().to_lowercase(), url.path())),
            ("host", format!("{}{port}", url.host_str().unwrap_or_default())),
        ];
        if matches!(*request.method(), Method::POST | Method::PUT) {
            let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
            signed.extend([
                ("content-length", body.len().to_string()),
                ("content-type", "application/json".into()),
                ("x-content-sha256", BASE64_STANDARD.encode(Sha256::digest(body))),
            ]);
        }

        let text = signed.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join("\n");
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature).map_err(failed)?;
        let authorization = format!(
            r#"Signature version="1",keyId="{}",algorithm="rsa-sha256",headers="{}",signature="{}""#,
            self.key_id,
            signed.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" "),
            BASE64_STANDARD.encode(signature),
        );

        for (name, value) in signed.into_iter().filter(|(name, _)| !name.starts_with('(')) {
            request.headers_mut().insert(name, value.try_into().map_err(failed)?);
        }
        let mut authorization = HeaderValue::try_from(authorization).map_err(failed)?;
        authorization.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, authorization);
        Ok(())
    }
}

fn failed(error: impl std::fmt::Display) -> crate::provider::Error {
    ErrorKind::Auth.because(format!("cannot sign a request with the Secret's keys: {error}"))
}
