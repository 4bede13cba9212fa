//! Tracks the open connections of one listener, and chooses which to close when a limit is reached.
//!
//! A new connection is always accepted. Otherwise a client that holds connections open could lock out the kubelet and
//! the API server.

use super::Limits;
use crate::lock;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The server waits for the client to read the last reply, or to send the next headers.
    Idle,
    /// The server waits for the rest of a body.
    Receiving,
    /// A handler has the whole request.
    Answering,
}

pub(super) struct Connections {
    limits: Limits,
    table: Arc<Mutex<Table>>,
}

/// One connection's place in the table, which is freed when this is dropped.
pub(super) struct Connection {
    pub limits: Limits,
    table: Arc<Mutex<Table>>,
    id: u64,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    entries: BTreeMap<u64, Entry>,
}

struct Entry {
    phase: Phase,
    since: Instant,
    /// The bytes received so far for the current request.
    body_bytes: usize,
    /// Dropping this closes the connection.
    _open: oneshot::Sender<Infallible>,
}

impl Connections {
    pub fn new(limits: Limits) -> Self {
        Self { limits, table: Arc::default() }
    }

    /// Adds a connection, closing another if necessary. The receiver resolves when the new one must close.
    pub fn admit(&self) -> (Arc<Connection>, oneshot::Receiver<Infallible>) {
        let mut table = lock(&self.table);
        if table.entries.len() >= self.limits.connections {
            table.close_oldest(|entry| entry.phase != Phase::Answering).or_else(|| table.close_oldest(|_| true));
        }
        table.last_id += 1;
        let (id, (open, evicted)) = (table.last_id, oneshot::channel());
        table.entries.insert(id, Entry { phase: Phase::Idle, since: Instant::now(), body_bytes: 0, _open: open });
        (Arc::new(Connection { limits: self.limits, table: self.table.clone(), id }), evicted)
    }
}

impl Connection {
    pub fn enter(&self, phase: Phase) {
        if let Some(entry) = lock(&self.table).entries.get_mut(&self.id) {
            (entry.phase, entry.since) = (phase, Instant::now());
            if phase == Phase::Idle {
                entry.body_bytes = 0;
            }
        }
    }

    /// Counts more bytes of a body until its request is answered. It fails if this connection was closed to make room.
    pub fn reserve(&self, bytes: usize) -> io::Result<()> {
        let mut table = lock(&self.table);
        table.entries.entry(self.id).and_modify(|entry| entry.body_bytes += bytes);
        while table.entries.values().map(|entry| entry.body_bytes).sum::<usize>() > self.limits.total_body_bytes
            && table.close_oldest(|entry| entry.phase == Phase::Receiving && entry.body_bytes > 0).is_some()
        {}
        if table.entries.contains_key(&self.id) { Ok(()) } else { Err(io::ErrorKind::ConnectionAborted.into()) }
    }

    /// Resolves once the connection has been idle for longer than it may.
    pub async fn idled_out(&self) {
        loop {
            let now = Instant::now();
            let idle_since =
                lock(&self.table).entries.get(&self.id).filter(|it| it.phase == Phase::Idle).map(|it| it.since);
            let deadline = idle_since.unwrap_or(now) + self.limits.idle_time;
            if deadline <= now {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        lock(&self.table).entries.remove(&self.id);
    }
}

impl Table {
    /// Of the connections that `may_close`, closes the one that has been in its phase longest.
    fn close_oldest(&mut self, may_close: impl Fn(&Entry) -> bool) -> Option<()> {
        let (&id, _) =
            self.entries.iter().filter(|(_, entry)| may_close(entry)).min_by_key(|(_, entry)| entry.since)?;
        self.entries.remove(&id).map(drop)
    }
}
