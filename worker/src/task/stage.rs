//! One node's subtask, with all that is the same round every operator: figures, time and snapshots.

use std::sync::Arc;

use freshet_core::{Batch, Result, Watermark};
use freshet_operators::Operator;
use freshet_operators::tiered::{MemoryBudget, TieredOperator, Usage};
use freshet_proto::internal::Barrier;
use freshet_proto::internal::barrier::Kind;

use super::uploader::{Part, Snapshot};
use super::{KeyedStateFiles, Writer};
use crate::budget::Claim;
use crate::disk::AttemptDisk;
use crate::metrics::Meter;

pub struct Stage {
    pub name: String,
    pub label: String,
    pub kind: StageKind,
    pub targets: Vec<Target>,
    pub meter: Meter,
    /// The latest watermark of its input, and the one that it has acted on.
    pub offered: Watermark,
    pub watermark: Watermark,
    /// Whether the node's other subtasks take their watermarks from the same inputs.
    pub shares_inputs: bool,
    /// Those that earlier attempts dropped.
    pub restored_late_rows: u64,
}

pub enum StageKind {
    /// The task's head does the reading, so the stage only fans out.
    Source,
    Stateless(Box<dyn Operator>),
    Keyed {
        operator: Box<TieredOperator>,
        files: KeyedStateFiles,
        disk: Arc<AttemptDisk>,
    },
    Sink(Box<Writer>),
}

/// A position in the chain's stages or outboxes.
#[derive(Clone, Copy)]
pub enum Target {
    Stage(usize),
    Outbox(usize),
}

/// Passes what an operator holds on to the worker's budget and to the stage's figures.
pub struct StageBudget {
    pub claim: Arc<Claim>,
    pub meter: Meter,
}

impl MemoryBudget for StageBudget {
    fn limit_bytes(&self) -> usize {
        self.claim.limit_bytes()
    }

    fn operators(&self) -> usize {
        self.claim.operators()
    }

    fn report(&self, usage: Usage) -> bool {
        self.meter.counts().state = usage;
        self.claim.set_or_spill(usage)
    }
}

impl StageKind {
    fn operator(&mut self) -> Option<&mut dyn Operator> {
        match self {
            Self::Stateless(operator) => Some(&mut **operator),
            Self::Keyed { operator, .. } => Some(&mut **operator),
            Self::Source | Self::Sink(_) => None,
        }
    }
}

impl Stage {
    pub fn operator(&mut self) -> Option<&mut dyn Operator> {
        self.kind.operator()
    }

    pub async fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.meter.counts().rows_in += batch.rows() as u64;
        let _working = self.meter.work();
        let taken = match &mut self.kind {
            StageKind::Sink(writer) => writer.write(batch).await,
            other => other.operator().map_or(Ok(()), |operator| operator.push(port, batch)),
        };
        taken.map_err(|error| error.within(&self.label))
    }

    /// What a filter or projection makes of a batch. Its rows are not counted, since it may be only a trial.
    pub fn compute(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let Some(operator) = self.kind.operator() else { return Ok(None) };
        let _working = self.meter.work();
        operator.push(0, batch).and_then(|()| operator.pull()).map_err(|error| error.within(&self.label))
    }

    pub async fn pull(&mut self) -> Result<Option<Batch>> {
        let _permit =
            if let StageKind::Keyed { disk, .. } = &self.kind { disk.permit_to_wait().await } else { None };
        let Some(operator) = self.kind.operator() else { return Ok(None) };
        let batch = (self.meter.work(), operator.pull()).1.map_err(|error| error.within(&self.label))?;
        if let (None, StageKind::Keyed { operator, .. }) = (&batch, &self.kind) {
            self.meter.counts().late_rows = self.restored_late_rows + operator.late_rows();
        }
        Ok(batch)
    }

    /// Acts on the watermark offered, and says whether time moved. It never goes back, though after a restore the
    /// first watermarks may be older than the stored one.
    pub fn advance(&mut self) -> bool {
        let watermark = self.offered;
        if watermark <= self.watermark {
            return false;
        }
        self.watermark = watermark;
        self.meter.counts().watermark = watermark;
        self.operator().into_iter().for_each(|operator| operator.advance(watermark));
        true
    }

    pub fn output_watermark(&self) -> Watermark {
        match &self.kind {
            StageKind::Stateless(operator) => operator.output_watermark(self.watermark),
            StageKind::Keyed { operator, .. } => operator.output_watermark(self.watermark),
            StageKind::Source | StageKind::Sink(_) => self.watermark,
        }
    }

    pub async fn snapshot(&mut self, barrier: Barrier) -> Result<Option<Snapshot>> {
        let _working = self.meter.work();
        let part = match &mut self.kind {
            StageKind::Sink(writer) => writer.prepare(barrier.into(), self.watermark).await.map(Part::Sink),
            StageKind::Keyed { operator, files, .. } if barrier.kind() != Kind::Last => {
                let late_rows = self.restored_late_rows + operator.late_rows();
                // A task that has not started yet has not acted on its restored watermark.
                let (files, watermark) = (files.clone(), self.watermark.max(self.offered));
                operator.snapshot().map(|state| Part::Keyed {
                    state,
                    files,
                    watermark,
                    shares_inputs: self.shares_inputs,
                    late_rows,
                })
            }
            _ => return Ok(None),
        };
        let part = part.map_err(|error| error.within(&self.label))?;
        Ok(Some(Snapshot { node: self.name.clone(), label: self.label.clone(), part }))
    }
}
