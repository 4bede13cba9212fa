//! The durations and fractions of the API.

use crate::duration;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A duration in whole `h`, `m`, `s` and `ms`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Duration(pub SignedDuration);

impl Duration {
    pub const fn seconds(seconds: i64) -> Self {
        Self(SignedDuration::from_secs(seconds))
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self(SignedDuration::from_mins(minutes))
    }

    /// Rounded up, as every instant in a status is a whole second.
    pub fn whole_seconds(self) -> i64 {
        self.0.as_secs().saturating_add(i64::from(self.0.subsec_nanos() > 0))
    }

    /// The instant at which this much has passed since `start`.
    pub fn after(self, start: Timestamp) -> Timestamp {
        crate::duration::after(start, SignedDuration::from_secs(self.whole_seconds()))
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let units_are_ours =
            text.split(|c: char| c.is_ascii_digit()).all(|unit| ["", "ms", "s", "m", "h"].contains(&unit));
        match duration::parse(&text) {
            Ok(duration) if units_are_ours && text != "0" => Ok(Self(duration)),
            _ => Err(format!("{text:?} is not a duration in whole h, m, s and ms, such as 90s or 1h30m")),
        }
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.to_string()
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&duration::format(SignedDuration::from_secs(self.whole_seconds())))
    }
}

#[cfg(feature = "crd")]
impl schemars::JsonSchema for Duration {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "pattern": "^([0-9]+(ms|s|m|h))+$", "maxLength": 32})
    }
}

/// A share from 0 to 1, in millionths, so that no comparison depends on how a float rounds.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Fraction(pub u32);

impl Fraction {
    const ONE: u32 = 1_000_000;

    /// Nothing for NaN, an infinity or a negative number. Extrapolation can take a ratio just above 1; that is 1.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the value lies from 0 to a million")]
    pub fn new(value: f64) -> Option<Self> {
        (value.is_finite() && value >= 0.0).then(|| Self((value.min(1.0) * f64::from(Self::ONE)).round() as u32))
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::new(text.parse().ok()?)
    }

    pub fn to_f64(self) -> f64 {
        f64::from(self.0) / f64::from(Self::ONE)
    }
}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_f64().fmt(f)
    }
}
