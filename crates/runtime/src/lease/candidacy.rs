//! Runs leader election on its own thread, so that a slow reconcile cannot delay a renewal.
//!
//! That thread exits the process when the Lease is lost. A message to the main thread would come too late, because the
//! main thread could finish its reconcile and write before it reads the message.

use super::{Elector, Leadership};
use crate::logging;
use std::future::poll_fn;
use std::task::Poll;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::Instant;

/// This process's part in an election. Dropping it leaves the Lease to expire.
pub(crate) struct Candidacy {
    leadership: watch::Receiver<Leadership>,
    withdraw: oneshot::Sender<()>,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Candidacy {
    pub fn start(mut elector: Elector, thread: &Handle) -> Self {
        let (leadership, (withdraw, withdrawn)) = (elector.leadership.subscribe(), oneshot::channel());
        let task = thread.spawn(async move {
            let lost = async {
                elector.acquire().await;
                elector.hold().await
            };
            tokio::select! {
                error = lost => logging::exit_with(&error),
                withdrawn = withdrawn => withdrawn?,
            }
            Ok(elector.release().await?)
        });
        Self { leadership, withdraw, task }
    }

    /// Resolves once this process is the leader.
    pub async fn won(&self) {
        let mut leadership = self.leadership.clone();
        leadership.wait_for(|leadership| matches!(leadership, Leadership::Leader { .. })).await.ok();
    }

    /// Resolves when it is polled after the renew deadline, and registers no waker. When a suspended process resumes,
    /// this stops the main thread from writing before the election thread has exited the process.
    pub async fn expired(&self) {
        let leads = || matches!(*self.leadership.borrow(), Leadership::Leader { until } if Instant::now() < until);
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
        let (_elector, leadership) = watch::channel(Leadership::Leader { until: Instant::now() + term });
        let candidacy =
            Candidacy { leadership, withdraw: oneshot::channel().0, task: tokio::spawn(std::future::pending()) };
        assert_eq!(candidacy.expired().now_or_never(), None);
        tokio::time::advance(term).await;
        assert_eq!(candidacy.expired().now_or_never(), Some(()));
    }
}
