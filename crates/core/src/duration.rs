//! Durations as Go programs write them.

use jiff::SignedDuration;

const UNITS: [(&str, u128); 7] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("µs", 1_000),
    ("ns", 1),
];

/// Text that is no duration, or a negative one.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0:?} is not a duration of zero or more, such as 90s, 15m or 1h30m")]
pub struct InvalidDuration(String);

/// Reads numbers with units, or a bare `0`. As in Go, the longest duration is about 292 years.
///
/// ```
/// use trimtab_core::{duration, jiff::SignedDuration};
/// assert_eq!(duration::parse("1h30m"), Ok(SignedDuration::from_mins(90)));
/// assert_eq!(duration::parse("1.5h"), Ok(SignedDuration::from_mins(90)));
/// assert!(duration::parse("90").is_err());
/// ```
pub fn parse(text: &str) -> Result<SignedDuration, InvalidDuration> {
    nanoseconds(text.trim()).map(SignedDuration::from_nanos).ok_or_else(|| InvalidDuration(text.to_owned()))
}

/// Writes a duration in whole seconds, leaving out the units that are zero.
///
/// ```
/// use trimtab_core::{duration, jiff::SignedDuration};
/// assert_eq!(duration::format(SignedDuration::from_secs(3630)), "1h30s");
/// ```
pub fn format(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if parts.is_empty() { "0s".to_owned() } else { parts.concat() }
}

fn nanoseconds(mut rest: &str) -> Option<i64> {
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_u128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, after) = after.split_at(after.find(numeric).unwrap_or(after.len()));
        let (_, unit) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = [whole, fraction].concat().parse().ok()?;
        let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
        total = total.checked_add(digits.checked_mul(unit)? / scale)?;
        if after.is_empty() {
            return total.try_into().ok();
        }
        rest = after;
    }
}

/// `start + wait`, or the end of time.
pub(crate) fn after(start: jiff::Timestamp, wait: SignedDuration) -> jiff::Timestamp {
    start.checked_add(wait).unwrap_or(jiff::Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn other_text_is_refused() {
        for text in ["", "h", "5", "-5m", "1d", "1h30", "1.2.3s", ".s", "1 h", "3000000h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn what_is_printed_reads_back(seconds in 0..10_000_000_i64) {
            let duration = SignedDuration::from_secs(seconds);
            prop_assert_eq!(parse(&format(duration)), Ok(duration));
        }

        #[test]
        fn no_text_panics_or_goes_negative(text in "([0-9.]{0,42}(h|m|s|ms|µs|\\PC)){0,3}") {
            prop_assert!(parse(&text).map_or(true, |duration| !duration.is_negative()));
        }
    }
}
