//! Runs the election on another thread than the decisions, so that a slow one delays no renewal.
//!
//! That thread ends the process when the Lease is lost. Telling the main thread would not do: it may be in the middle
//! of a decision, and would write before it listened.

use super::{Elector, Standing};
use crate::app;
use std::future::poll_fn;
use std::task::Poll;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::Instant;

/// This process's part in an election. Dropping it leaves the Lease to expire.
pub(crate) struct Candidacy {
    standing: watch::Receiver<Standing>,
    withdraw: oneshot::Sender<()>,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Candidacy {
    pub fn start(mut elector: Elector, thread: &Handle) -> Self {
        let (standing, (withdraw, withdrawn)) = (elector.standing.subscribe(), oneshot::channel());
        let task = thread.spawn(async move {
            let lost = async {
                elector.acquire().await;
                elector.hold().await
            };
            tokio::select! {
                error = lost => app::exit_with(&error),
                withdrawn = withdrawn => withdrawn?,
            }
            Ok(elector.release().await?)
        });
        Self { standing, withdraw, task }
    }

    /// Resolves once this process is the leader.
    pub async fn won(&self) {
        let mut standing = self.standing.clone();
        standing.wait_for(|standing| matches!(standing, Standing::Leader { .. })).await.ok();
    }

    /// Is ready whenever it is polled past the renew deadline, and wakes nobody. A process that was paused resumes
    /// both threads at once, and the main thread must not start a write before the other has ended the process.
    pub async fn expired(&self) {
        let leads = || matches!(*self.standing.borrow(), Standing::Leader { until } if Instant::now() < until);
        poll_fn(|_| if leads() { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    /// Lets a standby take over without waiting for the Lease to expire.
    pub async fn withdraw(self) -> anyhow::Result<()> {
        self.withdraw.send(()).ok();
        self.task.await?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use std::time::Duration;

    #[tokio::test(start_paused = true)]
    async fn the_deadline_holds_even_if_the_other_thread_does_not_run() {
        let term = Duration::from_secs(10);
        let (_elector, standing) = watch::channel(Standing::Leader { until: Instant::now() + term });
        let candidacy =
            Candidacy { standing, withdraw: oneshot::channel().0, task: tokio::spawn(std::future::pending()) };
        assert_eq!(candidacy.expired().now_or_never(), None);
        tokio::time::advance(term).await;
        assert_eq!(candidacy.expired().now_or_never(), Some(()));
    }
}
