//! An `OVER` window that is not ordered by time. A new row may fall anywhere in its partition, and change the
//! results of other rows. Each partition that a batch touches is therefore computed twice from the first change
//! on, as it was and as it now is, and the difference is emitted.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, UInt32Array};
use arrow_select::concat::concat;
use freshet_core::{BATCH_ROWS, Batch, Changelog, Field, Result, RowKind, TypeKind, Watermark};
use freshet_state::RowId;
use freshet_state::encoding::Encoder;

use super::over_aggregate::OverAggregate;
use super::prefixes::{Prefix, Prefixes};
use super::{Frame, OverCall, OverOrder, OverSpec};
use crate::rank::{
    LastRank, Output, RankFunction, RankedRow, SortKey, TimeOrder, TopNChange, TopNSpec, TopNState, times,
};
use crate::stateful::{Derived, derived_from};
use crate::{Operator, Stateful};

/// The columns that are appended to the input before it is passed to [`OverAggregate`].
const EXTRA: [&str; 3] = ["list", "rank", "line"];

/// A partition is computed from its start unless that takes more than this many further rows.
const MIN_SKIPPED_ROWS: usize = 32;

pub struct NonTimeOverAggregate {
    ranked: TopNState,
    /// The same window, applied to [`OrderedPartitions`]. It is partitioned by list, and uses the rank as its
    /// time.
    running: OverSpec,
    prefixes: Prefixes,
    /// How many rows before the first change must be computed too: those whose `LEAD` reaches it, and those that their
    /// frames and `LAG` reach.
    context_rows: usize,
    output: Output,
}

/// The old and new contents of the changed partitions. Each is a sorted list, and the lists are concatenated.
/// A line is a position in that concatenation.
#[derive(Default)]
struct OrderedPartitions {
    ids: Vec<RowId>,
    /// For each line, the first line of its list, which identifies that list.
    lists: Vec<i64>,
    ranks: Vec<i64>,
    /// Each row's line in the old list and in the new one.
    pairs: Vec<(Option<u32>, Option<u32>)>,
    /// The lists that leave out a partition's first rows, and those rows.
    shortened: (Vec<i64>, Vec<Prefix>),
}

impl OrderedPartitions {
    /// Both lists have `prefix` left out, and begin with the unchanged rows of `context`.
    fn add(&mut self, prefix: Prefix, context: &[RankedRow], change: &TopNChange) {
        let [mut before, mut after] = [&change.before, &change.after].map(|rows| {
            let first = self.ids.len();
            self.ids.extend(context.iter().chain(rows).map(|row| row.id));
            self.ranks.extend(context.iter().chain(rows).map(|row| row.rank as i64));
            self.lists.resize(self.ids.len(), first as i64);
            if prefix.rows > 0 && self.ids.len() > first {
                self.shortened.extend([(first as i64, prefix)]);
            }
            first as u32..
        });
        self.pairs.extend(context.iter().map(|_| (before.next(), after.next())));
        let lines = |(old, new): (Option<_>, Option<_>)| {
            (old.and_then(|_| before.next()), new.and_then(|_| after.next()))
        };
        self.pairs.extend(change.pairs().map(lines));
    }
}

impl NonTimeOverAggregate {
    pub fn new(spec: &OverSpec, keys: &[SortKey], changelog: Changelog) -> Result<Self> {
        // Equal ranks show which rows are peers, and a reported change then begins with the first of them.
        let ranked = TopNState::new(&TopNSpec {
            input: spec.input.clone(),
            changelog,
            partition: spec.partition.clone(),
            order: keys.to_vec(),
            latest_first: false,
            function: if spec.has_peers() { RankFunction::Rank } else { RankFunction::RowNumber },
            first: 1,
            last: LastRank::Unbounded,
            with_rank: false,
            window_time: None,
            ttl: spec.ttl,
        });
        let (mut running, width) = (spec.clone(), spec.input.len());
        running.input.extend(EXTRA.map(|name| Field::new(name, TypeKind::BigInt.not_null())));
        running.order = OverOrder::Time(TimeOrder { time: width + 1, then: Vec::new() });
        (running.partition, running.ttl) = (vec![width], None);
        OverAggregate::new(&running)?;
        let (mut back, mut ahead) = (if let Frame::Rows(Some(rows)) = spec.frame { rows } else { 0 }, 0);
        for call in &spec.calls {
            match call {
                OverCall::Lag(lag) => back = back.max(lag.offset),
                OverCall::Lead(lead) => ahead = ahead.max(lead.offset),
                OverCall::Aggregate(_) | OverCall::Rank(_) => {}
            }
        }
        let context_rows = back.saturating_add(ahead).try_into().unwrap_or(usize::MAX);
        Ok(Self { ranked, running, prefixes: Prefixes::new(spec)?, context_rows, output: Output::default() })
    }

    /// Applies a batch, and lists what must be computed again.
    fn update(&mut self, batch: &Batch) -> Result<OrderedPartitions> {
        let (mut changes, mut lists) = (Vec::new(), OrderedPartitions::default());
        self.ranked.update(batch, |slot, change| changes.push((slot, change.clone())))?;
        for (slot, change) in changes {
            let mut skipped = change.start.saturating_sub(self.context_rows);
            if skipped < change.start {
                skipped = self.ranked.first_peer(slot, skipped);
            }
            let prefix =
                self.prefixes.of(&self.ranked, slot, if skipped < MIN_SKIPPED_ROWS { 0 } else { skipped })?;
            let context: Vec<_> =
                self.ranked.top_from(slot, prefix.rows).take(change.start - prefix.rows).collect();
            lists.add(prefix, &context, &change);
        }
        Ok(lists)
    }

    /// Returns the results of all calls, with one row for each line.
    fn compute(&self, lists: &OrderedPartitions) -> Result<Batch> {
        let (lines, width) = (lists.ids.len(), self.running.input.len());
        let mut columns = self.ranked.partitions.rows.gather(&lists.ids)?;
        let extra = [lists.lists.clone(), lists.ranks.clone(), (0..lines as i64).collect()];
        columns.extend(extra.map(|numbers| Arc::new(Int64Array::from(numbers)) as ArrayRef));
        let mut running = OverAggregate::new(&self.running)?;
        let (shortened, prefixes) = &lists.shortened;
        let counters: Vec<_> =
            prefixes.iter().map(|prefix| [prefix.rows as i64, prefix.peer_groups]).collect();
        let keys = Batch::new(vec![Arc::new(Int64Array::from(shortened.clone()))], shortened.len());
        running.begin_after(&keys, &counters, self.prefixes.partials(prefixes)?)?;
        running.push(0, Batch::new(columns, lines))?;
        running.advance(Watermark::END);
        let pieces = std::iter::from_fn(|| running.pull().transpose()).collect::<Result<Vec<_>>>()?;

        // `LEAD` emits rows out of order, so they are put back in the order of their lines.
        let mut places = vec![0; lines];
        let given = pieces.iter().flat_map(|piece| times(piece, width - 1));
        (0..).zip(given).for_each(|(place, &line)| places[line as usize] = place);
        let result = |column| {
            Ok(concat(&pieces.iter().map(|piece| &**piece.column(column)).collect::<Vec<&dyn Array>>())?)
        };
        let results = (width..width + self.running.calls.len()).map(result).collect::<Result<_>>()?;
        Batch::new(results, lines).take(&places.into())
    }

    fn give(
        &mut self,
        lists: &OrderedPartitions,
        results: &Batch,
        lines: &[u32],
        kind: RowKind,
    ) -> Result<()> {
        for lines in lines.chunks(BATCH_ROWS) {
            let ids: Vec<_> = lines.iter().map(|&line| lists.ids[line as usize]).collect();
            let mut columns = self.ranked.partitions.rows.gather(&ids)?;
            columns.extend_from_slice(results.take(&UInt32Array::from(lines.to_vec()))?.columns());
            self.output.add(&Batch::new(columns, ids.len()).with_kinds(ids.iter().map(|_| kind)));
        }
        Ok(())
    }
}

impl Operator for NonTimeOverAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let lists = self.update(&batch)?;
        if !lists.ids.is_empty() {
            let results = self.compute(&lists)?;
            let (encoder, mut encoded) = (Encoder::new(results.columns()), [Vec::new(), Vec::new()]);
            let (mut gone, mut come) = (Vec::new(), Vec::new());
            for &(before, after) in &lists.pairs {
                for (line, bytes) in [before, after].into_iter().zip(&mut encoded) {
                    bytes.clear();
                    line.inspect(|&line| encoder.append(line as usize, bytes));
                }
                if encoded[0] != encoded[1] {
                    gone.extend(before);
                    come.extend(after);
                }
            }
            self.give(&lists, &results, &gone, RowKind::Delete)?;
            self.give(&lists, &results, &come, RowKind::Insert)?;
        }
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.ranked.partitions.rows.sweep()?;
        Ok(self.output.take())
    }

    fn tick(&mut self, now_millis: i64) {
        self.ranked.tick(now_millis).into_iter().for_each(|slot| self.prefixes.forget(slot));
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Derived for NonTimeOverAggregate {
    derived_from!(ranked);

    /// A partition's prefixes are computed when it next changes.
    fn rebuild(&mut self) -> Result<()> {
        Ok(())
    }

    fn derived_bytes(&self) -> usize {
        self.prefixes.memory_bytes()
    }

    /// Release 0.1.0 stored the same rows, but always ranked them densely.
    fn derived_parts(&self) -> Vec<String> {
        self.ranked.parts_with(RankFunction::DenseRank)
    }
}
