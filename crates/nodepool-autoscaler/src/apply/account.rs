//! A pool's connection to its provider, and when each call may next be made.

use super::context::Context;
use crate::provider::{self, Connection, Error, ErrorKind, Provider};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use trimtab_core::nodepool::Infrastructure;
use trimtab_runtime::Backoff;

pub(super) const AFTER_FAILURE: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_mins(1) };

#[derive(Default)]
pub(super) struct Account {
    infrastructure: Option<Infrastructure>,
    provider: Option<Arc<dyn Provider>>,
    /// The last list, unless another is wanted at once.
    listed_at: Option<Instant>,
    /// Why the last list failed.
    pub fault: Option<Error>,
    /// The VMs of the last list, by ID.
    pub vms: BTreeMap<String, provider::Vm>,
    /// Failed calls, by machine and operation. The list's machine is empty.
    retries: BTreeMap<(String, &'static str), Retry>,
}

struct Retry {
    failures: u32,
    at: Instant,
}

impl Account {
    /// Forgets all failures if `infrastructure` has changed, since the edit may have fixed them.
    pub fn follow(&mut self, infrastructure: &Infrastructure) {
        if self.infrastructure.as_ref() != Some(infrastructure) {
            *self = Self { infrastructure: Some(infrastructure.clone()), ..Self::default() };
        }
    }

    pub async fn connect(
        &mut self,
        context: &Context,
        pool: &str,
        infrastructure: &Infrastructure,
    ) -> provider::Result<Arc<dyn Provider>> {
        if let Some(provider) = &self.provider {
            return Ok(provider.clone());
        }
        let credentials = match &infrastructure.provider.credentials_secret {
            Some(name) => Some(context.secret(name, ErrorKind::Auth).await?),
            None => None,
        };
        let Context { cluster_id: cluster, api, aws, .. } = context;
        let connection = Connection { cluster, pool, infrastructure, credentials: credentials.as_deref(), api, aws };
        Ok(self.provider.insert(provider::connect(connection).await?).clone())
    }

    pub fn list_soon(&mut self) {
        self.listed_at = None;
    }

    pub fn listed(&mut self, vms: Vec<provider::Vm>) {
        self.vms = vms.into_iter().map(|vm| (vm.id.clone(), vm)).collect();
        (self.listed_at, self.fault) = (Some(Instant::now()), None);
        self.succeeded("", "list");
        // A call that is long overdue is no longer wanted.
        self.retries.retain(|_, retry| retry.at.elapsed() < Duration::from_mins(10));
    }

    /// The time to the next list: `interval` after the last, or sooner for a call that is to be tried again.
    pub fn until_list(&self, interval: Duration) -> Duration {
        let due = match (self.retries.get(&(String::new(), "list")), self.listed_at) {
            (Some(retry), _) => retry.at,
            (None, Some(last)) => {
                self.retries.values().map(|retry| retry.at).filter(|at| *at > last).fold(last + interval, Instant::min)
            }
            (None, None) => Instant::now(),
        };
        due.saturating_duration_since(Instant::now())
    }

    pub fn may_call(&self, machine: &str, operation: &'static str) -> bool {
        self.retries.get(&(machine.to_owned(), operation)).is_none_or(|retry| retry.at <= Instant::now())
    }

    pub fn succeeded(&mut self, machine: &str, operation: &'static str) {
        self.retries.remove(&(machine.to_owned(), operation));
    }

    pub fn failed(&mut self, machine: &str, operation: &'static str, error: &Error, backoff: Backoff) {
        let now = Instant::now();
        let retry = self.retries.entry((machine.to_owned(), operation)).or_insert(Retry { failures: 0, at: now });
        retry.failures = retry.failures.saturating_add(1);
        retry.at = now + backoff.after(retry.failures).max(error.retry_after.unwrap_or_default().min(backoff.longest));
        // The Secret may have been mended, so it is read again.
        if error.kind == ErrorKind::Auth || operation == "list" {
            self.provider = None;
        }
    }
}
