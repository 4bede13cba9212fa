//! Locks by name, shared by all suites, for what is cluster-wide.

use std::{
    env,
    fs::{File, TryLockError},
    time::Duration,
};

use crate::{
    cluster::{Cluster, OrFail},
    wait::eventually_within,
};

/// Several tests may be ahead in the queue. Past this, tests are waiting for each other.
const PATIENCE: Duration = Duration::from_mins(12);

type Attempt = fn(&File) -> Result<(), TryLockError>;

/// Held until dropped, or until the process ends. Take a name after `start!`, once per test, and several names in alphabetical order.
#[must_use = "the lock is released when this is dropped"]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Waits until no test holds or awaits `name` exclusively.
    pub fn shared(name: &str) -> Self {
        Self::take(name, File::try_lock_shared)
    }

    /// Waits until no other test holds `name`.
    pub fn exclusive(name: &str) -> Self {
        Self::take(name, File::try_lock)
    }

    /// Waits for one of the places that limit how many tests run at once, in all suites together.
    pub(crate) fn seat() -> Self {
        let seats = env::var("TRIMTAB_TESTS_AT_ONCE").map_or(Ok(1), |seats| seats.parse::<u16>()).or_fail();
        // Only the first in line looks for a seat.
        let turnstile = open("seat", "turnstile");
        turnstile.lock().or_fail();
        let mut seats: Vec<_> = (0..seats).map(|seat| open("seat", &seat.to_string())).collect();
        let free = || seats.iter().position(|seat| seat.try_lock().is_ok());
        let taken = eventually_within("another test ends", PATIENCE, free, Option::is_some).unwrap_or_default();
        Self { _file: seats.swap_remove(taken) }
    }

    fn take(name: &str, lock: Attempt) -> Self {
        let wait = |file: File, lock: Attempt| {
            let attempt = || lock(&file).map_err(|error| error.to_string());
            eventually_within(&format!("the lock {name} is free"), PATIENCE, attempt, Result::is_ok).or_fail();
            file
        };
        // A waiter blocks the turnstile, so that a stream of sharers cannot starve it.
        let _turnstile = wait(open(name, "turnstile"), File::try_lock);
        Self { _file: wait(open(name, "lock"), lock) }
    }
}

fn open(name: &str, suffix: &str) -> File {
    File::create(Cluster::get().folder("locks").join(format!("{name}.{suffix}"))).or_fail()
}
