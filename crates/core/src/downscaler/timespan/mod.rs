//! Timespans: when a schedule, a force or an exclusion holds.

mod parse;

pub use parse::InvalidTimespan;
pub(super) use parse::{days, rfc3339};

use crate::clock::Clock;
use crate::zone;
use jiff::Timestamp;
use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;
use std::str::FromStr;

const MINUTES_PER_DAY: u16 = 24 * 60;

/// A comma-separated list of spans, which holds whenever one of them does.
///
/// ```
/// use trimtab_core::downscaler::Timespans;
/// let office: Timespans = "Mon-Fri 08:00-20:00 Europe/Berlin, Sat 10-14".parse()?;
/// assert!(office.contains("2026-03-09T07:00:00Z".parse()?));
/// assert!(!office.contains("2026-03-09T19:00:00Z".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Timespans(Vec<Span>);

#[derive(Clone, Debug)]
enum Span {
    Constant(bool),
    /// The start is inside and the end is not. An absent side is open.
    Between(Option<Timestamp>, Option<Timestamp>),
    /// Minutes since midnight on the zone's wall clock.
    Weekly {
        days: Days,
        start: u16,
        end: u16,
        zone: TimeZone,
    },
}

/// A range of weekdays, both ends included, which may wrap around the week.
#[derive(Clone, Copy, Debug)]
pub(super) struct Days(Weekday, Weekday);

/// What a weekly span means when it names no days or no zone.
#[derive(Clone, Debug)]
pub(super) struct SpanDefaults {
    pub days: Days,
    pub zone: TimeZone,
}

impl Default for SpanDefaults {
    fn default() -> Self {
        Self { days: Days(Weekday::Monday, Weekday::Sunday), zone: TimeZone::UTC }
    }
}

/// A span that names no days holds every day, and one that names no zone is in UTC.
impl FromStr for Timespans {
    type Err = InvalidTimespan;

    fn from_str(text: &str) -> Result<Self, InvalidTimespan> {
        Self::parse(text, &SpanDefaults::default())
    }
}

impl Timespans {
    /// Whether any span holds at `instant`.
    pub fn contains(&self, instant: Timestamp) -> bool {
        self.0.iter().any(|span| span.contains(instant))
    }

    /// An instant after `after`, before which [`Self::contains`] does not change; `None` if it never does.
    pub fn next_edge(&self, after: Timestamp) -> Option<Timestamp> {
        self.0.iter().filter_map(|span| span.next_edge(after)).min()
    }

    /// Whether some span can never hold, although it was not written as `never`.
    pub(super) fn has_empty_span(&self) -> bool {
        self.0.iter().any(|span| match *span {
            Span::Between(Some(start), Some(end)) => end <= start,
            Span::Weekly { start, end, .. } => start == end || (start, end) == (MINUTES_PER_DAY, 0),
            Span::Constant(_) | Span::Between(..) => false,
        })
    }

    /// The zone of the first weekly span.
    pub(super) fn zone(&self) -> Option<&TimeZone> {
        self.0.iter().find_map(|span| if let Span::Weekly { zone, .. } = span { Some(zone) } else { None })
    }

    /// As [`Self::contains`], and tells the clock when the answer can next change.
    pub(super) fn hold_at(&self, clock: &Clock) -> bool {
        clock.expire_at(self.next_edge(clock.now));
        self.contains(clock.now)
    }
}

impl Span {
    fn contains(&self, instant: Timestamp) -> bool {
        match *self {
            Self::Constant(holds) => holds,
            Self::Between(start, end) => {
                start.is_none_or(|start| start <= instant) && end.is_none_or(|end| instant < end)
            }
            // Local time alone handles daylight saving, and keeps a span such as 22:00-06:00 inside its own days.
            Self::Weekly { days, start, end, ref zone } => {
                let clock = zone.to_datetime(instant);
                let minute = u16::from(clock.hour().unsigned_abs()) * 60 + u16::from(clock.minute().unsigned_abs());
                let in_hours =
                    if start <= end { (start..end).contains(&minute) } else { !(end..start).contains(&minute) };
                in_hours && days.contains(clock.weekday())
            }
        }
    }

    fn next_edge(&self, after: Timestamp) -> Option<Timestamp> {
        match *self {
            Self::Constant(_) => None,
            Self::Between(start, end) => start.into_iter().chain(end).filter(|edge| *edge > after).min(),
            Self::Weekly { start, end, ref zone, .. } => {
                let time = |minute: u16| Time::midnight().wrapping_add(jiff::SignedDuration::from_mins(minute.into()));
                zone::next_edge(zone, [0, start, end].map(time), after)
            }
        }
    }
}

impl Days {
    fn contains(self, day: Weekday) -> bool {
        day.since(self.0) <= self.1.since(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// 2 March 2026 is a Monday.
    fn holds(spans: &str, instant: &str) -> bool {
        spans.parse::<Timespans>().unwrap().contains(format!("2026-{instant}:00Z").parse().unwrap())
    }

    #[test]
    fn a_span_includes_its_start_but_not_its_end() {
        let instants = ["03-02T07:59", "03-02T08:00", "03-02T19:59", "03-02T20:00"];
        for spans in ["Mon 8-20", "2026-03-02T09:00:00+01:00-2026-03-02T15:00:00-05:00"] {
            assert_eq!(instants.map(|instant| holds(spans, instant)), [false, true, true, false], "{spans}");
        }
        assert_eq!(instants.map(|instant| holds("from 2026-03-02T08:00:00Z", instant)), [false, true, true, true]);
        assert_eq!(instants.map(|instant| holds("until-2026-03-02T20:00:00Z", instant)), [true, true, true, false]);
    }

    #[test]
    fn days_wrap_around_the_week() {
        let week = |spans| (2..9).map(|day| holds(spans, &format!("03-0{day}T12:00"))).collect::<Vec<_>>();
        assert_eq!(week("Fri-Mon 0-24"), [true, false, false, false, true, true, true]);
        assert_eq!(week("Wed-Wed 0-24"), [false, false, true, false, false, false, false]);
    }

    #[test]
    fn a_reversed_span_stays_inside_its_days() {
        let instants = ["03-02T07:00", "03-06T23:59", "03-07T00:00"];
        assert_eq!(instants.map(|instant| holds("Mon-Fri 20-8", instant)), [true, true, false]);
    }

    #[test]
    fn daylight_saving_follows_the_wall_clock() {
        let spans = "02:15-02:45 Europe/Berlin";
        assert_eq!(["03-29T00:30", "03-29T01:30"].map(|instant| holds(spans, instant)), [false, false]);
        assert_eq!(
            ["10-25T00:30", "10-25T01:00", "10-25T01:30"].map(|instant| holds(spans, instant)),
            [true, false, true]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        /// The weeks around a change of the clocks in each of these zones.
        #[test]
        fn nothing_changes_before_the_next_edge(
            spans in "(Mon|Sat|Sun)-(Fri|Sun) ([0-3]|23):(00|30)-([0-3]:30|24) (Europe/Berlin|America/Santiago|Australia/Lord_Howe)",
            start in prop_oneof![1_774_600_000..1_775_450_000_i64, 1_788_600_000..1_792_950_000_i64],
        ) {
            let spans: Timespans = spans.parse().unwrap();
            let at = |second| Timestamp::from_second(second).unwrap();
            let edge = spans.next_edge(at(start)).unwrap().as_second();
            prop_assert!(edge > start);
            for second in (start..edge).step_by(300).chain([edge - 1]) {
                prop_assert_eq!(spans.contains(at(second)), spans.contains(at(start)));
            }
        }
    }
}
