//! Asking about an instant while learning how long the answers last.

use super::timespan::Timespans;
use jiff::Timestamp;

/// Every question about time goes through a probe, so whatever is concluded from its answers holds until
/// [`Self::valid_until`]. A timespan that was never asked about, such as the schedule of an excluded workload, costs nothing.
pub(super) struct Probe {
    at: Timestamp,
    valid_until: Option<Timestamp>,
}

impl Probe {
    pub fn new(at: Timestamp) -> Self {
        Self { at, valid_until: None }
    }

    pub fn is_within(&mut self, spans: &Timespans) -> bool {
        self.expire_at(spans.next_edge(self.at));
        spans.contains(self.at)
    }

    pub fn is_before(&mut self, deadline: Timestamp) -> bool {
        let before = self.at < deadline;
        self.expire_at(before.then_some(deadline));
        before
    }

    /// The first instant at which an answer could differ; `None` if none ever will.
    pub fn valid_until(&self) -> Option<Timestamp> {
        self.valid_until
    }

    fn expire_at(&mut self, edge: Option<Timestamp>) {
        self.valid_until = self.valid_until.into_iter().chain(edge).min();
    }
}
