//! The arithmetic of budgets. Percentages round up, as Kubernetes rounds them in both fields of a PDB.

use crate::object::IntOrString;
use serde::{Serialize, Serializer};
use std::fmt;

/// The `minAvailable` that keeps `percent` of `replicas` groups of `size` pods whole, and always lets one group go.
///
/// ```
/// use trimtab_core::pdb::group_min_available;
/// assert_eq!(group_min_available(90, 4, 8), 24); // 90% of 4 groups is all 4, so 3
/// assert_eq!(group_min_available(20, 6, 4), 8); // 20% of 6 groups rounds up to 2
/// ```
pub fn group_min_available(percent: u8, replicas: u32, size: u32) -> u64 {
    u64::from(Budget::MinAvailable(Amount::Percent(percent)).desired_groups(replicas, size)) * u64::from(size)
}

/// The one budget field of a PDB. It serializes as that field: `{"minAvailable": "75%"}`.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Budget {
    /// This many pods must stay available.
    MinAvailable(Amount),
    /// This many pods may be unavailable.
    MaxUnavailable(Amount),
}

/// A number of pods.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Amount {
    /// A count.
    Pods(u64),
    /// A share of all, from 0 to 100.
    Percent(u8),
}

impl Budget {
    /// How many of `pods` healthy pods may be evicted.
    ///
    /// ```
    /// use trimtab_core::pdb::{Amount, Budget};
    /// assert_eq!(Budget::MinAvailable(Amount::Percent(90)).disruptions_allowed(9), 0);
    /// assert_eq!(Budget::MaxUnavailable(Amount::Percent(10)).disruptions_allowed(9), 1);
    /// ```
    pub fn disruptions_allowed(self, pods: u64) -> u64 {
        match self {
            Self::MinAvailable(amount) => pods.saturating_sub(amount.of(pods)),
            Self::MaxUnavailable(amount) => amount.of(pods).min(pods),
        }
    }

    /// How many of `replicas` groups of `size` pods must stay whole. It errs towards more, but is never all of them.
    ///
    /// ```
    /// use trimtab_core::pdb::{Amount, Budget};
    /// assert_eq!(Budget::MinAvailable(Amount::Pods(9)).desired_groups(4, 8), 2);
    /// assert_eq!(Budget::MaxUnavailable(Amount::Pods(1)).desired_groups(4, 8), 3);
    /// ```
    pub fn desired_groups(self, replicas: u32, size: u32) -> u32 {
        let (groups, size) = (u64::from(replicas), u64::from(size.max(1)));
        let wanted = match self {
            Self::MinAvailable(Amount::Pods(pods)) => pods.div_ceil(size),
            Self::MinAvailable(share) => share.of(groups),
            Self::MaxUnavailable(Amount::Pods(pods)) => groups.saturating_sub(pods / size),
            Self::MaxUnavailable(Amount::Percent(percent)) => {
                Amount::Percent(100_u8.saturating_sub(percent)).of(groups)
            }
        };
        u32::try_from(wanted).unwrap_or(u32::MAX).min(replicas.saturating_sub(1))
    }
}

impl Amount {
    /// What a string must look like.
    #[cfg(any(test, feature = "crd"))]
    pub(super) const PATTERN: &str = "^([0-9]{1,9}|(100|[1-9]?[0-9])%)$";

    /// Reads a count, which may be quoted, or a percentage. A PDB holds 32 bits.
    pub(super) fn parse(value: &IntOrString) -> Option<Self> {
        let digits = |text: &str| (1..=9).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
        match value {
            IntOrString::Int(count) => u64::try_from(i32::try_from(*count).ok()?).ok().map(Self::Pods),
            IntOrString::String(text) => match text.strip_suffix('%') {
                Some(number) => (0..=100).find(|percent: &u8| percent.to_string() == number).map(Self::Percent),
                None => text.parse().ok().filter(|_| digits(text)).map(Self::Pods),
            },
        }
    }

    fn of(self, total: u64) -> u64 {
        match self {
            Self::Pods(count) => count,
            Self::Percent(percent) => {
                u64::try_from((u128::from(total) * u128::from(percent)).div_ceil(100)).unwrap_or(u64::MAX)
            }
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MinAvailable(amount) => write!(f, "minAvailable {amount}"),
            Self::MaxUnavailable(amount) => write!(f, "maxUnavailable {amount}"),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(count) => count.fmt(f),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Pods(count) => serializer.serialize_u64(*count),
            Self::Percent(_) => serializer.collect_str(self),
        }
    }
}
