//! Decides what the webhook's Secret should hold: a certificate authority and a serving certificate. It does no I/O.
//!
//! A working serving certificate is replaced only by one whose authority the API servers already trust, and an
//! authority stays in the bundle until it expires. A renewal therefore never fails an admission call.

use super::certificate::{Identity, Validity, certificates};
use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use sha2::{Digest as _, Sha256};
use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::time::SystemTime;

const CA_LIFETIME: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
const SERVING_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Certificates start this far in the past, for API servers whose clocks are behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);
/// How long every API server may take to load a new `caBundle`.
const CA_PROPAGATION: SignedDuration = SignedDuration::from_mins(5);

/// The Secret's values. Any of them may be empty, corrupt, or written by another program.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct SecretData {
    /// Every authority to trust, in PEM, the signing one first.
    pub bundle: String,
    pub authority_key: String,
    pub certificate: String,
    pub key: String,
    /// What `certificate` was issued for, one name a line.
    pub names: String,
}

/// What the Secret should hold now, and when to check it again.
pub(super) struct Step {
    pub data: SecretData,
    pub identity: Identity,
    pub recheck_at: Timestamp,
}

impl SecretData {
    /// Creates, repairs or renews the certificates. `published` is the `caBundle` of the webhook configuration.
    pub fn step(mut self, names: &BTreeSet<String>, published: &str, now: Timestamp) -> Result<Step> {
        let authority = match Authority::load(&self, now) {
            Some(authority) if now < authority.validity.renewal() => authority,
            _ => Authority::generate(now)?,
        };
        self.authority_key = authority.key.serialize_pem();
        self.bundle = authority.bundle_with(&self.bundle, now);

        let propagated_at = authority.validity.start + CLOCK_SKEW + CA_PROPAGATION;
        let trusted = now >= propagated_at && published.contains(&authority.pem);
        let working = Identity::from_pem(self.certificate.as_bytes(), self.key.as_bytes())
            .ok()
            .filter(|identity| identity.is_trusted_by(self.bundle.as_bytes(), now));
        let identity = match working {
            None => self.issue(&authority, names.clone(), now)?,
            // During a rollout, replicas may want different names. Each keeps the existing names, so that they do not
            // overwrite each other.
            Some(identity) if !names.iter().all(|name| identity.covers(name)) => {
                let names =
                    self.names.lines().filter(|name| identity.covers(name)).map(str::to_owned).chain(names.clone());
                self.issue(&authority, names.collect(), now)?
            }
            Some(identity) => {
                let ours = identity.is_trusted_by(authority.pem.as_bytes(), now);
                let due = if ours { now >= identity.validity.renewal() } else { trusted };
                if due { self.issue(&authority, names.clone(), now)? } else { identity }
            }
        };

        let ours = identity.is_trusted_by(authority.pem.as_bytes(), now);
        let deadlines = [if ours { identity.validity.renewal() } else { propagated_at }, identity.validity.end];
        let recheck_at =
            deadlines.into_iter().filter(|edge| *edge > now).fold(authority.validity.renewal(), Timestamp::min);
        Ok(Step { data: self, identity, recheck_at })
    }

    fn issue(&mut self, authority: &Authority, names: BTreeSet<String>, now: Timestamp) -> Result<Identity> {
        let names = Vec::from_iter(names);
        self.names = names.join("\n");
        (self.certificate, self.key) = authority.sign(names, now)?;
        Identity::from_pem(self.certificate.as_bytes(), self.key.as_bytes())
    }
}

struct Authority {
    key: KeyPair,
    pem: String,
    validity: Validity,
}

impl Authority {
    fn generate(now: Timestamp) -> Result<Self> {
        let key = KeyPair::generate()?;
        let mut params = Self::params(&key);
        set_validity(&mut params, now, CA_LIFETIME);
        let certificate = params.self_signed(&key)?;
        Ok(Self { key, pem: pem(certificate.der()), validity: Validity::of(certificate.der())? })
    }

    /// Loads the stored authority if a certificate that it signs verifies. That rules out a mismatched key and an
    /// authority from another program.
    fn load(data: &SecretData, now: Timestamp) -> Option<Self> {
        let der = certificates(data.bundle.as_bytes()).next()?;
        let key = KeyPair::from_pem(&data.authority_key).ok()?;
        let authority = Self { key, pem: pem(&der), validity: Validity::of(&der).ok()? };
        let (certificate, key) = authority.sign(vec!["probe".to_owned()], now).ok()?;
        let probe = Identity::from_pem(certificate.as_bytes(), key.as_bytes()).ok()?;
        probe.is_trusted_by(authority.pem.as_bytes(), now).then_some(authority)
    }

    /// Derives the subject from the key, so that each authority has its own and we never have to parse it.
    fn params(key: &KeyPair) -> CertificateParams {
        let mut name = "trimtab webhook CA ".to_owned();
        for byte in &Sha256::digest(key.public_key_raw())[..8] {
            let _ = write!(name, "{byte:02x}");
        }
        let mut params = CertificateParams::default();
        params.distinguished_name = common_name(&name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params
    }

    /// A new serving certificate and its key, in PEM.
    fn sign(&self, names: Vec<String>, now: Timestamp) -> Result<(String, String)> {
        let key = KeyPair::generate()?;
        let mut params = CertificateParams::new(names)?;
        set_validity(&mut params, now, SERVING_LIFETIME);
        params.distinguished_name = common_name("trimtab webhook");
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &Issuer::new(Self::params(&self.key), &self.key))?;
        Ok((certificate.pem(), key.serialize_pem()))
    }

    /// Returns a bundle of this authority, followed by the unexpired ones in `older`.
    fn bundle_with(&self, older: &str, now: Timestamp) -> String {
        let older = certificates(older.as_bytes())
            .filter(|der| Validity::of(der).is_ok_and(|validity| now < validity.end))
            .map(|der| pem(&der))
            .filter(|pem| *pem != self.pem);
        std::iter::once(self.pem.clone()).chain(older).collect()
    }
}

fn common_name(name: &str) -> DistinguishedName {
    let mut distinguished = DistinguishedName::new();
    distinguished.push(DnType::CommonName, name);
    distinguished
}

fn set_validity(params: &mut CertificateParams, now: Timestamp, validity: SignedDuration) {
    params.not_before = SystemTime::from(now - CLOCK_SKEW).into();
    params.not_after = SystemTime::from(now + validity).into();
}

fn pem(der: &[u8]) -> String {
    // 48 bytes make the 64 characters of one line.
    let lines: Vec<_> = der.chunks(48).map(|chunk| STANDARD.encode(chunk)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
    const DAY: SignedDuration = SignedDuration::from_hours(24);

    fn step(data: &SecretData, names: &[&str], published: &str, now: Timestamp) -> Step {
        data.clone().step(&names.iter().map(|name| (*name).to_owned()).collect(), published, now).unwrap()
    }

    fn fresh() -> SecretData {
        step(&SecretData::default(), &["hook.ns.svc"], "", START).data
    }

    #[test]
    fn an_empty_secret_gets_a_certificate_for_every_name() {
        let made = step(&SecretData::default(), &["hook.ns.svc", "10.0.0.1"], "", START);
        assert!(made.identity.is_trusted_by(made.data.bundle.as_bytes(), START));
        assert!(made.identity.covers("hook.ns.svc") && made.identity.covers("10.0.0.1"));
        assert!(!made.identity.covers("other.ns.svc"));
        assert_eq!(made.identity.validity.end, START + SERVING_LIFETIME);
    }

    #[test]
    fn a_serving_certificate_is_renewed_at_two_thirds_of_its_life() {
        let data = fresh();
        let after = |days| step(&data, &["hook.ns.svc"], &data.bundle, START + DAY * days).data;
        assert!(after(243) == data);
        assert_ne!(after(244).certificate, data.certificate);
        assert_eq!(after(244).bundle, data.bundle);
    }

    #[test]
    fn thirty_years_pass_without_an_untrusted_moment() {
        let (mut data, mut now) = (fresh(), START);
        let mut authorities = BTreeSet::new();
        while now < START + DAY * 365 * 30 {
            let published = data.bundle.clone();
            let next = step(&data, &["hook.ns.svc"], &published, now);
            assert!(next.identity.is_trusted_by(published.as_bytes(), now), "at {now}");
            assert!(next.identity.is_trusted_by(next.data.bundle.as_bytes(), next.recheck_at), "after {now}");
            assert!(certificates(next.data.bundle.as_bytes()).count() <= 2);
            authorities.insert(next.data.authority_key.clone());
            (data, now) = (next.data, next.recheck_at);
        }
        assert_eq!(authorities.len(), 5);
    }

    #[test]
    fn a_new_authority_signs_nothing_until_it_is_published() {
        let old = fresh();
        let changed = step(&SecretData { authority_key: String::new(), ..old.clone() }, &["hook.ns.svc"], "", START);
        let after = |published| step(&changed.data, &["hook.ns.svc"], published, START + DAY).data;
        assert_eq!(changed.data.certificate, old.certificate);
        assert_eq!(after(&old.bundle).certificate, old.certificate);
        assert_ne!(after(&changed.data.bundle).certificate, old.certificate);
    }

    #[test]
    fn replicas_with_different_names_agree_after_one_step() {
        let both = step(&fresh(), &["new.example"], "", START).data;
        assert!(step(&both, &["hook.ns.svc"], "", START).data == both);
        assert!(step(&both, &["new.example"], "", START).data == both);
    }

    #[test]
    fn any_damaged_value_is_repaired() {
        let damages: [fn(&mut SecretData); 4] = [
            |data| data.bundle = "junk".into(),
            |data| data.authority_key = fresh().authority_key,
            |data| data.certificate.truncate(200),
            |data| data.key = fresh().key,
        ];
        for damage in damages {
            let mut data = fresh();
            damage(&mut data);
            let repaired = step(&data, &["hook.ns.svc"], "", START);
            assert!(repaired.identity.is_trusted_by(repaired.data.bundle.as_bytes(), START));
            assert!(Authority::load(&repaired.data, START).is_some());
        }
    }
}
