//! Counts a request's body against the listener's limits as it arrives.

use super::connections::{Connection, Phase};
use axum::BoxError;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// Buffers a body, and yields it in one piece once it is complete or too large. Each chunk from hyper keeps a read
/// buffer alive, so passing the chunks on could use far more memory than was counted.
pub(super) struct Metered {
    /// `None` once it has ended.
    incoming: Option<Incoming>,
    gathered: Vec<u8>,
    connection: Arc<Connection>,
}

impl Metered {
    pub fn new(incoming: Incoming, connection: Arc<Connection>) -> Self {
        connection.enter(if incoming.is_end_stream() { Phase::Answering } else { Phase::Receiving });
        Self { incoming: Some(incoming), gathered: Vec::new(), connection }
    }
}

impl Body for Metered {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { incoming, gathered, connection } = self.get_mut();
        while let Some(body) = incoming.as_mut().filter(|_| gathered.len() <= connection.limits.body_bytes) {
            if let Some(frame) = ready!(Pin::new(body).poll_frame(cx)) {
                let data = frame?.into_data().unwrap_or_default();
                connection.reserve(data.len())?;
                gathered.extend_from_slice(&data);
            } else {
                *incoming = None;
                connection.enter(Phase::Answering);
            }
        }
        Poll::Ready((!gathered.is_empty()).then(|| Ok(Frame::data(std::mem::take(gathered).into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.gathered.len() as u64)
            + self.incoming.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}
