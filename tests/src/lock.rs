//! Locks by name, shared by all suites, for what is cluster-wide.

use std::{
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

/// Held until dropped, or until the process ends. Take a name once per test, and several names in alphabetical order.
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

    fn take(name: &str, lock: Attempt) -> Self {
        let open = |suffix| File::create(Cluster::get().folder("locks").join(format!("{name}.{suffix}"))).or_fail();
        let wait = |file: File, lock: Attempt| {
            let attempt = || lock(&file).map_err(|error| error.to_string());
            eventually_within(&format!("the lock {name} is free"), PATIENCE, attempt, Result::is_ok).or_fail();
            file
        };
        // A waiter blocks the turnstile, so that a stream of sharers cannot starve it.
        let _turnstile = wait(open("turnstile"), File::try_lock);
        Self { _file: wait(open("lock"), lock) }
    }
}
