//! The health of the VPA's admission controller. While it is down, a replacement pod would come back unchanged.

use super::{Clock, Reason, Refusal, after};
use crate::duration;
use crate::object::Meta;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use std::sync::Arc;

/// What is known of the admission controller.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Admission {
    /// It is not tested, and counts as healthy.
    #[default]
    Unchecked,
    /// Its Lease does not exist.
    Missing,
    /// Its Lease.
    Lease(Arc<AdmissionLease>),
}

/// The Lease that the admission controller renews.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default)]
#[non_exhaustive]
pub struct AdmissionLease {
    /// Its metadata.
    pub metadata: Meta,
    spec: LeaseSpec,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    renew_time: Option<Timestamp>,
}

impl AdmissionLease {
    /// The instant from which the admission controller counts as down, unless it renews the Lease.
    pub fn expiry(&self, timeout: SignedDuration) -> Timestamp {
        self.spec.renew_time.max(self.metadata.creation_timestamp).map_or(Timestamp::MIN, |seen| after(seen, timeout))
    }
}

impl Admission {
    pub(super) fn check(&self, timeout: SignedDuration, clock: &Clock) -> Result<(), Refusal> {
        let fault = match self {
            Self::Unchecked => return Ok(()),
            Self::Lease(lease) if clock.is_before(lease.expiry(timeout)) => return Ok(()),
            Self::Lease(lease) => {
                format!("{} was not renewed within {}", lease.metadata.key(), duration::format(timeout))
            }
            Self::Missing => "does not exist".to_owned(),
        };
        Err(Reason::AdmissionControllerUnavailable.because(format!(
            "the Lease of the VPA admission controller {fault}; check that it runs, and that \
             --admission-controller-status-lease-namespace names its namespace"
        )))
    }
}
