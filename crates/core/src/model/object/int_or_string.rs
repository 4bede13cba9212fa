//! The field type that takes a count or a percentage.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A field such as `minAvailable`, which holds `2` or `"50%"`.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(untagged, expecting = "it must be a whole number or text")]
pub enum IntOrString {
    /// A JSON number.
    Int(i64),
    /// A JSON string, whatever it holds.
    String(String),
}

impl fmt::Display for IntOrString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::String(text) => text.fmt(f),
        }
    }
}
