//! Whether a pool's schedule wants it running or stopped at an instant.

use super::cron_line::CronLine;
use crate::nodepool::{Pin, Power, PowerState, PowerStatus, Schedule};
use crate::zone;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A cron line or a zone that cannot be read. The message names the field and its text.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSchedule(String);

impl Schedule {
    /// Whether both lines and the zone can be read.
    pub fn check(&self) -> Result<(), InvalidSchedule> {
        self.parse().map(drop)
    }

    fn parse(&self) -> Result<(CronLine, CronLine, TimeZone), InvalidSchedule> {
        let line = |field, text: &str| {
            CronLine::parse(text)
                .map_err(|why| InvalidSchedule(format!("spec.power.schedule.{field} is {text:?}; {why}")))
        };
        let zone = zone::find(if self.time_zone.is_empty() { "UTC" } else { &self.time_zone })
            .map_err(|why| InvalidSchedule(format!("spec.power.schedule.timeZone: {why}")));
        Ok((line("stop", &self.stop)?, line("start", &self.start)?, zone?))
    }
}

impl Power {
    /// The state at `now`, worked out afresh so that a missed firing still counts. A schedule that cannot be read
    /// leaves it as it was `before`.
    pub(super) fn at(&self, now: Timestamp, before: PowerState) -> (PowerStatus, Option<InvalidSchedule>) {
        let (mut status, mut invalid) = (PowerStatus::default(), None);
        match self.schedule.as_ref().map(Schedule::parse) {
            Some(Ok((stop, start, zone))) => {
                if stop.last(&zone, now) > start.last(&zone, now) {
                    status.state = PowerState::Stopped;
                }
                (status.next_stop, status.next_start) = (stop.next(&zone, now), start.next(&zone, now));
            }
            Some(Err(error)) => (status.state, invalid) = (before, Some(error)),
            None => {}
        }
        match self.pin {
            Pin::None => {}
            Pin::Running => status.state = PowerState::Running,
            Pin::Stopped => status.state = PowerState::Stopped,
        }
        (status, invalid)
    }
}
