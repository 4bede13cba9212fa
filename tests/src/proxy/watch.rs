//! A watch that passes through the proxy, and can be held up or ended.

use std::{io, sync::Arc};

use axum::body::Body;
use futures::stream;
use tokio::sync::watch;

use super::{Call, Reply};

/// What the proxy does with a watch's events.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Passing,
    /// They wait, so that the watcher's cache falls behind.
    Stalled,
    /// The connection breaks.
    Dropped,
    /// The watch ends with a 410, so that the watcher has to list again.
    Expired,
}

#[derive(Clone)]
pub struct Watch {
    pub call: Arc<Call>,
    flow: watch::Sender<Flow>,
}

impl Watch {
    /// Does nothing to a watch that has ended.
    pub fn set(&self, flow: Flow) {
        self.flow.send(flow).ok();
    }

    pub(super) fn is_open(&self) -> bool {
        !self.flow.is_closed()
    }

    pub(super) fn relay(call: Call, server: reqwest::Response) -> (Self, Body) {
        let (sender, flow) = watch::channel(Flow::Passing);
        let events =
            stream::unfold(Some(Relay { server, flow, unsent: Vec::new() }), async |relay| relay?.next().await);
        (Self { call: call.into(), flow: sender }, Body::from_stream(events))
    }
}

struct Relay {
    server: reqwest::Response,
    flow: watch::Receiver<Flow>,
    /// The beginning of an event. Only whole ones go out, so that a 410 can follow at any time.
    unsent: Vec<u8>,
}

impl Relay {
    /// The next bytes, and the relay if more may follow.
    async fn next(mut self) -> Option<(io::Result<Vec<u8>>, Option<Self>)> {
        loop {
            let flow = *self.flow.borrow_and_update();
            match flow {
                Flow::Dropped => return Some((Err(io::ErrorKind::ConnectionReset.into()), None)),
                Flow::Expired => {
                    let event = format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", Reply::error(410).body);
                    return Some((Ok(event.into()), None));
                }
                Flow::Passing | Flow::Stalled => {}
            }
            tokio::select! {
                biased;
                changed = self.flow.changed() => changed.ok()?,
                chunk = self.server.chunk(), if flow == Flow::Passing => {
                    match chunk {
                        Ok(chunk) => self.unsent.extend(chunk?),
                        Err(error) => return Some((Err(io::Error::other(error)), None)),
                    }
                    if let Some(end) = self.unsent.iter().rposition(|byte| *byte == b'\n') {
                        return Some((Ok(self.unsent.drain(..=end).collect()), Some(self)));
                    }
                }
            }
        }
    }
}
