//! A tree of operators that hand batches to each other by direct call, down to sinks and outboxes.

use freshet_core::{Batch, Result, Watermark};
use freshet_operators::Operator;
use freshet_proto::internal::Barrier;
use freshet_proto::internal::barrier::Kind;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::uploader::{Part, Snapshot};
use super::{KeyedFiles, Writer};
use crate::exchange::{Marker, Outbox};
use crate::metrics::Meter;

pub struct Chain {
    /// Each stage comes after the one that feeds it.
    pub stages: Vec<Stage>,
    pub outboxes: Vec<Outbox>,
}

/// One node's subtask.
pub struct Stage {
    pub name: String,
    pub label: String,
    pub step: Step,
    pub targets: Vec<Target>,
    pub meter: Meter,
    pub watermark: Watermark,
    /// Those that earlier attempts dropped.
    pub restored_late_rows: u64,
}

pub enum Step {
    /// The task's head does the reading, so the stage only fans out.
    Source,
    Operator(Box<dyn Operator>, Option<KeyedFiles>),
    Sink(Writer),
}

/// A position in the chain's stages or outboxes.
#[derive(Clone, Copy)]
pub enum Target {
    Stage(usize),
    Outbox(usize),
}

impl Chain {
    pub async fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.push_into(0, port, batch).await
    }

    fn push_into(&mut self, index: usize, port: usize, batch: Batch) -> BoxFuture<'_, Result<()>> {
        async move {
            let Stage { step, meter, label, .. } = &mut self.stages[index];
            meter.counts().rows_in += batch.rows() as u64;
            let taken = match step {
                Step::Source => return self.emit(index, batch).await,
                Step::Operator(operator, _) => (meter.work(), operator.push(port, batch)).1,
                Step::Sink(writer) => (meter.work(), writer.write(batch).await).1,
            };
            taken.map_err(|error| error.within(label))?;
            self.drain(index).await
        }
        .boxed()
    }

    /// Passes on all the output that an operator has ready.
    async fn drain(&mut self, index: usize) -> Result<()> {
        while let Some(batch) = self.stages[index].pull()? {
            self.emit(index, batch).await?;
        }
        Ok(())
    }

    async fn emit(&mut self, index: usize, batch: Batch) -> Result<()> {
        self.stages[index].meter.counts().rows_out += batch.rows() as u64;
        for target in 0..self.stages[index].targets.len() {
            match self.stages[index].targets[target] {
                Target::Stage(next) => self.push_into(next, 0, batch.clone()).await?,
                Target::Outbox(outbox) => self.outboxes[outbox].push(batch.clone()).await?,
            }
        }
        Ok(())
    }

    /// Sends on every row that was held back for speed.
    pub async fn flush(&mut self) -> Result<()> {
        for index in 0..self.stages.len() {
            if let Step::Operator(operator, _) = &mut self.stages[index].step {
                operator.flush();
                self.drain(index).await?;
            }
        }
        for outbox in &mut self.outboxes {
            outbox.flush().await?;
        }
        Ok(())
    }

    pub async fn mark(&mut self, marker: Marker) -> Result<()> {
        match marker {
            Marker::Watermark(watermark) => self.advance(watermark).await?,
            Marker::End => {
                self.advance(Watermark::END).await?;
                self.flush().await?;
            }
            Marker::Idle | Marker::Barrier(_) => self.flush().await?,
        }
        for outbox in &mut self.outboxes {
            outbox.mark(marker).await?;
        }
        Ok(())
    }

    /// Stages are in order, so each has had all the output that the watermark causes before it sees it.
    async fn advance(&mut self, watermark: Watermark) -> Result<()> {
        for index in 0..self.stages.len() {
            self.stages[index].advance(watermark);
            self.drain(index).await?;
        }
        Ok(())
    }

    /// Forwards the barrier first, so that the next tasks snapshot while this one does.
    pub async fn checkpoint(&mut self, barrier: Barrier) -> Result<Vec<Snapshot>> {
        self.mark(Marker::Barrier(barrier)).await?;
        let mut snapshots = Vec::new();
        for stage in &mut self.stages {
            let part = stage.snapshot(barrier).await.map_err(|error| error.within(&stage.label))?;
            snapshots.extend(part.map(|part| Snapshot {
                node: stage.name.clone(),
                label: stage.label.clone(),
                part,
            }));
        }
        Ok(snapshots)
    }
}

impl Stage {
    fn pull(&mut self) -> Result<Option<Batch>> {
        let Step::Operator(operator, _) = &mut self.step else { return Ok(None) };
        let batch = (self.meter.work(), operator.pull()).1.map_err(|error| error.within(&self.label))?;
        if batch.is_none()
            && let Some(state_bytes) = operator.state().map(|state| state.memory_bytes())
        {
            let mut counts = self.meter.counts();
            counts.state_bytes = state_bytes as u64;
            counts.late_rows = self.restored_late_rows + operator.late_rows();
        }
        Ok(batch)
    }

    /// Time never goes back, though after a restore the first watermarks may be older than the stored one.
    pub fn advance(&mut self, watermark: Watermark) {
        if watermark > self.watermark {
            self.watermark = watermark;
            self.meter.counts().watermark = watermark;
            if let Step::Operator(operator, _) = &mut self.step {
                operator.advance(watermark);
            }
        }
    }

    async fn snapshot(&mut self, barrier: Barrier) -> Result<Option<Part>> {
        let _working = self.meter.work();
        Ok(match &mut self.step {
            Step::Sink(writer) => Some(Part::Sink(writer.prepare(barrier.into(), self.watermark).await?)),
            Step::Operator(operator, Some(files)) if barrier.kind() != Kind::Last => Some(Part::Keyed {
                deltas: operator.state().map(|state| state.take_deltas()).transpose()?.unwrap_or_default(),
                files: files.clone(),
                watermark: self.watermark,
                late_rows: self.restored_late_rows + operator.late_rows(),
            }),
            _ => None,
        })
    }
}
