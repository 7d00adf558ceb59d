//! The contract between an operator and the task that runs it.

use std::sync::Arc;
use std::time::Duration;

use freshet_core::connector::{Lookup, Matches};
use freshet_core::{Batch, Result, Watermark};

use crate::Stateful;

/// A streaming operator, like Flink's `StreamOperator`. Both `OneInputStreamOperator` and
/// `TwoInputStreamOperator` correspond to this trait, since `push` names the input by its port.
///
/// After each call of `push`, `advance`, `end_input`, `tick`, `answer` or `flush`, the task calls [`Self::pull`] until it
/// returns `None`. An operator can therefore produce any amount of output, one batch at a time, as fast as
/// the next operator accepts it.
pub trait Operator: Send {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()>;

    fn pull(&mut self) -> Result<Option<Batch>>;

    /// Reports that the input's watermark has advanced. The watermark is sent downstream after the output
    /// that it causes.
    fn advance(&mut self, _watermark: Watermark) {}

    /// Reports that one of two inputs will deliver no more rows, like Flink's `BoundedMultiInput`. It is reported
    /// again after a restore.
    fn end_input(&mut self, _port: usize) {}

    /// Returns the watermark to send downstream once all available output has been pulled. An operator that
    /// may still emit rows older than its input's watermark must hold it back.
    fn output_watermark(&self, input: Watermark) -> Watermark {
        input
    }

    /// Reports the processing time, in milliseconds since 1970. It is called before any input, and then every
    /// few tens of milliseconds. The time never decreases within an attempt.
    fn tick(&mut self, _now_millis: i64) {}

    /// Returns keys for the task to look up. The task passes the results to [`Self::answer`], in any order.
    fn take_request(&mut self) -> Option<Request> {
        None
    }

    fn answer(&mut self, _request: u64, _matches: Matches) {}

    /// Whether so many requests are pending that the task should slow down its input.
    fn is_saturated(&self) -> bool {
        false
    }

    /// Called when the input pauses and before each barrier. Rows that are buffered only for efficiency must
    /// be emitted now.
    fn flush(&mut self) {}

    /// The number of rows that arrived too late to be included in some or all of their results.
    fn late_rows(&self) -> u64 {
        0
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        None
    }
}

pub struct Request {
    pub id: u64,
    pub table: Arc<dyn Lookup>,
    pub keys: Batch,
    /// Whether the request must be answered before a checkpoint is taken. That is so if its rows are updates:
    /// if they were checkpointed, a restore at another parallelism could replay them after later changes to
    /// the same keys.
    pub holds_barriers: bool,
    /// Set if the keys have missed before. The task waits this long, and then asks by [`Lookup::fetch_again`].
    pub retry_after: Option<Duration>,
}
