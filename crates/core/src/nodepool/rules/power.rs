//! Whether a pool is meant to run, and which of its nodes stay when it is not.

use super::cron_line::CronLine;
use super::survey::{Member, Survey};
use super::termination::Objection;
use crate::nodepool::{MachineState, Node, Pin, Power, PowerState, PowerStatus, Schedule};
use crate::zone;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::collections::BTreeSet;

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

impl<'a> Survey<'a> {
    /// The machines that stopping the pool takes down. The controller's node and the last with cluster DNS stay, or
    /// nothing could start the pool again, and so do those that stopping would destroy.
    pub fn machines_to_stop(&self) -> Vec<Member<'a>> {
        // Pools that stop at the same minute must not each count on the other's DNS pod.
        let neighbours = self.neighbours();
        let leaving = neighbours.iter().chain([self]).flat_map(|pool| {
            let stays = |machine: &Member<'_>| pool.is_powered() && machine.state == MachineState::Running;
            pool.managed().filter(move |machine| !stays(machine)).filter_map(|machine| machine.node)
        });
        let leaving: BTreeSet<_> = leaving.filter(|node| !self.cluster.is_own(node)).map(Node::name).collect();
        let with_dns = &self.cluster.nodes_with_dns;
        let spared = with_dns.first().filter(|_| with_dns.is_subset(&leaving));

        let stays = |node: &Node| self.cluster.is_own(node) || spared == Some(&node.name());
        let up = self.managed().filter(|machine| machine.state.is_up() && !machine.node.is_some_and(stays));
        up.filter(|machine| self.objection_to_stopping(*machine).is_none()).collect()
    }

    pub fn objection_to_stopping(&self, machine: Member<'a>) -> Option<Objection<'a>> {
        self.spec.stops_by_deleting().then(|| self.objection_to_deleting(machine))?
    }

    /// The running pools that the pods of these machines are allowed onto, and that may grow for them.
    pub fn pools_taking_over(&self, machines: &[Member<'a>]) -> Vec<String> {
        let pods: Vec<_> = machines
            .iter()
            .filter_map(|machine| machine.node)
            .flat_map(|node| self.cluster.app_pods_on(node))
            .collect();
        let takes_over = |other: &Survey<'_>| {
            let template = other.template();
            other.is_powered() && pods.iter().any(|pod| template.allows(pod))
        };
        self.neighbours().into_iter().filter(takes_over).map(|other| other.name().to_owned()).collect()
    }
}
