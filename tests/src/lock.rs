//! Locks by name, shared by all suites, for what is cluster-wide.

use std::fs::File;

use crate::cluster::{Cluster, OrFail};

/// Held until dropped, or until the process ends. Take a name once per test, and several names in alphabetical order.
#[must_use = "the lock is released when this is dropped"]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Waits until no test holds or awaits `name` exclusively.
    pub fn shared(name: &str) -> Self {
        Self::take(name, File::lock_shared)
    }

    /// Waits until no other test holds `name`.
    pub fn exclusive(name: &str) -> Self {
        Self::take(name, File::lock)
    }

    fn take(name: &str, lock: fn(&File) -> std::io::Result<()>) -> Self {
        let open = |suffix| File::create(Cluster::get().folder("locks").join(format!("{name}.{suffix}"))).or_fail();
        // A waiter blocks the turnstile, so that a stream of sharers cannot starve it.
        let turnstile = open("turnstile");
        turnstile.lock().or_fail();
        let file = open("lock");
        lock(&file).or_fail();
        Self { _file: file }
    }
}
