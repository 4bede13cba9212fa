//! Reads a certificate's validity period, and checks its names and its issuer.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use std::sync::Arc;
use std::time::Duration;

/// A serving certificate with its chain and its matching key.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub key: Arc<CertifiedKey>,
    pub validity: Validity,
}

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().context("the certificate is not PEM")?;
        let validity = Validity::of(chain.first().context("the PEM text holds no certificate")?)?;
        let key = PrivateKeyDer::from_pem_slice(key).context("the key is not a private key in PEM")?;
        let key = CertifiedKey::from_der(chain, key, &default_provider())
            .context("the key does not match the certificate")?;
        Ok(Self { key: Arc::new(key), validity })
    }

    pub fn leaf(&self) -> &CertificateDer<'static> {
        &self.key.cert[0]
    }

    /// Whether a client that trusts the PEM `bundle` accepts this certificate at `now`.
    pub fn is_trusted_by(&self, bundle: &[u8], now: Timestamp) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(bundle));
        let now = UnixTime::since_unix_epoch(Duration::try_from(now.as_duration()).unwrap_or_default());
        let algorithms = default_provider().signature_verification_algorithms.all;
        ParsedCertificate::try_from(self.leaf())
            .and_then(|leaf| {
                verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &self.key.cert[1..], now, algorithms)
            })
            .is_ok()
    }

    /// Whether the certificate is good for this DNS name or IP address.
    pub fn covers(&self, name: &str) -> bool {
        match (ParsedCertificate::try_from(self.leaf()), ServerName::try_from(name)) {
            (Ok(leaf), Ok(name)) => verify_server_name(&leaf, &name).is_ok(),
            _ => false,
        }
    }
}

/// The certificates of a PEM bundle. Invalid entries are skipped.
pub(super) fn certificates(bundle: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(bundle).flatten()
}

/// The span in which a certificate is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Validity {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Validity {
    pub fn of(certificate: &[u8]) -> Result<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).context("the certificate is not X.509")?;
        let (start, end) = (parsed.validity().not_before.timestamp(), parsed.validity().not_after.timestamp());
        Ok(Self { start: Timestamp::from_second(start)?, end: Timestamp::from_second(end)? })
    }

    /// When to renew: two thirds of the way through the period.
    pub fn renewal(self) -> Timestamp {
        self.end - self.end.duration_since(self.start) / 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn validity_reads_both_encodings_of_time() {
        let mut params = rcgen::CertificateParams::default();
        params.not_before = rcgen::date_time_ymd(2030, 1, 1);
        params.not_after = rcgen::date_time_ymd(2060, 1, 1);
        let certificate = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
        let validity = Validity::of(certificate.der()).unwrap();
        assert_eq!(validity.start.to_string(), "2030-01-01T00:00:00Z");
        assert_eq!(validity.end.to_string(), "2060-01-01T00:00:00Z");
        assert_eq!(validity.renewal().to_string(), "2049-12-31T16:00:00Z");
    }

    #[test]
    fn a_key_of_another_certificate_is_refused() {
        let [one, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap());
        let error = Identity::from_pem(one.cert.pem().as_bytes(), other.signing_key.serialize_pem().as_bytes());
        assert_eq!(error.unwrap_err().to_string(), "the key does not match the certificate");
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_cut_certificate_is_an_error(length in 0..200_usize) {
            let whole = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap().cert;
            prop_assert!(Validity::of(&whole.der()[..length]).is_err());
        }
    }
}
