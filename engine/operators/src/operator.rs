//! The contract between an operator and the actor that runs it.

use freshet_core::{Batch, Result, Watermark};
use freshet_state::Delta;

/// After each call of `push`, `advance` or `flush`, the actor calls [`Self::pull`] until it gives `None`. So an
/// operator can make any amount of output, a batch at a time, at the pace that the next one sets.
pub trait Operator: Send {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()>;

    fn pull(&mut self) -> Result<Option<Batch>>;

    /// Event time has moved on. The watermark goes downstream after the output that it causes.
    fn advance(&mut self, _watermark: Watermark) {}

    /// Input has paused or a barrier is next, so rows held back only for speed must go.
    fn flush(&mut self) {}

    /// The rows dropped for coming after their window had closed.
    fn late_rows(&self) -> u64 {
        0
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        None
    }
}

/// Keyed state, in tables that are named by what they mean.
pub trait Stateful: Send {
    /// For each table, what changed since the last call.
    fn take_deltas(&mut self) -> Result<Vec<(String, Vec<Delta>)>>;

    /// Applies a stored delta. Those of one table come in the order in which they were taken.
    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()>;

    /// Rebuilds whatever is derived from the tables, once all are restored.
    fn finish_restore(&mut self) -> Result<()>;

    fn memory_bytes(&self) -> usize;
}
