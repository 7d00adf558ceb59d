//! An aggregate over fixed windows that also fires early or late, like Flink's `AggregateWindowOperator` under
//! `table.exec.emit.*`. Its result is updating. This is a `COUNT` over windows of 10, with no delays and a lateness of 5:
//!
//! ```text
//! input           output
//! time 1          +I (0, 10, count 1)                        early
//! time 2          -U (0, 10, count 1)   +U (0, 10, count 2)  early
//! watermark 9     none, as the result has not changed        on time
//! time 3          -U (0, 10, count 2)   +U (0, 10, count 3)  late
//! watermark 14    none, and the window's state is removed
//! time 4          none: the row is dropped
//! ```
//!
//! A window's result must be at hand at any time, so windows share no slices: each has a pane of its own. Panes may not
//! overlap, so a window's pane spans only the time since the end of the window before it. Beside the panes, the results
//! that were last emitted are stored, since a retraction must repeat them. Firing a window that has not changed emits
//! nothing, so no timer needs to be checkpointed: a restore sets them all. Keys come back from the cold tier far more
//! often than that, so there the delays that are running are stored too.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array};
use arrow_schema::DataType;
use freshet_core::{BATCH_ROWS, Batch, Error, Result, Watermark};
use freshet_state::{Changes, Delta, KeySlot, RowCheckpointer, RowId, RowStore, Scope, Timers};

use super::local_time::{LocalTime, MAX_MILLIS};
use super::panes::Panes;
use super::slice_assigner::SliceAssigner;
use super::trigger::WindowTrigger;
use super::{Firing, Window};
use crate::aggregate::{Calls, GroupResults, changes};
use crate::layout::{Holds, StoredColumn, StoredTable};
use crate::stateful::VisitTimer;
use crate::{AggregateSpec, Operator, Stateful};

const TABLE: &str = "emitted";
const DELAYS: &str = "delays";

pub struct FiringWindowAggregate {
    assigner: SliceAssigner,
    time: usize,
    early_millis: Option<i64>,
    late_millis: Option<i64>,
    lateness_millis: i64,
    panes: Panes,
    /// By cell.
    windows: Vec<LiveWindow>,
    /// The end of each window that has a result downstream, and then that result.
    emitted: RowStore,
    /// Each call's result over no rows.
    empty_results: Vec<ArrayRef>,
    /// Each cell's timer fires when its window closes, and again when its lateness is over.
    trigger: WindowTrigger,
    /// The timers of the cells that have changed, on processing time.
    delays: Timers,
    /// The end of each window with a running delay, and when that is due, on their way to or from the cold tier.
    moving_delays: RowCheckpointer,
    /// Whether the restore under way is from the cold tier.
    is_loading: bool,
    now_millis: i64,
}

#[derive(Clone, Copy, Default)]
struct LiveWindow {
    key: KeySlot,
    start: i64,
    end: i64,
    emitted: Option<RowId>,
}

impl FiringWindowAggregate {
    pub fn new(window: &Window, time: usize, firing: Firing, spec: &AggregateSpec) -> Result<Self> {
        let millis = |time: Duration| time.as_millis().min(MAX_MILLIS as u128) as i64;
        let mut calls = Calls::new(spec, 0)?;
        calls.resize(1);
        let empty_results = calls.values(&[0])?;
        let results = spec.calls.iter().zip(&empty_results);
        let results = results.map(|(call, empty)| (call.meaning.clone(), empty.data_type().clone()));
        Ok(Self {
            assigner: SliceAssigner::new(window),
            time,
            early_millis: firing.early_delay.map(millis),
            late_millis: firing.late_delay.map(millis),
            lateness_millis: millis(firing.lateness),
            panes: Panes::new(spec)?,
            windows: Vec::new(),
            emitted: RowStore::new([("end".to_owned(), DataType::Int64)].into_iter().chain(results)),
            empty_results,
            trigger: WindowTrigger::new(LocalTime(window.zone.clone())),
            delays: Timers::default(),
            moving_delays: RowCheckpointer::new(
                ["end", "due"].map(|name| (name.to_owned(), DataType::Int64)),
            ),
            is_loading: false,
            now_millis: 0,
        })
    }

    /// The cell of a key's window, which is made if there is none.
    fn cell(&mut self, key: KeySlot, number: i64) -> KeySlot {
        let last_instant = self.assigner.last_instant(number);
        let place = self.panes.seek(key, last_instant);
        match self.panes.by_key[key as usize].get(place) {
            Some(pane) if pane.span.start <= last_instant => pane.cell,
            _ => {
                let span = self.assigner.window(number - 1).end..last_instant + 1;
                let cell = self.panes.insert(key, place, span);
                self.open(key, number, cell);
                cell
            }
        }
    }

    fn open(&mut self, key: KeySlot, number: i64, cell: KeySlot) {
        let window = self.assigner.window(number);
        self.windows.resize(self.windows.len().max(cell as usize + 1), LiveWindow::default());
        self.windows[cell as usize] = LiveWindow { key, start: window.start, end: window.end, emitted: None };
        // A window whose first row is late waits for the late delay, like any other late change.
        let is_closed = window.end - 1 <= self.trigger.passed();
        self.trigger.schedule(cell, window.end - 1 + if is_closed { self.lateness_millis } else { 0 });
    }

    /// Adds the row at each of `rows` to the cell at the same position, and empties both lists.
    fn accumulate(&mut self, batch: &Batch, rows: &mut Vec<u32>, cells: &mut Vec<KeySlot>) -> Result<()> {
        if rows.iter().copied().eq(0..batch.rows() as u32) {
            self.panes.accumulate(batch, cells)?;
            rows.clear();
        } else {
            self.panes.accumulate(&batch.take(&std::mem::take(rows).into())?, cells)?;
        }
        for cell in cells.drain(..) {
            let is_closed = self.windows[cell as usize].end - 1 <= self.trigger.passed();
            if let Some(delay) = if is_closed { self.late_millis } else { self.early_millis } {
                self.delays.set_if_earlier(cell, self.now_millis + delay);
            }
        }
        Ok(())
    }

    fn key_of(&self, cell: KeySlot) -> &[u8] {
        self.panes.keys.index.key(self.windows[cell as usize].key)
    }

    fn take_delays(&mut self, scope: Scope) -> Result<Changes> {
        let (index, stored) = (&self.panes.keys.index, &mut self.moving_delays);
        let running = self.delays.iter().map(|(cell, due)| (self.windows[cell as usize], due));
        let running: Vec<_> =
            running.filter(|(window, _)| scope.takes(false, || index.group(window.key))).collect();
        for running in running.chunks(BATCH_ROWS) {
            let (keys, (ends, dues)): (Vec<_>, (Vec<_>, Vec<_>)) =
                running.iter().map(|(window, due)| (window.key, (window.end, *due))).unzip();
            let columns = [ends, dues].map(|times| Arc::new(Int64Array::from(times)) as ArrayRef);
            let mut handles: Vec<_> = keys.iter().map(|_| stored.add()).collect();
            stored.save(scope, index, columns.into(), &keys, handles.iter_mut())?;
        }
        stored.take_changes(scope)
    }

    fn restore_delays(&mut self) -> Result<()> {
        let mut running = Vec::new();
        self.moving_delays.finish_restore(&mut self.panes.keys.index, |columns, keys, _| {
            let [ends, dues] = [0, 1].map(|column| columns[column].as_primitive::<Int64Type>().values());
            running.extend(keys.iter().zip(ends).zip(dues).map(|((&key, &end), &due)| (key, end, due)));
            Ok(())
        })?;
        for (key, end, due) in running {
            self.delays.set(self.restored_cell(key, end)?, due);
        }
        Ok(())
    }

    /// The cell of a key's window that ends at `end`.
    fn restored_cell(&self, key: KeySlot, end: i64) -> Result<KeySlot> {
        let panes = self.panes.by_key.get(key as usize);
        let pane = panes.and_then(|panes| panes.get(panes.partition_point(|it| it.span.end < end)));
        let cell = pane.filter(|it| it.span.end == end).map(|it| it.cell);
        cell.ok_or_else(|| Error::user("the checkpoint has a result of a window that it lacks"))
    }

    /// Emits what has changed in these cells' results since they were last emitted.
    fn fire(&mut self, cells: &[KeySlot]) -> Result<Batch> {
        let windows: Vec<_> = cells.iter().map(|&cell| self.windows[cell as usize]).collect();
        let ids = windows.iter().map(|window| window.emitted);
        let before = GroupResults {
            exists: ids.clone().map(|id| id.is_some()).collect(),
            values: self.emitted.gather_columns(ids, 1..=self.empty_results.len())?,
        };
        let after = GroupResults {
            exists: cells.iter().map(|&cell| self.panes.calls.has_rows(cell)).collect(),
            values: self.panes.calls.values(cells)?,
        };
        let differs = before.differs(&after)?;

        let (mut stored, mut is_stored) = (Vec::new(), vec![false; cells.len()]);
        for (at, &cell) in cells.iter().enumerate() {
            self.delays.cancel(cell);
            if before.exists[at] != after.exists[at] || differs.value(at) {
                self.windows[cell as usize].emitted.take().into_iter().for_each(|id| self.emitted.remove(id));
                is_stored[at] = after.exists[at];
                stored.extend(after.exists[at].then_some(cell));
            }
        }
        if !stored.is_empty() {
            let ends: ArrayRef =
                Arc::new(Int64Array::from_iter_values(windows.iter().map(|window| window.end)));
            let results = Batch::new([&[ends], &after.values[..]].concat(), cells.len());
            let results = results.filter(&BooleanArray::from(is_stored))?;
            let keys: Vec<_> = stored.iter().map(|&cell| self.windows[cell as usize].key).collect();
            let ids = self.emitted.insert(&self.panes.keys.index, results.columns(), &keys)?;
            stored.into_iter().zip(ids).for_each(|(cell, id)| self.windows[cell as usize].emitted = Some(id));
        }

        // The window's columns count as keys of the changes, and are then moved behind the results.
        let keys = self.panes.keys.at(&windows.iter().map(|window| window.key).collect::<Vec<_>>())?;
        let bounds = self.trigger.clock.columns(windows.iter().map(|window| window.start..window.end));
        let (key_count, groups) = (keys.len(), Batch::new([keys, bounds].concat(), cells.len()));
        let changes = changes(&groups, &Vec::from_iter(0..cells.len() as u32), &before, &after, &differs)?;
        let mut columns = changes.columns().to_vec();
        columns[key_count..].rotate_left(3);
        Ok(changes.with_columns(columns))
    }

    /// Removes those of these closed windows whose lateness is over. The others wait for that.
    fn expire(&mut self, cells: &[KeySlot]) -> Result<()> {
        for &cell in cells {
            let LiveWindow { key, end, emitted, .. } = self.windows[cell as usize];
            if end - 1 + self.lateness_millis > self.trigger.passed() {
                self.trigger.schedule(cell, end - 1 + self.lateness_millis);
                continue;
            }
            emitted.into_iter().for_each(|id| self.emitted.remove(id));
            let place = self.panes.seek(key, end - 1);
            self.panes.remove(key, place..place + 1);
        }
        self.panes.sweep(cells.iter().map(|&cell| self.windows[cell as usize].key))
    }
}

impl Operator for FiringWindowAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let times = self.trigger.clock.read(batch.column(self.time))?;
        let first_live = self.assigner.first_open(self.trigger.passed().saturating_sub(self.lateness_millis));
        let keys = self.panes.locate(&batch)?;
        let (mut rows, mut cells) = (Vec::new(), Vec::new());
        for (row, (&key, &time)) in (0..).zip(keys.iter().zip(&times)) {
            let numbers = self.assigner.slice(time).windows.clone();
            self.trigger.late_rows += u64::from(!numbers.is_empty() && numbers.start < first_live);
            for number in numbers.start.max(first_live)..numbers.end {
                rows.push(row);
                cells.push(self.cell(key, number));
                if rows.len() >= BATCH_ROWS.max(batch.rows()) {
                    self.accumulate(&batch, &mut rows, &mut cells)?;
                }
            }
        }
        if !rows.is_empty() {
            self.accumulate(&batch, &mut rows, &mut cells)?;
        }
        self.panes.sweep(keys.into_iter())
    }

    fn advance(&mut self, watermark: Watermark) {
        self.trigger.advance(watermark);
    }

    fn tick(&mut self, now_millis: i64) {
        self.now_millis = now_millis;
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        loop {
            let mut cells: Vec<_> = self.trigger.take_due().into_iter().map(|(cell, _)| cell).collect();
            let are_closed = !cells.is_empty();
            if !are_closed {
                let due = std::iter::from_fn(|| self.delays.pop_due(Watermark(self.now_millis)));
                cells.extend(due.take(BATCH_ROWS).map(|(_, cell)| cell));
            }
            if cells.is_empty() {
                return Ok(None);
            }
            let changes = self.fire(&cells)?;
            if are_closed {
                self.expire(&cells)?;
            }
            self.emitted.sweep()?;
            if !changes.is_empty() {
                return Ok(Some(changes));
            }
        }
    }

    fn late_rows(&self) -> u64 {
        self.trigger.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for FiringWindowAggregate {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        let mut tables = self.panes.take_changes(scope, &self.trigger)?;
        tables.push((TABLE.to_owned(), self.emitted.take_changes(scope, &self.panes.keys.index)?));
        if scope != Scope::Changed {
            tables.push((DELAYS.to_owned(), self.take_delays(scope)?));
        }
        Ok(tables)
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        self.is_loading = delta.is_moving();
        match table {
            TABLE => self.emitted.restore(delta),
            DELAYS => self.moving_delays.restore(delta),
            _ => self.panes.restore(table, delta),
        }
    }

    fn finish_restore(&mut self) -> Result<()> {
        for (key, _) in self.panes.finish_restore()? {
            for pane in self.panes.by_key[key as usize].iter().cloned().collect::<Vec<_>>() {
                self.open(key, self.assigner.first_open(pane.span.end - 2), pane.cell);
                if self.early_millis.is_some() && !self.is_loading {
                    self.delays.set(pane.cell, self.now_millis);
                }
            }
        }
        self.emitted.finish_restore(&mut self.panes.keys.index)?;
        for &id in self.emitted.restored() {
            let cell = self.restored_cell(self.emitted.slot(id), self.emitted.int64(id, 0))?;
            self.windows[cell as usize].emitted = Some(id);
        }
        self.restore_delays()
    }

    fn timers(&self, visit: &mut VisitTimer) {
        self.trigger.timers().for_each(|(cell, time)| visit(self.key_of(cell), time));
    }

    fn delays(&self, visit: &mut VisitTimer) {
        self.delays.iter().for_each(|(cell, time)| visit(self.key_of(cell), time));
    }

    fn layout(&self) -> Vec<StoredTable> {
        let holds = self
            .empty_results
            .iter()
            .cloned()
            .enumerate()
            .map(|(call, empty)| Holds::Emitted { call, empty });
        let columns = StoredColumn::all(&self.emitted.names()[1..], holds);
        self.panes
            .layout()
            .into_iter()
            .chain([StoredTable { columns, ..StoredTable::plain(TABLE) }])
            .collect()
    }

    fn memory_bytes(&self) -> usize {
        self.panes.memory_bytes()
            + self.emitted.memory_bytes()
            + self.trigger.memory_bytes()
            + self.delays.memory_bytes()
            + size_of_val(&self.windows[..])
    }
}
