//! The content of the shared Secret, and its next step in time. No I/O.
//!
//! A serving certificate that works is replaced only by one whose authority the API servers already trust, and an
//! authority leaves the bundle only when it has expired. So no renewal costs a single call.

use super::certificate::{Identity, Life, certificates};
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

const AUTHORITY_LIFE: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);
const SERVING_LIFE: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Certificates start this far in the past, for API servers whose clocks are behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);
/// Time for every API server to learn of a new authority.
const SETTLING: SignedDuration = SignedDuration::from_mins(5);

/// The Secret's values. Any of them may be empty, damaged or another program's.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Material {
    /// Every authority to trust, in PEM, the signing one first.
    pub bundle: String,
    pub authority_key: String,
    pub certificate: String,
    pub key: String,
    /// What `certificate` was issued for, one name a line.
    pub names: String,
}

/// What the Secret should hold now, and for how long.
pub(super) struct Step {
    pub material: Material,
    pub identity: Identity,
    pub recheck_at: Timestamp,
}

impl Material {
    /// Makes, mends and renews. `published` is the bundle that the webhook configuration holds.
    pub fn step(mut self, names: &BTreeSet<String>, published: &str, now: Timestamp) -> Result<Step> {
        let authority = match Authority::load(&self, now) {
            Some(authority) if now < authority.life.renewal() => authority,
            _ => Authority::generate(now)?,
        };
        self.authority_key = authority.key.serialize_pem();
        self.bundle = authority.bundle_with(&self.bundle, now);

        let settled_at = authority.life.start + CLOCK_SKEW + SETTLING;
        let trusted = now >= settled_at && published.contains(&authority.pem);
        let working = Identity::from_pem(self.certificate.as_bytes(), self.key.as_bytes())
            .ok()
            .filter(|identity| identity.is_trusted_by(self.bundle.as_bytes(), now));
        let identity = match working {
            None => self.issue(&authority, names.clone(), now)?,
            // Replicas with different flags meet in a rollout. Each adds its names, so they do not take turns.
            Some(identity) if !names.iter().all(|name| identity.names(name)) => {
                let names =
                    self.names.lines().filter(|name| identity.names(name)).map(str::to_owned).chain(names.clone());
                self.issue(&authority, names.collect(), now)?
            }
            Some(identity) => {
                let ours = identity.is_trusted_by(authority.pem.as_bytes(), now);
                let due = if ours { now >= identity.life.renewal() } else { trusted };
                if due { self.issue(&authority, names.clone(), now)? } else { identity }
            }
        };

        let ours = identity.is_trusted_by(authority.pem.as_bytes(), now);
        let edges = [if ours { identity.life.renewal() } else { settled_at }, identity.life.end];
        let recheck_at = edges.into_iter().filter(|edge| *edge > now).fold(authority.life.renewal(), Timestamp::min);
        Ok(Step { material: self, identity, recheck_at })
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
    life: Life,
}

impl Authority {
    fn generate(now: Timestamp) -> Result<Self> {
        let key = KeyPair::generate()?;
        let mut params = Self::params(&key);
        set_life(&mut params, now, AUTHORITY_LIFE);
        let certificate = params.self_signed(&key)?;
        Ok(Self { key, pem: pem(certificate.der()), life: Life::of(certificate.der())? })
    }

    /// The stored authority, if what it signs is accepted. That rules out a stray key and another program's authority.
    fn load(material: &Material, now: Timestamp) -> Option<Self> {
        let der = certificates(material.bundle.as_bytes()).next()?;
        let key = KeyPair::from_pem(&material.authority_key).ok()?;
        let authority = Self { key, pem: pem(&der), life: Life::of(&der).ok()? };
        let (certificate, key) = authority.sign(vec!["trial".to_owned()], now).ok()?;
        let trial = Identity::from_pem(certificate.as_bytes(), key.as_bytes()).ok()?;
        trial.is_trusted_by(authority.pem.as_bytes(), now).then_some(authority)
    }

    /// The name follows from the key, so that two authorities in one bundle differ and none has to be parsed.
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
        set_life(&mut params, now, SERVING_LIFE);
        params.distinguished_name = common_name("trimtab webhook");
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &Issuer::new(Self::params(&self.key), &self.key))?;
        Ok((certificate.pem(), key.serialize_pem()))
    }

    /// This authority, then those of `older` that have not expired.
    fn bundle_with(&self, older: &str, now: Timestamp) -> String {
        let older = certificates(older.as_bytes())
            .filter(|der| Life::of(der).is_ok_and(|life| now < life.end))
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

fn set_life(params: &mut CertificateParams, now: Timestamp, life: SignedDuration) {
    params.not_before = SystemTime::from(now - CLOCK_SKEW).into();
    params.not_after = SystemTime::from(now + life).into();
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

    fn step(material: &Material, names: &[&str], published: &str, now: Timestamp) -> Step {
        material.clone().step(&names.iter().map(|name| (*name).to_owned()).collect(), published, now).unwrap()
    }

    fn fresh() -> Material {
        step(&Material::default(), &["hook.ns.svc"], "", START).material
    }

    #[test]
    fn an_empty_secret_gets_a_certificate_for_every_name() {
        let made = step(&Material::default(), &["hook.ns.svc", "10.0.0.1"], "", START);
        assert!(made.identity.is_trusted_by(made.material.bundle.as_bytes(), START));
        assert!(made.identity.names("hook.ns.svc") && made.identity.names("10.0.0.1"));
        assert!(!made.identity.names("other.ns.svc"));
        assert_eq!(made.identity.life.end, START + SERVING_LIFE);
    }

    #[test]
    fn a_serving_certificate_is_renewed_at_two_thirds_of_its_life() {
        let material = fresh();
        let after = |days| step(&material, &["hook.ns.svc"], &material.bundle, START + DAY * days).material;
        assert!(after(243) == material);
        assert_ne!(after(244).certificate, material.certificate);
        assert_eq!(after(244).bundle, material.bundle);
    }

    #[test]
    fn thirty_years_pass_without_an_untrusted_moment() {
        let (mut material, mut now) = (fresh(), START);
        let mut authorities = BTreeSet::new();
        while now < START + DAY * 365 * 30 {
            let published = material.bundle.clone();
            let next = step(&material, &["hook.ns.svc"], &published, now);
            assert!(next.identity.is_trusted_by(published.as_bytes(), now), "at {now}");
            assert!(next.identity.is_trusted_by(next.material.bundle.as_bytes(), next.recheck_at), "after {now}");
            assert!(certificates(next.material.bundle.as_bytes()).count() <= 2);
            authorities.insert(next.material.authority_key.clone());
            (material, now) = (next.material, next.recheck_at);
        }
        assert_eq!(authorities.len(), 5);
    }

    #[test]
    fn a_new_authority_signs_nothing_until_it_is_published() {
        let old = fresh();
        let changed = step(&Material { authority_key: String::new(), ..old.clone() }, &["hook.ns.svc"], "", START);
        let after = |published| step(&changed.material, &["hook.ns.svc"], published, START + DAY).material;
        assert_eq!(changed.material.certificate, old.certificate);
        assert_eq!(after(&old.bundle).certificate, old.certificate);
        assert_ne!(after(&changed.material.bundle).certificate, old.certificate);
    }

    #[test]
    fn replicas_with_different_names_agree_after_one_step() {
        let both = step(&fresh(), &["new.example"], "", START).material;
        assert!(step(&both, &["hook.ns.svc"], "", START).material == both);
        assert!(step(&both, &["new.example"], "", START).material == both);
    }

    #[test]
    fn any_damaged_value_is_mended() {
        let damages: [fn(&mut Material); 4] = [
            |material| material.bundle = "junk".into(),
            |material| material.authority_key = fresh().authority_key,
            |material| material.certificate.truncate(200),
            |material| material.key = fresh().key,
        ];
        for damage in damages {
            let mut material = fresh();
            damage(&mut material);
            let mended = step(&material, &["hook.ns.svc"], "", START);
            assert!(mended.identity.is_trusted_by(mended.material.bundle.as_bytes(), START));
            assert!(Authority::load(&mended.material, START).is_some());
        }
    }
}
