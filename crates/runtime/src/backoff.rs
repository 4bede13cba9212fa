//! Waits between retries.

use std::time::Duration;

/// A wait that doubles with each failure, up to a ceiling.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The wait after `failures` failures in a row. Jitter shortens it by up to a quarter.
    pub fn after(self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.longest).mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_and_never_passes_the_ceiling() {
        let backoff = Backoff { first: Duration::from_secs(4), longest: Duration::from_secs(60) };
        for (failures, seconds) in [(1, 3..=4), (3, 12..=16), (u32::MAX, 45..=60)] {
            assert!(seconds.contains(&backoff.after(failures).as_secs()), "{failures}");
        }
    }
}
