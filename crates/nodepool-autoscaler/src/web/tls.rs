//! A certificate from two files that something else renews.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Context;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;
use trimtab_runtime::lock;

#[derive(Debug)]
struct Renewing {
    chain: PathBuf,
    key: PathBuf,
    /// The chain's file as it was when it was last loaded.
    loaded: Mutex<(Vec<u8>, Arc<CertifiedKey>)>,
}

pub fn acceptor(chain: PathBuf, key: PathBuf) -> anyhow::Result<TlsAcceptor> {
    let pem = fs::read(&chain).with_context(|| format!("cannot read --api-tls-cert {}", chain.display()))?;
    let first = load(&pem, &key)?;
    let config =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let resolver = Renewing { chain, key, loaded: Mutex::new((pem, first)) };
    Ok(Arc::new(config.with_no_client_auth().with_cert_resolver(Arc::new(resolver))).into())
}

impl ResolvesServerCert for Renewing {
    /// While the files are missing, half written or do not match, the last good certificate stays in use.
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut loaded = lock(&self.loaded);
        if let Some(pem) = fs::read(&self.chain).ok().filter(|pem| *pem != loaded.0) {
            match load(&pem, &self.key) {
                Ok(renewed) => *loaded = (pem, renewed),
                Err(error) => tracing::warn!("keeping the API's old certificate: {error:#}"),
            }
        }
        Some(loaded.1.clone())
    }
}

fn load(chain: &[u8], key: &PathBuf) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().context("--api-tls-cert is not PEM")?;
    let key =
        PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read --api-tls-key {}", key.display()))?;
    let pair = CertifiedKey::from_der(chain, key, &default_provider());
    Ok(Arc::new(pair.context("--api-tls-cert and --api-tls-key are not a certificate and its key")?))
}
