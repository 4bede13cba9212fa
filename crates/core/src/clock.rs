//! Gives the rules the current time, and records when their decision has to be made again.

use jiff::Timestamp;
use std::cell::Cell;

/// Rules compare deadlines through a clock, which remembers the earliest one that has not passed yet.
#[derive(Debug)]
pub(crate) struct Clock {
    pub now: Timestamp,
    recheck_at: Cell<Option<Timestamp>>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { now, recheck_at: None.into() }
    }

    pub fn is_before(&self, deadline: Timestamp) -> bool {
        let before = self.now < deadline;
        self.expire_at(before.then_some(deadline));
        before
    }

    /// Notes an instant at which an answer could differ.
    pub fn expire_at(&self, edge: Option<Timestamp>) {
        self.recheck_at.update(|first| first.into_iter().chain(edge).min());
    }

    /// The first of those instants; `None` if no answer ever will differ.
    pub fn recheck_at(&self) -> Option<Timestamp> {
        self.recheck_at.get()
    }
}
