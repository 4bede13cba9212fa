//! Time zones, from the IANA database compiled into the program. The host's zone data is never read.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::{TimeZone, TimeZoneDatabase};

/// A name that is not in the IANA database.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0:?} is not an IANA time zone, such as UTC or Europe/Berlin")]
pub struct UnknownZone(String);

/// Looks a zone up by name, in any letter case.
///
/// ```
/// # use trimtab_core::zone;
/// assert_eq!(zone::find("europe/berlin").unwrap().iana_name(), Some("Europe/Berlin"));
/// assert!(zone::find("CEST").is_err());
/// ```
pub fn find(name: &str) -> Result<TimeZone, UnknownZone> {
    let zone = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| UnknownZone(name.to_owned()))
}

/// The first instant after `after` at which the zone's wall clock reads one of `times`, or jumps.
///
/// A rule that compares the wall clock with `times` can change its answer only at these instants. Stepping through
/// them is therefore right across daylight saving, with no special case for a skipped or a repeated hour.
pub(crate) fn next_edge(zone: &TimeZone, times: impl IntoIterator<Item = Time>, after: Timestamp) -> Option<Timestamp> {
    let wall_clock = zone.to_datetime(after).time();
    let readings = times.into_iter().filter_map(|time| {
        let wait = wall_clock.duration_until(time);
        let wait = if wait.is_positive() { wait } else { wait + jiff::SignedDuration::from_hours(24) };
        after.checked_add(wait).ok()
    });
    let jump = zone.following(after).map(|transition| transition.timestamp()).find(|jump| *jump > after);
    readings.chain(jump).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::civil::time;

    #[test]
    fn a_repeated_time_is_an_edge_on_both_passes() {
        let berlin = find("Europe/Berlin").unwrap();
        let start: Timestamp = "2026-10-24T23:00:00Z".parse().unwrap();
        let edges = std::iter::successors(Some(start), |at| next_edge(&berlin, [time(2, 30, 0, 0)], *at));
        let edges: Vec<_> = edges.skip(1).take(4).map(|edge| edge.to_string()).collect();
        assert_eq!(
            edges,
            ["2026-10-25T00:30:00Z", "2026-10-25T01:00:00Z", "2026-10-25T01:30:00Z", "2026-10-26T01:30:00Z"]
        );
    }

    #[test]
    fn only_iana_names_are_zones() {
        for name in ["", "Local", "PST", "+02:00", "Etc/Unknown"] {
            assert!(find(name).is_err(), "{name}");
        }
    }
}
