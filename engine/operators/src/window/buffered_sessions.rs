//! Session windows that buffer their rows until they close, so that a retraction can shorten or split a
//! session.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use freshet_core::{BATCH_ROWS, Batch, Changelog, Result, Type, TypeKind, Watermark};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, RowId, RowStore, Scope};

use super::Window;
use super::local_time::LocalTime;
use super::trigger::WindowTrigger;
use crate::aggregate::Groups;
use crate::layout::StoredTable;
use crate::locate::Locator;
use crate::stateful::VisitTimer;
use crate::{AggregateSpec, Operator, Stateful};

const TABLE: &str = "rows";

pub struct BufferedSessions {
    gap: i64,
    time: usize,
    partition: Vec<usize>,
    locator: Locator,
    index: KeyIndex,
    rows: RowStore,
    /// Each key's rows in time order, indexed by key slot.
    timelines: Vec<Timeline>,
    held_rows: usize,
    trigger: WindowTrigger,
    /// The rows of closed sessions that have not been emitted yet, each with its session's bounds.
    leaving: VecDeque<(RowId, Range<i64>)>,
}

#[derive(Default)]
struct Timeline {
    /// The rows, sorted by local time and then by arrival.
    rows: BTreeMap<(i64, u64), RowId>,
    /// The rows up to this time are known to form one session. Remembering that avoids scanning a long
    /// session again.
    joined_until: Option<i64>,
}

impl Timeline {
    fn first_session(&mut self, gap: i64) -> Option<Range<i64>> {
        let start = self.rows.first_key_value()?.0.0;
        let known = self.joined_until.and_then(|time| self.rows.range(..=(time, u64::MAX)).next_back());
        let mut last = known.map_or(start, |(&(time, _), _)| time);
        // Each step jumps to the last row that is within one gap of the current one.
        while let Some((&(time, _), _)) = self.rows.range(..=(last + gap, u64::MAX)).next_back()
            && time > last
        {
            last = time;
        }
        self.joined_until = Some(last);
        Some(start..last + gap)
    }

    fn has_row_near(&self, time: i64, gap: i64) -> bool {
        self.rows.range((time - gap, 0)..=(time + gap, u64::MAX)).next().is_some()
    }
}

impl BufferedSessions {
    pub fn new(
        window: &Window,
        time: usize,
        input: &[Type],
        changelog: Changelog,
        partition: &[usize],
    ) -> Self {
        let name = |(position, ty): (usize, &Type)| {
            (format!("{position} of {} ({})", input.len(), ty.kind), ty.arrow())
        };
        let mut rows = RowStore::new(input.iter().enumerate().map(name));
        if changelog != Changelog::InsertOnly {
            rows = rows.with_retractions(0..input.len());
        }
        Self {
            gap: window.shape.step_and_size().0,
            time,
            partition: partition.to_vec(),
            locator: Locator::default(),
            index: KeyIndex::default(),
            rows,
            timelines: Vec::new(),
            held_rows: 0,
            trigger: WindowTrigger::new(LocalTime(window.zone.clone())),
            leaving: VecDeque::new(),
        }
    }

    fn close(&mut self, key: KeySlot) {
        let timeline = &mut self.timelines[key as usize];
        while let Some(session) = timeline.first_session(self.gap) {
            if session.end - 1 > self.trigger.passed() {
                return self.trigger.schedule(key, session.end - 1);
            }
            while let Some(row) = timeline.rows.first_entry().filter(|row| row.key().0 < session.end) {
                self.leaving.push_back((row.remove(), session.clone()));
            }
        }
        *timeline = Timeline::default();
        self.index.remove(key);
    }
}

impl Operator for BufferedSessions {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let times = self.trigger.clock.read(batch.column(self.time))?;
        let keys = self.locator.locate(&mut self.index, &batch.project(&self.partition))?;
        self.timelines.resize_with(self.index.slot_bound(), Timeline::default);
        let (gap, passed) = (self.gap, self.trigger.passed());
        let found = self.rows.apply_with(&self.index, &batch, &keys, |rows, row, id| {
            let (time, timeline) = (times[row], &mut self.timelines[keys[row] as usize]);
            timeline.joined_until = timeline.joined_until.min(Some(time));
            if batch.kind(row).is_retraction() {
                timeline.rows.remove(&(time, rows.arrival(id)));
                self.held_rows -= 1;
            } else if time + gap - 1 <= passed && !timeline.has_row_near(time, gap) {
                rows.remove(id);
                self.trigger.late_rows += 1;
            } else {
                timeline.rows.insert((time, rows.arrival(id)), id);
                self.held_rows += 1;
            }
        })?;
        for (row, (&key, &time)) in keys.iter().zip(&times).enumerate() {
            self.trigger.late_rows += u64::from(found[row].is_none() && time + gap - 1 <= passed);
            // Once a row is retracted, its session may end as early as the row's time.
            let end = if batch.kind(row).is_retraction() { time } else { time + gap };
            self.trigger.schedule(key, (end - 1).max(passed.saturating_add(1)));
        }
        self.rows.sweep()
    }

    fn advance(&mut self, watermark: Watermark) {
        self.trigger.advance(watermark);
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        while self.leaving.is_empty() {
            let due = self.trigger.take_due();
            if due.is_empty() {
                return Ok(None);
            }
            due.into_iter().for_each(|(key, _)| self.close(key));
        }
        let (ids, sessions): (Vec<_>, Vec<_>) =
            self.leaving.drain(..self.leaving.len().min(BATCH_ROWS)).unzip();
        let columns = [self.rows.gather(&ids)?, self.trigger.clock.columns(sessions.into_iter())].concat();
        ids.iter().for_each(|&id| self.rows.remove(id));
        self.held_rows -= ids.len();
        self.rows.sweep()?;
        Ok(Some(Batch::new(columns, ids.len())))
    }

    fn late_rows(&self) -> u64 {
        self.trigger.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for BufferedSessions {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        Ok(vec![(TABLE.to_owned(), self.rows.take_changes(scope, &self.index)?)])
    }

    fn restore(&mut self, _table: &str, delta: &Delta) -> Result<()> {
        self.rows.restore(delta)
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.rows.finish_restore(&mut self.index)?;
        self.timelines.resize_with(self.index.slot_bound(), Timeline::default);
        for ids in self.rows.restored().chunks(BATCH_ROWS) {
            let column = self.rows.gather_columns(ids.iter().copied().map(Some), [self.time])?;
            for (&id, &time) in ids.iter().zip(&self.trigger.clock.read(&column[0])?) {
                self.timelines[self.rows.slot(id) as usize].rows.insert((time, self.rows.arrival(id)), id);
                self.trigger.schedule(self.rows.slot(id), time + self.gap - 1);
            }
            self.held_rows += ids.len();
        }
        Ok(())
    }

    fn timers(&self, visit: &mut VisitTimer) {
        self.trigger.timers().for_each(|(slot, time)| visit(self.index.key(slot), time));
    }

    fn parts(&self) -> Vec<String> {
        self.rows.names().to_vec()
    }

    fn layout(&self) -> Vec<StoredTable> {
        vec![StoredTable::of_rows(TABLE, &self.rows)]
    }

    fn memory_bytes(&self) -> usize {
        self.index.memory_bytes()
            + self.rows.memory_bytes()
            + self.trigger.memory_bytes()
            + size_of_val(&self.timelines[..])
            + self.held_rows * 2 * size_of::<(i64, u64, RowId)>()
    }
}

/// Aggregates the rows of each session when it closes. The buffered rows are therefore its only state.
pub struct BufferedSessionAggregate {
    sessions: BufferedSessions,
    /// Keyed by the query's keys and then the window's three columns.
    groups: Groups,
    key_count: usize,
    leaving: Vec<KeySlot>,
}

impl BufferedSessionAggregate {
    pub fn new(window: &Window, time: usize, spec: &AggregateSpec) -> Result<Self> {
        let mut by_session = AggregateSpec { changelog: Changelog::InsertOnly, ..spec.clone() };
        by_session.keys.extend(spec.input.len()..spec.input.len() + 3);
        by_session.input.resize(spec.input.len() + 3, TypeKind::BigInt.not_null());
        Ok(Self {
            sessions: BufferedSessions::new(window, time, &spec.input, spec.changelog, &spec.keys),
            groups: Groups::new(&by_session)?,
            key_count: spec.keys.len(),
            leaving: Vec::new(),
        })
    }
}

impl Operator for BufferedSessionAggregate {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.sessions.push(port, batch)
    }

    fn advance(&mut self, watermark: Watermark) {
        self.sessions.advance(watermark);
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        while let Some(rows) = self.sessions.pull()? {
            self.groups.accumulate(&rows)?;
            self.leaving.extend(self.groups.keys.index.added().iter().map(|&(_, slot)| slot));
        }
        if self.leaving.is_empty() {
            return Ok(None);
        }
        let results =
            self.groups.take(&self.leaving.split_off(self.leaving.len().saturating_sub(BATCH_ROWS)))?;
        let mut columns = results.columns().to_vec();
        columns[self.key_count..].rotate_left(3);
        Ok(Some(results.with_columns(columns)))
    }

    fn late_rows(&self) -> u64 {
        self.sessions.late_rows()
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        self.sessions.state()
    }
}
