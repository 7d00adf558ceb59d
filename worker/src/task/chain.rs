//! An operator chain, like Flink's `OperatorChain`: a tree of stages in one task that pass batches to each other
//! by direct call, down to sinks and outboxes.

use freshet_core::connector::Matches;
use freshet_core::{Batch, Result, Watermark};
use freshet_operators::Operator;
use freshet_proto::internal::Barrier;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::JoinSet;

use super::prefix::{Outputs, PrecheckScope};
use super::uploader::Snapshot;
use super::{Prefix, Stage, Target};
use crate::exchange::{Marker, Outbox};

pub struct Chain {
    /// Each comes after the one that feeds it, so one pass in order takes anything all the way down.
    stages: Vec<Stage>,
    prefix: Prefix,
    outboxes: Vec<Outbox>,
    now_millis: i64,
    /// Some lookup's requests must be answered before a checkpoint.
    pub holds_barriers: bool,
}

/// What a table has said to a stage's request.
pub struct Answer {
    stage: usize,
    request: u64,
    matches: Matches,
}

impl Chain {
    pub fn new(stages: Vec<Stage>, prefix: Prefix, outboxes: Vec<Outbox>) -> Self {
        Self { stages, prefix, outboxes, now_millis: i64::MIN, holds_barriers: false }
    }

    /// Gives each stage its restored watermark. The first [`Self::tick`] passes on any output that this causes.
    pub fn start(&mut self) {
        self.stages.iter_mut().for_each(|stage| _ = stage.advance());
    }

    /// Takes a batch of the task's source through the [`Prefix`], and no further.
    pub fn compute_prefix(&mut self, batch: &Batch, scope: PrecheckScope) -> Result<Outputs> {
        self.prefix.compute(&mut self.stages, batch, scope)
    }

    /// Passes on what [`Self::compute_prefix`] gave.
    pub async fn emit_prefix(&mut self, outputs: Outputs) -> Result<()> {
        for (index, output) in outputs.into_iter().enumerate() {
            if let Some(batch) = output {
                self.emit(index, batch).await?;
            }
        }
        Ok(())
    }

    /// Takes a batch of the task's inbox.
    pub async fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.push_into(0, port, batch).await
    }

    pub async fn end_input(&mut self, port: usize) -> Result<()> {
        self.prompt(0, |operator| operator.end_input(port)).await
    }

    fn push_into(&mut self, index: usize, port: usize, batch: Batch) -> BoxFuture<'_, Result<()>> {
        async move {
            self.stages[index].push(port, batch).await?;
            self.drain(index).await
        }
        .boxed()
    }

    /// Passes on all the output that a stage has ready.
    async fn drain(&mut self, index: usize) -> Result<()> {
        while let Some(batch) = self.stages[index].pull().await? {
            self.emit(index, batch).await?;
            // One batch may give any number, and they must not keep the thread from other tasks or from a stop.
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    async fn emit(&mut self, index: usize, batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        self.stages[index].meter.counts().rows_out += batch.rows() as u64;
        for target in 0..self.stages[index].targets.len() {
            match self.stages[index].targets[target] {
                // It has computed these rows already.
                Target::Stage(next) if self.prefix.contains(next) => {
                    self.stages[next].meter.counts().rows_in += batch.rows() as u64
                }
                Target::Stage(next) => self.push_into(next, 0, batch.clone()).await?,
                Target::Outbox(outbox) => {
                    self.stages[index].meter.send(self.outboxes[outbox].push(batch.clone())).await?
                }
            }
        }
        Ok(())
    }

    async fn prompt(&mut self, index: usize, prompt: impl FnOnce(&mut dyn Operator)) -> Result<()> {
        self.stages[index].operator().map(prompt);
        self.drain(index).await
    }

    /// Sends on every row that was held back for speed.
    pub async fn flush(&mut self) -> Result<()> {
        for index in 0..self.stages.len() {
            self.prompt(index, |operator| operator.flush()).await?;
        }
        for index in 0..self.stages.len() {
            let Stage { targets, meter, .. } = &self.stages[index];
            for &target in targets {
                if let Target::Outbox(outbox) = target {
                    meter.send(self.outboxes[outbox].flush()).await?;
                }
            }
        }
        Ok(())
    }

    /// Tells the operators the time, and flushes.
    pub async fn tick(&mut self) -> Result<()> {
        self.now_millis = self.now_millis.max(jiff::Timestamp::now().as_millisecond());
        let now_millis = self.now_millis;
        // Last stage first, so that none is given rows before it has been told the time.
        for index in (0..self.stages.len()).rev() {
            self.prompt(index, |operator| operator.tick(now_millis)).await?;
        }
        self.flush().await
    }

    /// Takes the input's watermark, for [`Self::advance`] to carry down.
    pub fn offer(&mut self, watermark: Watermark) {
        self.stages[0].offered = watermark;
    }

    /// Moves each stage's time as far as the one before allows, and after all the output that that one's caused.
    pub async fn advance(&mut self) -> Result<()> {
        for index in 0..self.stages.len() {
            if self.stages[index].advance() {
                self.drain(index).await?;
            }
            let watermark = self.stages[index].output_watermark();
            for target in 0..self.stages[index].targets.len() {
                match self.stages[index].targets[target] {
                    Target::Stage(next) => self.stages[next].offered = watermark,
                    Target::Outbox(outbox) => self.outboxes[outbox].advance(watermark),
                }
            }
        }
        Ok(())
    }

    /// Sends a marker to every next task, behind all rows.
    pub async fn broadcast(&mut self, marker: Marker) -> Result<()> {
        self.flush().await?;
        self.outboxes.iter().for_each(|outbox| outbox.broadcast(marker));
        Ok(())
    }

    /// Tells every next task that this one is no longer idle, ahead of any rows.
    pub fn mark_active(&self) {
        self.outboxes.iter().for_each(Outbox::mark_active);
    }

    /// Forwards the barrier first, so that the next tasks snapshot while this one does.
    pub async fn checkpoint(&mut self, barrier: Barrier) -> Result<Vec<Snapshot>> {
        self.broadcast(Marker::Barrier(barrier)).await?;
        let mut snapshots = Vec::new();
        for stage in &mut self.stages {
            snapshots.extend(stage.snapshot(barrier).await?);
        }
        Ok(snapshots)
    }

    pub fn start_lookups(&mut self, lookups: &mut JoinSet<Result<Answer>>) {
        for (index, stage) in self.stages.iter_mut().enumerate() {
            while let Some(request) = stage.operator().and_then(|operator| operator.take_request()) {
                let label = stage.label.clone();
                self.holds_barriers |= request.holds_barriers;
                lookups.spawn(async move {
                    let fetched = match request.retry_after {
                        None => request.table.fetch(request.keys).await,
                        Some(delay) => {
                            tokio::time::sleep(delay).await;
                            request.table.fetch_again(request.keys).await
                        }
                    };
                    let matches = fetched.map_err(|error| error.within(label))?;
                    Ok(Answer { stage: index, request: request.id, matches })
                });
            }
        }
    }

    pub async fn answer(&mut self, Answer { stage, request, matches }: Answer) -> Result<()> {
        self.prompt(stage, |operator| operator.answer(request, matches)).await
    }

    pub fn is_saturated(&mut self) -> bool {
        self.saturated_stage().is_some()
    }

    fn saturated_stage(&mut self) -> Option<usize> {
        self.stages
            .iter_mut()
            .position(|stage| stage.operator().is_some_and(|operator| operator.is_saturated()))
    }

    /// Waits for the task's next event. That is idleness, unless a lookup's table is what keeps rows out.
    pub async fn wait<T>(&mut self, event: impl Future<Output = T>) -> T {
        let _waiting = match self.saturated_stage() {
            Some(stage) => self.stages[stage].meter.work(),
            None => self.stages[0].meter.idle(),
        };
        event.await
    }
}
