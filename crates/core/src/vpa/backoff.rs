//! The eviction back-off: it keeps replacements that come back unchanged from being evicted over and over.
//!
//! Evictions happen in rounds. A pod that was made during a round is left alone until the round's wait is over, and
//! each round that follows closely on the last waits twice as long.

use super::keys::ROUND;
use super::{Clock, Reason, Refusal, Vpa, after};
use crate::pod::Pod;
use jiff::{SignedDuration, Timestamp};
use std::fmt;

const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(12);

/// A round of evictions. It prints as the value of [`ROUND`]: `2@2026-03-02T12:00:00Z`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Round {
    number: u64,
    began: Timestamp,
}

impl Round {
    /// The round that is stored on `vpa`.
    pub(super) fn of(vpa: &Vpa) -> Option<Self> {
        Self::parse(vpa.metadata.annotations.get(ROUND)?)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (number, began) = text.split_once('@')?;
        Some(Self { number: number.parse().ok().filter(|number| *number > 0)?, began: began.parse().ok()? })
    }

    /// The round that an eviction at `now` begins: none during the wait of the `last` one, or if the back-off is off.
    pub(super) fn begun_by_eviction(last: Option<Self>, first_wait: SignedDuration, now: Timestamp) -> Option<Self> {
        if first_wait.is_zero() {
            return None;
        }
        let number = match last {
            Some(last) if now < after(last.began, last.wait(first_wait)) => return None,
            Some(last) if now < after(last.began, last.wait(first_wait) * 2) => last.number.saturating_add(1),
            _ => 1,
        };
        // A replacement's `creationTimestamp` has whole seconds, and must not seem older than its round.
        Some(Self { number, began: crate::condition::whole_seconds(now) })
    }

    pub(super) fn admit(self, pod: &Pod, first_wait: SignedDuration, clock: &Clock) -> Result<(), Refusal> {
        let is_replacement = pod.metadata.creation_timestamp.is_some_and(|created| created >= self.began);
        let ends = after(self.began, self.wait(first_wait));
        if first_wait.is_zero() || !is_replacement || !clock.is_before(ends) {
            return Ok(());
        }
        Err(Reason::EvictionBackoff.because(format!(
            "the pod was made during eviction round {} and is due again, so it is left alone until {ends}; check that \
             the admission controller sets the recommended values, or remove the VPA's annotation {ROUND}",
            self.number
        )))
    }

    fn wait(self, first: SignedDuration) -> SignedDuration {
        // Sixty-four doublings take even one nanosecond past the longest wait.
        (1..self.number.min(64)).fold(first, |wait, _| wait.min(LONGEST_WAIT) * 2).min(LONGEST_WAIT)
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.number, self.began)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const FIRST: SignedDuration = SignedDuration::from_mins(5);

    fn next(last: &str, now: &str) -> Option<String> {
        let now = format!("2026-03-02T{now}Z").parse().unwrap();
        Round::begun_by_eviction(Round::parse(last), FIRST, now).map(|round| round.to_string())
    }

    #[test]
    fn a_round_that_follows_closely_counts_up() {
        let second = "2@2026-03-02T12:00:00Z";
        assert_eq!(next(second, "12:09:59"), None);
        assert_eq!(next(second, "12:10:00.9").unwrap(), "3@2026-03-02T12:10:00Z");
        assert_eq!(next(second, "12:20:00").unwrap(), "1@2026-03-02T12:20:00Z");
    }

    #[test]
    fn an_unreadable_round_counts_as_absent() {
        for text in ["", "2", "0@2026-03-02T12:00:00Z", "-1@2026-03-02T12:00:00Z", "1@noon"] {
            assert_eq!(next(text, "12:00:01").unwrap(), "1@2026-03-02T12:00:01Z", "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_wait_doubles_up_to_twelve_hours(number in prop_oneof![1..20_u64, 1..u64::MAX], first in 1..i64::MAX) {
            let first = SignedDuration::from_nanos(first >> (first % 63)).max(SignedDuration::from_nanos(1));
            let round = |number| Round { number, began: Timestamp::UNIX_EPOCH };
            prop_assert_eq!(round(number + 1).wait(first), (round(number).wait(first) * 2).min(LONGEST_WAIT));
            prop_assert_eq!(Round::parse(&round(number).to_string()), Some(round(number)));
        }

        #[test]
        fn any_round_that_is_read_can_be_followed(
            text in "([0-9]{1,2}|18446744073709551615|\\PC)@(2026-03-09|9999-12-30|-009999-01-03|\\PC)T00:00:[0-9]{2}Z?",
        ) {
            let next = Round::begun_by_eviction(Round::parse(&text), FIRST, Timestamp::UNIX_EPOCH);
            prop_assert!(next.is_none_or(|next| next.number > 0));
        }
    }
}
