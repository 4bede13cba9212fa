//! Reading certificates: how long one lives, whom it names, and who vouches for it.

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
use yasna::tags::TAG_UTCTIME;
use yasna::{ASN1Result, BERReader, Tag};

/// A serving certificate with its chain and its matching key.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub key: Arc<CertifiedKey>,
    pub life: Life,
}

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().context("tls.crt is not PEM")?;
        let life = Life::of(chain.first().context("tls.crt holds no certificate")?)?;
        let key = PrivateKeyDer::from_pem_slice(key).context("tls.key holds no private key")?;
        let key = CertifiedKey::from_der(chain, key, &default_provider()).context("tls.key does not fit tls.crt")?;
        Ok(Self { key: Arc::new(key), life })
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
    pub fn names(&self, name: &str) -> bool {
        match (ParsedCertificate::try_from(self.leaf()), ServerName::try_from(name)) {
            (Ok(leaf), Ok(name)) => verify_server_name(&leaf, &name).is_ok(),
            _ => false,
        }
    }
}

/// The certificates of a PEM bundle, less anything that is not one.
pub(super) fn certificates(bundle: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(bundle).flatten()
}

/// The span in which a certificate is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Life {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Life {
    pub fn of(certificate: &[u8]) -> Result<Self> {
        let (start, end) = read_validity(certificate).context("the certificate is not X.509")?;
        Ok(Self { start: Timestamp::from_second(start)?, end: Timestamp::from_second(end)? })
    }

    /// Two thirds of the way through.
    pub fn renewal(self) -> Timestamp {
        self.end - self.end.duration_since(self.start) / 3
    }
}

/// The `validity` field of RFC 5280, section 4.1, in Unix seconds.
#[expect(clippy::redundant_closure_for_method_calls, reason = "the methods are not general over their lifetimes")]
fn read_validity(certificate: &[u8]) -> ASN1Result<(i64, i64)> {
    fn time(reader: BERReader<'_, '_>) -> ASN1Result<i64> {
        Ok(if reader.lookahead_tag()? == TAG_UTCTIME {
            reader.read_utctime()?.datetime().unix_timestamp()
        } else {
            reader.read_generalized_time()?.datetime().unix_timestamp()
        })
    }
    let fields = |der: &[u8]| yasna::parse_der(der, |reader| reader.collect_sequence_of(|field| field.read_der()));

    let signed = fields(&fields(certificate)?.into_iter().next().unwrap_or_default())?;
    // The version is optional; the serial number, the algorithm and the issuer follow it.
    let versioned = signed
        .first()
        .is_some_and(|der| yasna::parse_der(der, |r| r.read_tagged(Tag::context(0), |r| r.read_u8())).is_ok());
    let validity = signed.get(3 + usize::from(versioned)).map_or(&[][..], Vec::as_slice);
    yasna::parse_der(validity, |reader| reader.read_sequence(|pair| Ok((time(pair.next())?, time(pair.next())?))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn life_reads_both_encodings_of_time() {
        let mut params = rcgen::CertificateParams::default();
        params.not_before = rcgen::date_time_ymd(2030, 1, 1);
        params.not_after = rcgen::date_time_ymd(2060, 1, 1);
        let certificate = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
        let life = Life::of(certificate.der()).unwrap();
        assert_eq!(life.start.to_string(), "2030-01-01T00:00:00Z");
        assert_eq!(life.end.to_string(), "2060-01-01T00:00:00Z");
        assert_eq!(life.renewal().to_string(), "2049-12-31T16:00:00Z");
    }

    #[test]
    fn a_key_of_another_certificate_is_refused() {
        let [one, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap());
        let error = Identity::from_pem(one.cert.pem().as_bytes(), other.signing_key.serialize_pem().as_bytes());
        assert_eq!(error.unwrap_err().to_string(), "tls.key does not fit tls.crt");
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_cut_certificate_is_an_error(length in 0..200_usize) {
            let whole = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap().cert;
            prop_assert!(Life::of(&whole.der()[..length]).is_err());
        }
    }
}
