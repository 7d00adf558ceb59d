//! The head of a source's task: reads its splits, keeps event time, and puts barriers into the stream.

mod discovery;
mod share;
mod splits;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use freshet_core::connector::{Source, Split};
use freshet_core::{Batch, CheckpointId, Result, Subtask, Watermark};
use freshet_functions::Expr;
use freshet_proto::internal::barrier::Kind;
use freshet_proto::internal::{Barrier, SourceState};
use freshet_sql::{Node, SourceNode};
use tokio::sync::mpsc;

use self::discovery::Discovery;
use self::splits::Splits;
use super::uploader::{Part, Snapshot};
use super::{Input, Pending, Uncommitted};
use crate::exchange::Marker;
use crate::metrics::Meter;

pub struct SourceReader {
    name: String,
    label: String,
    splits: Splits,
    discovery: Option<Discovery>,
    source: Arc<dyn Source>,
    barriers: mpsc::UnboundedReceiver<Barrier>,
    meter: Meter,
    uncommitted: Uncommitted,
    /// The last watermark given.
    watermark: Watermark,
    status: Status,
    /// The attempt is about to stop at the last barrier, so rows after it would only be written twice.
    is_suspended: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Reading,
    Idle,
    Ended,
}

impl SourceReader {
    /// Takes this subtask's share of what all subtasks had stored.
    pub async fn open(
        (node, source): (&Node, &SourceNode),
        stored: Vec<SourceState>,
        subtask: Subtask,
        (barriers, meter, uncommitted): (mpsc::UnboundedReceiver<Barrier>, Meter, Uncommitted),
    ) -> Result<Self> {
        let discovery = Discovery::new(source, &stored, subtask);
        let (unfinished, finished): (Vec<_>, Vec<_>) =
            stored.into_iter().map(|state| (state.splits, state.finished)).unzip();
        let own = share::take(unfinished.concat(), source, subtask);
        let mut splits = Splits::new(source, share::take(finished.concat(), source, subtask));
        splits.add(splits::peek_all(source.clone(), own).await?);
        Ok(Self {
            name: node.name.clone(),
            label: node.label.clone(),
            splits,
            discovery,
            source: source.source.clone(),
            barriers,
            meter,
            uncommitted,
            watermark: Watermark::START,
            status: Status::Reading,
            is_suspended: false,
        })
    }

    pub async fn next(&mut self) -> Result<Input> {
        let next = poll_fn(|context| self.poll_next(context)).await;
        next.map_err(|error| error.within(&self.label))
    }

    fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Input>> {
        let mark = |marker| Poll::Ready(Ok(Input::Marker(marker)));
        if let Poll::Ready(Some(barrier)) = self.barriers.poll_recv(context) {
            self.is_suspended = barrier.kind() == Kind::Suspend;
            return mark(Marker::Barrier(barrier));
        }
        if self.is_suspended || self.status == Status::Ended {
            return Poll::Pending;
        }
        while let Some(Poll::Ready(found)) = self.discovery.as_mut().map(|discovery| discovery.poll(context))
        {
            self.splits.add(found?);
        }
        if let Some(watermark) = self.later_watermark() {
            return mark(Marker::Watermark(watermark));
        }
        match (self.meter.work(), self.splits.poll_next(context)).1? {
            Poll::Ready(Some(batch)) => {
                self.status = Status::Reading;
                return Poll::Ready(Ok(Input::Rows { port: 0, batch, credit: None }));
            }
            Poll::Ready(None) if self.source.is_bounded() => {
                self.status = Status::Ended;
                return mark(Marker::End);
            }
            _ => {}
        }
        // A split that has just ended may have been holding time back.
        if let Some(watermark) = self.later_watermark() {
            return mark(Marker::Watermark(watermark));
        }
        if self.splits.is_empty() && self.status == Status::Reading {
            self.status = Status::Idle;
            return mark(Marker::Idle);
        }
        Poll::Pending
    }

    fn later_watermark(&mut self) -> Option<Watermark> {
        let watermark = self.splits.watermark();
        (watermark > self.watermark).then(|| {
            (self.watermark, self.status) = (watermark, Status::Reading);
            watermark
        })
    }

    pub fn snapshot(&mut self, barrier: Barrier) -> Snapshot {
        let (splits, finished) = self.splits.snapshot();
        let mut state = SourceState { splits, ..SourceState::default() };
        let [reading, finished] =
            [&state.splits, &finished].map(|splits| splits.iter().map(Split::from).collect());
        let positions = Pending::Positions { source: self.source.clone(), reading, finished };
        for pending in self.uncommitted.add(CheckpointId(barrier.checkpoint), positions) {
            if let Pending::Positions { finished, .. } = pending {
                state.finished.extend(finished.into_iter().map(Into::into));
            }
        }
        state.seen = self.discovery.as_ref().map(Discovery::seen).unwrap_or_default();
        Snapshot { node: self.name.clone(), label: self.label.clone(), part: Part::Source(state) }
    }
}

/// Each row's watermark, in milliseconds.
fn watermarks(expression: &Expr, batch: &Batch) -> Result<Int64Array> {
    Ok(expression.evaluate(batch)?.as_primitive::<Int64Type>().clone())
}
