//! What travels on a channel.

use freshet_core::{Batch, Watermark};
use freshet_proto::internal::Barrier;

use super::credit::Credit;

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
