//! Buffers rows until the watermark passes them, and then feeds them to another operator in event-time order.
//! Flink's `RowTimeSortOperator` does the same for `ORDER BY`.

use std::collections::{BTreeMap, VecDeque};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{BooleanArray, UInt32Array};
use arrow_buffer::BooleanBuffer;
use freshet_core::{BATCH_ROWS, Batch, Field, Result, Watermark};
use freshet_state::{Changes, Delta, RowId, Scope};

use super::{Partitions, SortEncoder, TimeOrder};
use crate::layout::StoredTable;
use crate::stateful::VisitTimer;
use crate::{Operator, Stateful, event_times};

const TABLE: &str = "waiting rows";

/// A row's time, its arrival number and its id.
type Waiting = (i64, u64, RowId);

/// The inner operator receives all rows with the same time in one batch. It receives a watermark only after
/// all rows up to that watermark.
pub struct TemporalSort<Inner> {
    inner: Inner,
    order: TimeOrder,
    waiting: Partitions,
    /// The rows of each input batch as a sorted run, keyed by the run's first row. A watermark thus touches
    /// only the runs that it reaches.
    runs: BTreeMap<Waiting, VecDeque<Waiting>>,
    due: VecDeque<Waiting>,
    watermark: Watermark,
    inner_watermark: Watermark,
    late_rows: u64,
}

impl<Inner> TemporalSort<Inner> {
    pub fn new(input: &[Field], partition: &[usize], order: &TimeOrder, inner: Inner) -> Self {
        Self {
            inner,
            order: order.clone(),
            waiting: Partitions::new(TABLE, input, partition, None),
            runs: BTreeMap::new(),
            due: VecDeque::new(),
            watermark: Watermark::START,
            inner_watermark: Watermark::START,
            late_rows: 0,
        }
    }

    fn enqueue(&mut self, ids: impl IntoIterator<Item = RowId>) {
        let rows = &self.waiting.rows;
        let mut run: Vec<_> =
            ids.into_iter().map(|id| (rows.int64(id, self.order.time), rows.arrival(id), id)).collect();
        run.sort();
        self.keep(run.into());
    }

    fn keep(&mut self, run: VecDeque<Waiting>) {
        if let Some(&first) = run.front() {
            self.runs.insert(first, run);
        }
    }

    fn take_due(&mut self) -> Result<Option<Batch>> {
        let Some(&(last_time, ..)) = self.due.get(BATCH_ROWS - 1).or(self.due.back()) else {
            return Ok(None);
        };
        let rows = self.due.partition_point(|&(time, ..)| time <= last_time);
        let (times, ids): (Vec<_>, Vec<_>) = self.due.drain(..rows).map(|(time, _, id)| (time, id)).unzip();
        let batch = self.waiting.gather(&ids)?;
        for id in ids {
            self.waiting.rows.remove(id);
            self.waiting.remove_if_empty(self.waiting.rows.slot(id));
        }
        self.waiting.rows.sweep()?;
        if self.order.then.is_empty() {
            return Ok(Some(batch));
        }
        let mut encoder = SortEncoder::new(batch.columns(), &self.order.then);
        let mut places: Vec<_> = (0..rows as u32).collect();
        for instant in places.chunk_by_mut(|&one, &next| times[one as usize] == times[next as usize]) {
            instant.sort_by_cached_key(|&row| encoder.sorted(row as usize));
        }
        batch.take(&UInt32Array::from(places)).map(Some)
    }
}

pub fn times(batch: &Batch, time: usize) -> &[i64] {
    batch.column(time).as_primitive::<Int64Type>().values()
}

/// Keeps the rows whose time is after the watermark, and adds the number of the others to `late_rows`.
pub fn drop_late(batch: Batch, time: usize, watermark: Watermark, late_rows: &mut u64) -> Result<Batch> {
    let times = event_times(batch.column(time))?;
    let in_time = BooleanBuffer::collect_bool(times.len(), |row| Watermark(times[row]) > watermark);
    let in_time = BooleanArray::new(in_time, None);
    if in_time.false_count() == 0 {
        return Ok(batch);
    }
    *late_rows += in_time.false_count() as u64;
    batch.filter(&in_time)
}

impl<Inner: Operator + Stateful> Operator for TemporalSort<Inner> {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let batch = drop_late(batch, self.order.time, self.watermark, &mut self.late_rows)?;
        let slots = self.waiting.locate(&batch)?;
        let ids = self.waiting.rows.insert(&self.waiting.index, batch.columns(), &slots)?;
        self.enqueue(ids);
        self.waiting.rows.sweep()
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = self.watermark.max(watermark);
        while let Some(run) = self.runs.first_entry()
            && run.key().0 <= watermark.0
        {
            let mut run = run.remove();
            self.due.extend(run.drain(..run.partition_point(|&(time, ..)| time <= watermark.0)));
            self.keep(run);
        }
        self.due.make_contiguous().sort();
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(batch) = self.inner.pull()? {
                return Ok(Some(batch));
            }
            if let Some(batch) = self.take_due()? {
                self.inner.push(0, batch)?;
            } else if self.inner_watermark < self.watermark {
                self.inner_watermark = self.watermark;
                self.inner.advance(self.watermark);
            } else {
                return Ok(None);
            }
        }
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        self.inner.output_watermark(input)
    }

    fn tick(&mut self, now_millis: i64) {
        self.inner.tick(now_millis);
    }

    fn late_rows(&self) -> u64 {
        self.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl<Inner: Stateful> Stateful for TemporalSort<Inner> {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        Ok([self.waiting.take_changes(scope)?, self.inner.take_changes(scope)?].concat())
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        self.waiting.restore(table, delta)?;
        self.inner.restore(table, delta)
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.waiting.finish_restore()?;
        self.enqueue(self.waiting.rows.restored().to_vec());
        self.inner.finish_restore()
    }

    fn timers(&self, visit: &mut VisitTimer) {
        let Partitions { index, rows, .. } = &self.waiting;
        self.runs.values().flatten().for_each(|&(time, _, id)| visit(index.key(rows.slot(id)), time));
        self.inner.timers(visit);
    }

    fn layout(&self) -> Vec<StoredTable> {
        self.waiting.layout().into_iter().chain(self.inner.layout()).collect()
    }

    fn memory_bytes(&self) -> usize {
        let queued = self.runs.values().map(VecDeque::capacity).sum::<usize>() + self.due.capacity();
        self.waiting.memory_bytes() + queued * size_of::<Waiting>() + self.inner.memory_bytes()
    }

    fn parts(&self) -> Vec<String> {
        [self.waiting.parts(), self.inner.parts()].concat()
    }
}
