//! The head of a source's task: reads its splits, keeps event time, and puts barriers into the stream.

mod discovery;
mod pace;
mod share;
mod skew;
mod splits;
mod throttle;

use std::future::poll_fn;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::task::{Context, Poll};

use freshet_core::connector::{Source, Split};
use freshet_core::{Batch, CheckpointId, Result, Subtask, Watermark};
use freshet_proto::internal::barrier::Kind;
use freshet_proto::internal::{Barrier, SourceState};
use freshet_sql::{Node, SourceNode};
pub use pace::{Pace, PaceGroup};
use tokio::sync::mpsc;

use self::discovery::Discovery;
use self::splits::Splits;
use self::throttle::Throttle;
use super::uploader::{Part, Snapshot};
use super::{Pending, Uncommitted};
use crate::exchange::{Input, Marker};
use crate::metrics::Meter;

pub struct SourceReader {
    name: String,
    label: String,
    source: Arc<dyn Source>,
    ties: Ties,
    splits: Splits,
    throttle: Option<Throttle>,
    /// The most rows that its task will take at once.
    pub intake_rows: usize,
    discovery: Option<Discovery>,
    /// The last watermark given.
    watermark: Watermark,
    status: Status,
    /// The attempt is about to stop at the last barrier, so rows after it would only be written twice.
    is_suspended: bool,
}

/// What joins a reader to the rest of its deployment.
pub struct Ties {
    pub barriers: mpsc::UnboundedReceiver<Barrier>,
    /// Absent if the source has no event time.
    pub pace: Option<Pace>,
    /// For all its subtasks together.
    pub rows_per_second: Option<NonZeroUsize>,
    pub meter: Meter,
    pub uncommitted: Uncommitted,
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
        node: &Node,
        source: &SourceNode,
        stored: Vec<SourceState>,
        subtask: Subtask,
        ties: Ties,
    ) -> Result<Self> {
        let discovery = Discovery::new(source, &stored, subtask);
        let (unfinished, finished): (Vec<_>, Vec<_>) =
            stored.into_iter().map(|state| (state.splits, state.finished)).unzip();
        let mut splits = Splits::new(
            source,
            share::take(finished.concat(), source, subtask),
            ties.rows_per_second.is_some(),
        );
        splits
            .add(splits::peek_all(source.clone(), share::take(unfinished.concat(), source, subtask)).await?);
        Ok(Self {
            name: node.name.clone(),
            label: node.label.clone(),
            source: source.source.clone(),
            throttle: ties
                .rows_per_second
                .map(|rate| Throttle::new(rate.get() as f64 / subtask.count as f64)),
            intake_rows: usize::MAX,
            ties,
            splits,
            discovery,
            watermark: Watermark::START,
            status: Status::Reading,
            is_suspended: false,
        })
    }

    /// Barriers come whether or not rows are wanted. Idleness is a matter of time, so it is noticed only because the
    /// task asks again at each tick.
    pub async fn next(&mut self, wants_rows: bool) -> Result<Input> {
        let next = poll_fn(|context| self.poll_next(wants_rows, context)).await;
        next.map_err(|error| error.within(&self.label))
    }

    fn poll_next(&mut self, wants_rows: bool, context: &mut Context) -> Poll<Result<Input>> {
        if let Poll::Ready(Some(barrier)) = self.ties.barriers.poll_recv(context) {
            self.is_suspended = barrier.kind() == Kind::Suspend;
            return Poll::Ready(Ok(Input::Marker(Marker::Barrier(barrier))));
        }
        if !wants_rows || self.is_suspended || self.status == Status::Ended {
            return Poll::Pending;
        }
        while let Some(Poll::Ready(found)) = self.discovery.as_mut().map(|discovery| discovery.poll(context))
        {
            self.splits.add(found?);
        }
        let mut marker = self.later_watermark();
        if marker.is_none() {
            if let Some(batch) = self.read(context)? {
                return Poll::Ready(Ok(Input::Rows { port: 0, batch, credit: None }));
            }
            // A split that has just ended may have been holding time back.
            marker = self.later_watermark().or_else(|| self.come_to_rest());
        }
        marker.map_or(Poll::Pending, |marker| Poll::Ready(Ok(Input::Marker(marker))))
    }

    fn read(&mut self, context: &mut Context) -> Result<Option<Batch>> {
        let allowance = self.throttle.as_mut().map_or(usize::MAX, |throttle| throttle.allowance(context));
        if allowance == 0 || self.ties.pace.as_mut().is_some_and(|pace| pace.must_pause(context.waker())) {
            return Ok(None);
        }
        let batch =
            (self.ties.meter.work(), self.splits.poll_rows(allowance.min(self.intake_rows), context)).1?;
        self.ties.meter.note_progress(self.splits.progress());
        if let Some(pace) = &mut self.ties.pace {
            match &batch {
                Some(batch) => pace.moved(self.splits.watermark(), batch.rows()),
                None => pace.starved(),
            }
            self.ties.meter.note_slowest(self.splits.slowest_id());
        }
        if let Some(batch) = &batch {
            self.throttle.iter_mut().for_each(|throttle| throttle.spend(batch.rows()));
            self.status = Status::Reading;
        }
        Ok(batch)
    }

    fn later_watermark(&mut self) -> Option<Marker> {
        let watermark = self.splits.watermark();
        (watermark > self.watermark).then(|| {
            (self.watermark, self.status) = (watermark, Status::Reading);
            Marker::Watermark(watermark)
        })
    }

    fn come_to_rest(&mut self) -> Option<Marker> {
        let (status, marker) = match self.status {
            _ if self.splits.is_empty() && self.source.is_bounded() => (Status::Ended, Marker::End),
            Status::Reading if self.splits.is_idle() => (Status::Idle, Marker::Idle),
            _ => return None,
        };
        self.status = status;
        self.ties.pace.iter_mut().for_each(|pace| pace.moved(Watermark::END, 0));
        Some(marker)
    }

    pub fn is_handing_over(&self) -> bool {
        self.splits.is_handing_over()
    }

    pub fn snapshot(&mut self, barrier: Barrier) -> Snapshot {
        let (splits, finished) = self.splits.snapshot();
        let seen = self.discovery.as_ref().map(Discovery::seen).unwrap_or_default();
        let mut state = SourceState { splits, seen, finished: Vec::new() };
        let [reading, finished] =
            [&state.splits, &finished].map(|splits| splits.iter().map(Split::from).collect());
        let positions = Pending::Positions { source: self.source.clone(), reading, finished };
        for pending in self.ties.uncommitted.add(CheckpointId(barrier.checkpoint), positions) {
            if let Pending::Positions { finished, .. } = pending {
                state.finished.extend(finished.into_iter().map(Into::into));
            }
        }
        Snapshot { node: self.name.clone(), label: self.label.clone(), part: Part::Source(state) }
    }
}
