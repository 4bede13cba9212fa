//! The client-side limit on requests.

use crate::lock;
use std::sync::Mutex;
use std::time::Duration;
use tokio::time::Instant;

/// Requests a second, and how many may go at once after a quiet time.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// Zero or less means no limit.
    pub per_second: f64,
    pub burst: u32,
}

/// A token bucket, stored as the instant at which it will be full again.
pub(super) struct Limiter {
    per_request: Duration,
    capacity: Duration,
    full_at: Mutex<Instant>,
}

impl Limiter {
    pub fn new(rate: Rate) -> Self {
        let per_request =
            Duration::try_from_secs_f64(rate.per_second.recip()).unwrap_or_default().min(Duration::from_hours(1));
        Self { per_request, capacity: per_request * rate.burst.max(1), full_at: Mutex::new(Instant::now()) }
    }

    pub async fn wait(&self) {
        let wait = {
            let (mut full_at, now) = (lock(&self.full_at), Instant::now());
            *full_at = now.max(*full_at) + self.per_request;
            (*full_at - now).saturating_sub(self.capacity)
        };
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn seconds_for(requests: u32, rate: Rate) -> u64 {
        let (limiter, start) = (Limiter::new(rate), Instant::now());
        for _ in 0..requests {
            limiter.wait().await;
        }
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_free_and_the_rest_is_paced() {
        assert_eq!(seconds_for(10, Rate { per_second: 2.0, burst: 10 }).await, 0);
        assert_eq!(seconds_for(16, Rate { per_second: 2.0, burst: 10 }).await, 3);
        assert_eq!(seconds_for(100, Rate { per_second: 0.0, burst: 1 }).await, 0);
    }
}
