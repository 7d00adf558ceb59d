//! An `OVER` window whose input arrives in the window's order.

use arrow_array::ArrayRef;
use freshet_core::{BATCH_ROWS, Batch, Result, Watermark};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, Keys, Scope, Timers};

use super::frames::Frames;
use super::lag_lead::{Lead, OffsetQueue};
use super::partitioned_batch::PartitionedBatch;
use super::rank_counters::RankCounters;
use super::{OverCall, OverOrder, OverSpec};
use crate::layout::{Holds, StoredTable};
use crate::rank::{Output, times};
use crate::stateful::VisitTimer;
use crate::{Operator, Stateful};

const PARTITIONS: &str = "partitions";

/// Peers, which are rows that tie in the window's order, must arrive in the same batch.
pub struct OverAggregate {
    spec: OverSpec,
    keys: Keys,
    index: KeyIndex,
    /// Present if any call is a ranking function.
    counts: Option<RankCounters>,
    frames: Option<Frames>,
    lags: Vec<OffsetQueue>,
    /// A row gets all its other results first, and then passes through each of these in turn.
    leads: Vec<Lead>,
    /// For each output column, its position in a row that has passed the last of `leads`.
    layout: Vec<usize>,
    spent_frames: Timers,
    /// The partitions to close: those whose TTL has expired, or all of them at the end of input.
    ending: Vec<KeySlot>,
    /// Whether the input has ended, and the rows that wait for a `LEAD` have yet to be emitted.
    must_finish: bool,
    watermark: Watermark,
    /// The rows that have not been computed yet.
    input: Option<Batch>,
    output: Output,
}

impl OverAggregate {
    pub fn new(spec: &OverSpec) -> Result<Self> {
        let time = if let OverOrder::Time(order) = &spec.order { Some(order.time) } else { None };
        let mut calls: Vec<_> = spec.calls.iter().enumerate().collect();
        calls.sort_by_key(|(_, call)| matches!(call, OverCall::Lead(_)));
        let (mut fields, mut lags, mut leads) = (spec.input.clone(), Vec::new(), Vec::new());
        let mut layout: Vec<_> = (0..spec.input.len() + calls.len()).collect();
        for (position, call) in calls {
            let mut field = call.field(&spec.input)?;
            while fields.iter().any(|other| other.name == field.name) {
                field.name.push('\'');
            }
            match *call {
                OverCall::Lag(call) => lags.push(OffsetQueue::new(
                    field.name.clone(),
                    &fields[call.column..][..1],
                    call,
                    position,
                )),
                OverCall::Lead(call) => {
                    leads.push(Lead::new(OffsetQueue::new(field.name.clone(), &fields, call, position), time))
                }
                _ => {}
            }
            layout[spec.input.len() + position] = fields.len();
            fields.push(field);
        }
        Ok(Self {
            spec: spec.clone(),
            keys: Keys::default(),
            index: KeyIndex::with_ttl(spec.ttl),
            counts: spec
                .calls
                .iter()
                .any(|call| matches!(call, OverCall::Rank(_)))
                .then(RankCounters::default),
            frames: Frames::new(spec)?,
            lags,
            leads,
            layout,
            spent_frames: Timers::default(),
            ending: Vec::new(),
            must_finish: false,
            watermark: Watermark::START,
            input: None,
            output: Output::default(),
        })
    }

    /// Begins new partitions as if they had had rows already: so many rows and groups of peers, and with these partial
    /// results if the frame is unbounded.
    pub fn begin_after(
        &mut self,
        keys: &Batch,
        counters: &[[i64; 2]],
        partials: Option<Vec<ArrayRef>>,
    ) -> Result<()> {
        self.keys.encode(keys.columns(), keys.rows());
        let slots = self.index.update(&self.keys);
        self.counts.iter_mut().for_each(|counts| counts.set(&self.index, &slots, counters));
        self.frames
            .as_mut()
            .zip(partials)
            .map_or(Ok(()), |(frames, partials)| frames.merge(&self.index, &slots, &partials))
    }

    /// Computes as many rows as fit in one piece of output, and keeps the rest for later.
    fn take_in(&mut self, mut batch: Batch) -> Result<()> {
        let mut rows = self.frames.as_ref().map_or(usize::MAX, Frames::max_rows).min(batch.rows());
        if let OverOrder::Time(order) = &self.spec.order
            && rows < batch.rows()
            && self.spec.has_peers()
        {
            let times = times(&batch, order.time);
            rows += times[rows..].iter().take_while(|&&time| time == times[rows - 1]).count();
        }
        if rows == 0 {
            return Ok(());
        }
        if rows < batch.rows() {
            self.input = Some(batch.slice(rows, batch.rows() - rows));
            batch = batch.slice(0, rows);
        }
        self.keys.encode(batch.project(&self.spec.partition).columns(), batch.rows());
        let piece = PartitionedBatch::new(batch, self.index.update(&self.keys), &self.spec.order);
        let columns = self.compute(&piece)?;
        piece.by_slot.iter().for_each(|(slot, _)| self.watch_frame(slot));
        self.give(piece.batch.with_columns(columns), piece.slots, &[])
    }

    /// Returns the input's columns, followed by the results of all calls except `LEAD`.
    fn compute(&mut self, piece: &PartitionedBatch) -> Result<Vec<ArrayRef>> {
        let aggregates = self.frames.as_mut().map(|frames| frames.compute(&self.index, piece)).transpose()?;
        let (mut aggregates, mut lags) = (aggregates.into_iter().flatten(), self.lags.iter_mut());
        let ranks = self.counts.as_mut().map(|counts| counts.rank(&self.index, piece));
        let mut columns = piece.batch.columns().to_vec();
        for call in &self.spec.calls {
            columns.extend(match call {
                OverCall::Aggregate(_) => aggregates.next(),
                OverCall::Rank(function) => ranks.as_ref().map(|ranks| ranks[*function as usize].clone()),
                OverCall::Lag(_) => {
                    lags.next().map(|lag| lag.lag(&self.index, &piece.batch, &piece.slots)).transpose()?
                }
                OverCall::Lead(_) => None,
            });
        }
        Ok(columns)
    }

    fn give(&mut self, mut batch: Batch, mut slots: Vec<KeySlot>, ending: &[KeySlot]) -> Result<()> {
        for lead in &mut self.leads {
            (batch, slots) = lead.pass(&self.index, &batch, &slots, ending)?;
        }
        self.output.add(&batch.project(&self.layout));
        Ok(())
    }

    /// Emits the rows that are waiting in some partitions, and removes those partitions.
    fn end(&mut self, slots: &[KeySlot]) -> Result<()> {
        if let Some(lead) = self.leads.first() {
            self.give(Batch::new(lead.queue.rows.gather(&[])?, 0), Vec::new(), slots)?;
        }
        if let Some(frames) = &mut self.frames {
            frames.clear(slots)?;
        }
        for lag in &mut self.lags {
            slots.iter().for_each(|&slot| lag.rows.clear(slot));
            lag.rows.sweep()?;
        }
        for &slot in slots {
            if let Some(counts) = &mut self.counts {
                counts.clear(slot);
            }
            self.spent_frames.cancel(slot);
            self.index.remove(slot);
        }
        Ok(())
    }

    fn watch_frame(&mut self, slot: KeySlot) {
        if let Some(millis) = self.frames.as_ref().and_then(|frames| frames.spent_at(slot)) {
            self.spent_frames.set(slot, millis);
        }
    }

    fn drop_spent_frames(&mut self) -> Result<()> {
        let due = std::iter::from_fn(|| self.spent_frames.pop_due(self.watermark));
        let slots: Vec<_> = due.map(|(_, slot)| slot).collect();
        let has_more_state = self.spec.calls.iter().any(|call| !matches!(call, OverCall::Aggregate(_)));
        match &mut self.frames {
            _ if slots.is_empty() => Ok(()),
            Some(frames) if has_more_state => frames.clear(&slots),
            _ => self.end(&slots),
        }
    }

    fn queues(&self) -> impl Iterator<Item = &OffsetQueue> {
        self.lags.iter().chain(self.leads.iter().map(|lead| &lead.queue))
    }

    fn restore_partitions(&mut self, delta: &Delta) -> Result<()> {
        let slots = self.index.restore(delta);
        if let Some(counts) = &mut self.counts {
            counts.restore(&self.index, &slots, delta)?;
        }
        self.frames.as_mut().map_or(Ok(()), |frames| frames.restore_partials(&self.index, &slots, delta))
    }
}

fn queues_mut<'a>(
    lags: &'a mut [OffsetQueue],
    leads: &'a mut [Lead],
) -> impl Iterator<Item = &'a mut OffsetQueue> {
    lags.iter_mut().chain(leads.iter_mut().map(|lead| &mut lead.queue))
}

impl Operator for OverAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        self.take_in(batch)
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(batch) = self.output.take() {
                return Ok(Some(batch));
            }
            if let Some(rest) = self.input.take() {
                self.take_in(rest)?;
                continue;
            }
            if std::mem::take(&mut self.must_finish) {
                self.ending = self.index.slots().collect();
            }
            if self.ending.is_empty() {
                return self.drop_spent_frames().map(|()| None);
            }
            let slots = self.ending.split_off(self.ending.len().saturating_sub(BATCH_ROWS));
            self.end(&slots)?;
        }
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
        self.must_finish = watermark == Watermark::END && !self.leads.is_empty();
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        self.leads
            .iter()
            .filter_map(Lead::earliest_time)
            .map(|time| Watermark(time - 1))
            .fold(input, Ord::min)
    }

    fn tick(&mut self, now_millis: i64) {
        self.ending = self.index.tick(now_millis);
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for OverAggregate {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        let partitions = self.index.take_changes(scope, |slots| {
            let mut columns = self.frames.as_ref().map_or(Ok(Vec::new()), |frames| frames.partials(slots))?;
            columns.extend(self.counts.iter().flat_map(|counts| counts.columns(slots)));
            Ok(columns)
        })?;
        let mut tables = vec![(PARTITIONS.to_owned(), partitions)];
        for queue in queues_mut(&mut self.lags, &mut self.leads) {
            tables.push((queue.table.clone(), queue.rows.take_changes(scope, &self.index)?));
        }
        if let Some(frames) = &mut self.frames {
            tables.extend(frames.take_changes(scope, &self.index)?);
        }
        Ok(tables)
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        if table == PARTITIONS {
            return self.restore_partitions(delta);
        }
        match queues_mut(&mut self.lags, &mut self.leads).find(|queue| queue.table == table) {
            Some(queue) => queue.rows.restore(delta),
            None => self.frames.as_mut().map_or(Ok(()), |frames| frames.restore(table, delta)),
        }
    }

    fn finish_restore(&mut self) -> Result<()> {
        queues_mut(&mut self.lags, &mut self.leads)
            .try_for_each(|queue| queue.rows.finish_restore(&mut self.index))?;
        self.leads.iter_mut().for_each(Lead::rebuild);
        if let Some(frames) = &mut self.frames {
            frames.finish_restore(&mut self.index)?;
        }
        self.index.take_restored().into_iter().for_each(|slot| self.watch_frame(slot));
        Ok(())
    }

    fn timers(&self, visit: &mut VisitTimer) {
        self.spent_frames.iter().for_each(|(slot, time)| visit(self.index.key(slot), time));
    }

    fn layout(&self) -> Vec<StoredTable> {
        let width = self.spec.input.len();
        let holds = |field: usize| match self.layout.iter().position(|&each| each == field) {
            Some(output) if output >= width => Holds::Result(output - width),
            _ => Holds::Input(field),
        };
        let totals = self.frames.iter().flat_map(Frames::stored_columns).collect();
        let mut tables = vec![StoredTable { columns: totals, ..StoredTable::plain(PARTITIONS) }];
        tables.extend(self.frames.iter().flat_map(Frames::tables));
        tables.extend(self.lags.iter().map(|lag| lag.stored("lag", [Holds::Input(lag.call.column)])));
        tables.extend(self.leads.iter().map(|lead| lead.queue.stored("lead", (0..).map(holds))));
        tables
    }

    fn memory_bytes(&self) -> usize {
        self.index.memory_bytes()
            + self.counts.as_ref().map_or(0, RankCounters::memory_bytes)
            + self.frames.as_ref().map_or(0, Frames::memory_bytes)
            + self.queues().map(|queue| queue.rows.memory_bytes()).sum::<usize>()
            + self.spent_frames.memory_bytes()
    }

    fn parts(&self) -> Vec<String> {
        let mut parts: Vec<_> = self.queues().map(|queue| queue.table.clone()).collect();
        parts.extend(self.frames.iter().flat_map(Frames::parts));
        parts.extend(self.counts.as_ref().map(|_| "ranks".to_owned()));
        parts
    }
}
