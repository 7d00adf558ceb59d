//! The event-time temporal join, like Flink's `TemporalRowTimeJoinOperator`.
//!
//! Each left row is joined with the version of its key that was valid at the row's time. The row waits until
//! the watermark reaches that time, because only then have all earlier versions arrived.
//!
//! ```text
//! input                       output
//! rate   EUR 1.1, time 1
//! order  EUR 20,  time 5
//! rate   EUR 1.2, time 4
//! rate   EUR 1.3, time 6
//! watermark 5                 +I (EUR, 20, 1.2)    the rate 1.1 leaves the state
//! ```

use std::collections::{BTreeSet, VecDeque};

use arrow_array::{BooleanArray, UInt32Array};
use freshet_core::{BATCH_ROWS, Batch, Changelog, Error, Result, RowKind, Watermark};
use freshet_state::{Changes, Delta, RowId, Scope};

use super::pairs::{JoinCondition, JoinOutput, Pair};
use super::state::{JoinState, LEFT, RIGHT, StoredRow};
use super::time_index::{NO_TIME, TimeIndex, times};
use super::{JoinKind, StreamJoinSpec};
use crate::changelog::{KeyedRows, KeyedStore};
use crate::layout::StoredTable;
use crate::stateful::VisitTimer;
use crate::{Operator, Stateful};

/// The tag of a version that says that its key was deleted.
const DELETED: i64 = 1;

pub struct TemporalJoin {
    sides: JoinState,
    time_indexes: [TimeIndex; 2],
    condition: Option<JoinCondition>,
    keeps_unmatched: bool,
    /// If there is a `given`, this has every column, and `projection` then picks those of the result.
    output: JoinOutput,
    projection: Vec<usize>,
    /// The rows emitted so far, if the left input has retractions. They are stored because the version that a
    /// row was joined with may be gone by the time that the row is retracted.
    given: Option<KeyedStore>,
    retractions: Option<Batch>,
    /// The left rows that the watermark has reached, in order of time.
    due: VecDeque<RowId>,
    watermark: Watermark,
    late_rows: u64,
}

impl TemporalJoin {
    pub fn new(spec: &StreamJoinSpec, times: [usize; 2]) -> Result<Self> {
        if !matches!(spec.kind, JoinKind::Inner | JoinKind::Left) {
            return Err(Error::user("a temporal join must be an INNER or a LEFT join"));
        }
        let (mut inner, mut projection, mut given) =
            (spec.clone(), Vec::from_iter(0..spec.output.len()), None);
        (inner.left.ttl, inner.right.ttl, inner.right.changelog) = (None, None, Changelog::InsertOnly);
        if spec.left.changelog != Changelog::InsertOnly {
            let columns = [&spec.left.columns[..], &spec.right.columns].concat();
            projection = std::mem::replace(&mut inner.output, (0..columns.len()).collect());
            let rows = KeyedRows { columns, keys: spec.left.keys.clone(), ttl: spec.left.ttl };
            given = Some(KeyedStore::new(&rows).with_retractions(0..spec.left.columns.len()));
        }
        Ok(Self {
            sides: JoinState::new(&inner),
            time_indexes: times.map(|column| TimeIndex::new(column, 0)),
            condition: JoinCondition::of(&inner),
            keeps_unmatched: spec.kind == JoinKind::Left,
            output: JoinOutput::new(&inner),
            projection,
            given,
            retractions: None,
            due: VecDeque::new(),
            watermark: Watermark::START,
            late_rows: 0,
        })
    }

    /// Stores left rows. A retraction cancels its row if that is still waiting, and otherwise retracts the
    /// result that was emitted for it.
    fn push_rows(&mut self, batch: &Batch) -> Result<()> {
        let time_index = &mut self.time_indexes[LEFT];
        let time_of = times(batch.column(time_index.column));
        let mut was_given: Vec<_> = batch.kinds().map(RowKind::is_retraction).collect();
        self.sides.apply(LEFT, batch, |store, StoredRow { row, id }| {
            if std::mem::take(&mut was_given[row]) {
                time_index.remove(store, id);
            } else {
                time_index.add(store, id, time_of(row));
            }
        })?;
        if let Some(given) = &mut self.given {
            let retractions = batch.filter(&BooleanArray::from(was_given))?;
            let slots = given.locate(&retractions);
            let ids = given.store.apply(&given.index, &retractions, &slots)?.into_iter().flatten();
            let changes: Vec<_> = ids.map(|id| (RowKind::Delete, id)).collect();
            self.retractions = Some(given.changes(&changes)?).filter(|batch| !batch.is_empty());
        }
        Ok(())
    }

    fn push_versions(&mut self, batch: &Batch) -> Result<()> {
        let kept = (0..).zip(batch.kinds()).filter(|(_, kind)| *kind != RowKind::UpdateBefore);
        let batch = batch.take(&UInt32Array::from_iter_values(kept.map(|(row, _)| row)))?;
        let time_index = &mut self.time_indexes[RIGHT];
        if batch.column(time_index.column).null_count() > 0 {
            return Err(Error::user("a change to a versioned table has a NULL event time").with_hint(
                "take the time from a column that deletes have too, such as the message's timestamp",
            ));
        }
        let time_of = times(batch.column(time_index.column));
        self.sides.apply(
            RIGHT,
            &Batch::new(batch.columns().to_vec(), batch.rows()),
            |store, StoredRow { row, id }| {
                if batch.kind(row) == RowKind::Delete {
                    store.set_tag(id, DELETED);
                }
                time_index.add(store, id, time_of(row));
            },
        )
    }

    fn version(&self, id: RowId) -> Option<RowId> {
        let (versions, slot) = (&self.sides.stores[RIGHT], self.sides.stores[LEFT].slot(id));
        let latest = self.time_indexes[RIGHT].latest(versions, slot, self.time_indexes[LEFT].time(id));
        latest.filter(|&version| versions.tag(version) != DELETED)
    }

    fn collect_due(&mut self) {
        let (time_index, store) = (&mut self.time_indexes[LEFT], &self.sides.stores[LEFT]);
        self.due.extend(std::iter::from_fn(|| time_index.pop_due(self.watermark)));
        self.due.make_contiguous().sort_by_key(|&id| (time_index.time(id), store.arrival(id)));
    }

    /// Drops and counts the late rows that find no version. Such a row may have had a version that has since
    /// been pruned, and a `LEFT` join would then emit NULL in place of the true value. A row with a NULL key
    /// or time never had a version, so it is processed as usual.
    fn drop_rows_that_lost_their_version(&mut self) -> Result<()> {
        let is_suspect = |&id: &RowId| {
            (NO_TIME + 1..self.watermark.0).contains(&self.time_indexes[LEFT].time(id))
                && self.version(id).is_none()
        };
        let suspects: Vec<_> = self.due.iter().copied().filter(is_suspect).collect();
        if suspects.is_empty() {
            return Ok(());
        }
        let rows = Batch::new(self.sides.stores[LEFT].gather(&suspects)?, suspects.len());
        let key_nulls = self.sides.key_nulls(LEFT, &rows);
        let has_key = |row: usize| key_nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let lost: BTreeSet<_> =
            (0..suspects.len()).filter(|&row| has_key(row)).map(|row| suspects[row]).collect();
        self.due.retain(|id| !lost.contains(id));
        self.late_rows += lost.len() as u64;
        lost.into_iter().for_each(|id| self.forget_row(id));
        Ok(())
    }

    fn forget_row(&mut self, id: RowId) {
        self.sides.remove(LEFT, id);
        self.time_indexes[LEFT].remove(&self.sides.stores[LEFT], id);
    }

    fn join_due(&mut self) -> Result<Option<Batch>> {
        let ids: Vec<_> = self.due.drain(..self.due.len().min(BATCH_ROWS)).collect();
        let pairs: Vec<Pair> = ids.iter().map(|&id| [Some(id), self.version(id)]).collect();
        let found: Vec<_> = pairs.iter().copied().filter(|pair| pair[RIGHT].is_some()).collect();
        let holds =
            self.condition.as_ref().map(|condition| condition.test(&self.sides, &found)).transpose()?;
        let mut holds = holds.iter().flatten();
        for (id, pair) in ids.into_iter().zip(pairs) {
            if pair[RIGHT].is_some() && holds.next() != Some(false) {
                self.output.push(RowKind::Insert, pair);
            } else if self.keeps_unmatched {
                self.output.push(RowKind::Insert, [Some(id), None]);
            }
            self.forget_row(id);
        }
        let batch = self.output.take(&self.sides)?;
        if let Some((given, batch)) = self.given.as_mut().zip(batch.as_ref()) {
            let slots = given.locate(batch);
            given.store.insert(&given.index, batch.columns(), &slots)?;
        }
        Ok(batch)
    }

    /// Removes the versions that no future row can need. Of a key's versions up to the watermark, only the
    /// latest is kept, and not even that one if it is a delete.
    fn prune(&mut self) {
        let (time_index, mut passed) = (&mut self.time_indexes[RIGHT], Vec::new());
        while let Some(id) = time_index.pop_due(self.watermark) {
            let (store, now) = (&self.sides.stores[RIGHT], self.watermark.0);
            let current =
                time_index.latest(store, store.slot(id), now).filter(|&id| store.tag(id) != DELETED);
            time_index.find(store, store.slot(id), i64::MIN..=now, &mut passed);
            for id in passed.drain(..).filter(|&id| Some(id) != current) {
                self.sides.remove(RIGHT, id);
                time_index.remove(&self.sides.stores[RIGHT], id);
            }
        }
    }
}

impl Operator for TemporalJoin {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        let batch = self.sides.relevant(port, batch)?;
        if port == RIGHT {
            return self.push_versions(&batch);
        }
        self.push_rows(&batch)?;
        self.collect_due();
        self.drop_rows_that_lost_their_version()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let mut batch = self.retractions.take();
        while batch.is_none() && !self.due.is_empty() {
            batch = self.join_due()?;
        }
        if batch.is_none() {
            self.prune();
            self.sides.sweep()?;
            self.given.as_mut().map(KeyedStore::sweep).transpose()?;
        }
        Ok(batch.map(|batch| batch.project(&self.projection)))
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
        self.collect_due();
    }

    fn tick(&mut self, now_millis: i64) {
        if let Some(given) = &mut self.given {
            given.tick(now_millis);
        }
    }

    fn late_rows(&self) -> u64 {
        self.late_rows
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for TemporalJoin {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        let given = self.given.as_mut().map(|given| given.take_changes(scope)).transpose()?;
        Ok([self.sides.take_changes(scope)?, given.unwrap_or_default()].concat())
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        match table {
            KeyedStore::TABLE => self.given.as_mut().map_or(Ok(()), |given| given.restore(table, delta)),
            _ => self.sides.restore(table, delta),
        }
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.sides.finish_restore()?;
        self.time_indexes
            .iter_mut()
            .zip(&self.sides.stores)
            .for_each(|(time_index, store)| time_index.restore(store));
        self.given.as_mut().map_or(Ok(()), KeyedStore::finish_restore)
    }

    fn timers(&self, visit: &mut VisitTimer) {
        [LEFT, RIGHT].into_iter().for_each(|side| self.time_indexes[side].timers(&self.sides, side, visit));
    }

    fn parts(&self) -> Vec<String> {
        [self.sides.parts(), self.given.as_ref().map(KeyedStore::parts).unwrap_or_default()].concat()
    }

    fn layout(&self) -> Vec<StoredTable> {
        self.sides.layout().into_iter().chain(self.given.iter().flat_map(KeyedStore::layout)).collect()
    }

    fn memory_bytes(&self) -> usize {
        self.sides.memory_bytes()
            + self.time_indexes.iter().map(TimeIndex::memory_bytes).sum::<usize>()
            + self.given.as_ref().map_or(0, KeyedStore::memory_bytes)
    }
}
