//! The sending end of a channel, and what travels on it.

use std::sync::Arc;

use freshet_core::{Batch, Result, Watermark};
use freshet_proto::internal::frame::Frame;
use freshet_proto::internal::{Barrier, Rows};
use tokio::sync::{Semaphore, mpsc};

use super::{InboxSender, ipc};

/// What one subtask may have waiting for it, over all its channels. It is small, so that a barrier crosses a
/// backpressured job quickly.
const CREDIT_PER_SUBTASK: usize = 8 << 20;

pub enum Message {
    Rows(Batch, Credit),
    Marker(Marker),
}

/// A message that keeps its place among the rows, and needs no credit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    Watermark(Watermark),
    /// The sender has nothing to read, and holds no time back until its next rows or watermark.
    Idle,
    Barrier(Barrier),
    /// No more rows will come. Barriers still do.
    End,
}

/// Goes back to the sender when it is dropped.
pub type Credit = Box<dyn Send + Sync>;

pub struct Channel {
    credit: Arc<Semaphore>,
    capacity: usize,
    line: Line,
}

enum Line {
    Local { inbox: InboxSender, channel: usize },
    Remote(mpsc::UnboundedSender<Frame>),
}

impl Channel {
    /// `channel` is the position among the `channels` that the receiver has.
    pub fn local(inbox: InboxSender, channel: usize, channels: usize) -> Self {
        Self::new(Line::Local { inbox, channel }, channels)
    }

    /// Also gives the credit, for the connection to refill.
    pub(super) fn remote(frames: mpsc::UnboundedSender<Frame>, channels: usize) -> (Self, Arc<Semaphore>) {
        let channel = Self::new(Line::Remote(frames), channels);
        let credit = channel.credit.clone();
        (channel, credit)
    }

    fn new(line: Line, channels: usize) -> Self {
        let capacity = (CREDIT_PER_SUBTASK / channels).max(1);
        Self { credit: Arc::new(Semaphore::new(capacity)), capacity, line }
    }

    /// Waits for credit. A batch larger than all of it travels alone.
    ///
    /// A receiver that is gone is no error here: whatever took it away is reported where it happened.
    pub async fn send(&self, batch: Batch) -> Result<()> {
        let take_credit = async |bytes: usize| {
            let permit = self.credit.clone().acquire_many_owned(bytes.min(self.capacity) as u32).await;
            permit.expect("credit is never closed")
        };
        match &self.line {
            Line::Local { inbox, channel } => {
                let credit = take_credit(batch.memory_bytes()).await;
                _ = inbox.send((*channel, Message::Rows(batch, Box::new(credit))));
            }
            Line::Remote(frames) => {
                let arrow = ipc::encode(batch)?;
                let credit = take_credit(arrow.len()).await;
                _ = frames.send(Frame::Rows(Rows { arrow, credit: credit.num_permits() as u32 }));
                credit.forget();
            }
        }
        Ok(())
    }

    pub fn mark(&self, marker: Marker) {
        match &self.line {
            Line::Local { inbox, channel } => _ = inbox.send((*channel, Message::Marker(marker))),
            Line::Remote(frames) => {
                _ = frames.send(match marker {
                    Marker::Watermark(watermark) => Frame::Watermark(watermark.0),
                    Marker::Idle => Frame::Idle(true),
                    Marker::Barrier(barrier) => Frame::Barrier(barrier),
                    Marker::End => Frame::End(true),
                });
            }
        }
    }
}
