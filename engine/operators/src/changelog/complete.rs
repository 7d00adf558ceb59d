//! Completes the retractions of a change feed that omits a row's old values, or sends only its key.
//!
//! The operator stores the feed's rows by key, and emits each retraction with the values of the stored row:
//!
//! ```text
//! input                           output
//! +I (1, tea)                     +I (1, tea)
//! +U (1, milk), without a -U      -U (1, tea)   +U (1, milk)
//! -D (1, NULL), only the key      -D (1, milk)
//! ```
//!
//! A retraction removes the stored row that it equals. A key can have several rows, because in the files of a
//! parallel job an update's `+U` may overtake its `-U`. If no row is equal, the retraction removes whatever
//! the key has, provided that it identifies its row by key or comes from a database, which has one row per
//! key. An insert or update that identifies its row by key does the same.
//!
//! If a retraction finds no row, what happens depends on its record and on the operator's [`FeedHistory`]:
//!
//! | The retraction | All earlier rows were stored | Some have expired | The job had rows before this operator |
//! |---|---|---|---|
//! | Is complete | Emitted | Emitted | Emitted |
//! | Looks complete, but may hold columns' defaults | Emitted | Emitted | Emitted |
//! | Looks like placeholders, but may hold real zeros | Dropped | Emitted | Emitted |
//! | Either of those two, in a feed known to be key-only | Dropped | Dropped | Fails |
//! | Is certainly only a key, or is missing from an update | Dropped | Dropped | Fails |
//!
//! So if a feed always sends whole rows, the retraction of any row that the job has seen passes through
//! unchanged, whether or not the row is stored. This is why the operator can be added to a running job, and
//! why its rows can expire. The exception is an edit that drops the stored rows together with everything
//! computed from them. After such an edit, a retraction that finds no row is always dropped.

use std::collections::{HashMap, VecDeque};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow_select::interleave::interleave;
use freshet_core::{Batch, Error, Result, RowKind, Subtask};
use freshet_state::{Changes, Delta, KeySlot, Keys, RowId, Scope};

use super::history::{FeedFacts, FeedHistory};
use super::keyed::next_piece;
use super::{CompleteRetractionsSpec, KeyedStore};
use crate::layout::{Holds, StoredTable};
use crate::{Operator, Stateful};

/// The tag of a row that did not replace its key's rows when it was added, so the key may have others too.
const SHARES_KEY: i64 = 1;

pub struct CompleteRetractions {
    spec: CompleteRetractionsSpec,
    rows: KeyedStore,
    history: FeedHistory,
    input: Batch,
    changes: VecDeque<PendingChange>,
}

/// A change that has not been emitted yet.
#[derive(Clone, Copy)]
struct PendingChange {
    kind: RowKind,
    /// The row of the input that caused it.
    cause: u32,
    /// The stored row from which it takes the kept columns. If `None`, it takes them from the input row.
    stored: Option<RowId>,
}

/// The values of a batch, and of the stored rows that its retractions may remove, encoded for comparison.
#[derive(Default)]
struct Encoded {
    input: Keys,
    stored: Keys,
    positions: HashMap<RowId, usize>,
}

impl Encoded {
    fn are_equal(&self, row: usize, id: RowId) -> bool {
        self.input.get(row) == self.stored.get(self.positions[&id])
    }
}

impl CompleteRetractions {
    pub fn new(spec: &CompleteRetractionsSpec, subtask: Subtask) -> Self {
        Self {
            spec: spec.clone(),
            rows: KeyedStore::new(&spec.rows),
            history: FeedHistory::new(subtask),
            input: Batch::new(Vec::new(), 0),
            changes: VecDeque::new(),
        }
    }

    fn encode(&self, values: &Batch, slots: &[KeySlot]) -> Result<Encoded> {
        let mut encoded = Encoded::default();
        let retractions = slots.iter().zip(values.kinds()).filter(|(_, kind)| kind.is_retraction());
        let mut slots: Vec<_> = retractions.map(|(&slot, _)| slot).collect();
        slots.sort_unstable();
        slots.dedup();
        let ids: Vec<_> = slots.into_iter().flat_map(|slot| self.rows.store.rows(slot)).collect();
        if !ids.is_empty() {
            encoded.input.encode(values.columns(), values.rows());
            encoded.stored.encode(&self.rows.store.gather(&ids)?, ids.len());
            encoded.positions = ids.into_iter().zip(0..).collect();
        }
        Ok(encoded)
    }

    /// Whether to trust the old values in a change that finds no stored row. See the table at the top of the
    /// file.
    fn trusts_old_values(&self, by_key: bool, is_complete: Option<bool>) -> Result<bool> {
        let FeedFacts { joined_late, has_expired_rows, is_key_only, began_midway } = self.history.facts;
        match is_complete {
            _ if began_midway => Ok(false),
            Some(true) => Ok(true),
            None if !is_key_only => Ok(!by_key || joined_late || has_expired_rows),
            _ if joined_late => Err(Error::user(
                "a change gives only the key of a row that is not stored, since the job resumed from a checkpoint \
                 that kept no rows of this table",
            )
            .with_hint("start the job anew with --fresh, from a snapshot of the table")),
            _ => Ok(false),
        }
    }

    fn output(&self, changes: &[PendingChange]) -> Result<Batch> {
        let causes = UInt32Array::from_iter_values(changes.iter().map(|change| change.cause));
        let mut columns: Vec<ArrayRef> = self.input.take(&causes)?.columns()[..self.spec.width].to_vec();
        let ids: Vec<_> = changes.iter().filter_map(|change| change.stored).collect();
        if !ids.is_empty() {
            let mut next_stored = 0..;
            let pick =
                |(row, change): (usize, &PendingChange)| match change.stored.and_then(|_| next_stored.next())
                {
                    Some(stored) => (1, stored),
                    None => (0, row),
                };
            let picks: Vec<_> = changes.iter().enumerate().map(pick).collect();
            for (&position, stored) in self.spec.kept.iter().zip(self.rows.store.gather(&ids)?) {
                if let Some(column) = columns.get_mut(position) {
                    *column = interleave(&[column.as_ref(), stored.as_ref()], &picks)?;
                }
            }
        }
        Ok(Batch::new(columns, changes.len()).with_kinds(changes.iter().map(|change| change.kind)))
    }
}

impl Operator for CompleteRetractions {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let (values, by_key) = (batch.project(&self.spec.kept), batch.column(self.spec.by_key).as_boolean());
        let complete = batch.column(self.spec.complete).as_boolean();
        let slots = self.rows.locate(&values);
        let adds: Vec<_> =
            (0..batch.rows()).map(|row| by_key.is_valid(row) && !batch.kind(row).is_retraction()).collect();
        let added_slots: Vec<_> =
            slots.iter().zip(&adds).filter(|(_, adds)| **adds).map(|row| *row.0).collect();
        let added = values.filter(&BooleanArray::from(adds))?;
        // All of the batch's new rows are stored at once, so each change must ignore those that come after
        // it.
        let added = self.rows.store.insert(&self.rows.index, added.columns(), &added_slots)?;
        let encoded = self.encode(&values, &slots)?;
        let (mut to_come, mut held) = (added.as_slice(), Vec::new());

        for (row, (cause, kind)) in (0..).zip(batch.kinds()).enumerate() {
            let as_it_came = PendingChange { kind, cause, stored: None };
            if by_key.is_null(row) {
                self.changes.push_back(as_it_came);
                continue;
            }
            let (by_key, is_complete) =
                (by_key.value(row), complete.is_valid(row).then(|| complete.value(row)));
            let (store, facts) = (&self.rows.store, &mut self.history.facts);
            let horizon = to_come.first().map_or(u64::MAX, |&id| store.arrival(id));
            held.clear();
            if kind.is_retraction() || by_key {
                held.extend(store.rows(slots[row]).take_while(|&id| store.arrival(id) < horizon));
            }
            facts.is_key_only |= is_complete == Some(false);
            if kind.is_retraction() {
                facts.is_key_only &= is_complete != Some(true);
                if let Some(&equal) = held.iter().find(|&&id| encoded.are_equal(row, id)) {
                    held.clear();
                    held.push(equal);
                } else if is_complete == Some(true) && kind == RowKind::Delete {
                    held.retain(|&id| store.tag(id) != SHARES_KEY);
                } else {
                    facts.is_key_only |= is_complete.is_none() && !held.is_empty();
                }
            }
            let is_trusted = held.is_empty() && self.trusts_old_values(by_key, is_complete)?;
            for &id in &held {
                self.rows.store.remove(id);
                let kind = if kind.is_retraction() { kind } else { RowKind::UpdateBefore };
                self.changes.push_back(PendingChange { kind, cause, stored: Some(id) });
            }
            if !kind.is_retraction() {
                if !by_key {
                    self.rows.store.set_tag(to_come[0], SHARES_KEY);
                }
                to_come = &to_come[1..];
                let kind = if held.is_empty() { kind } else { RowKind::UpdateAfter };
                self.changes.push_back(PendingChange { kind, ..as_it_came });
            } else if is_trusted {
                self.changes.push_back(as_it_came);
            }
        }
        self.input = batch;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        if self.changes.is_empty() {
            self.input = Batch::new(Vec::new(), 0);
            return self.rows.sweep().map(|()| None);
        }
        let changes = next_piece(&mut self.changes, |change| change.kind);
        self.output(&changes).map(Some)
    }

    fn tick(&mut self, now_millis: i64) {
        self.history.facts.has_expired_rows |= self.rows.tick(now_millis);
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for CompleteRetractions {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        let mut tables = self.rows.take_changes(scope)?;
        tables.push((FeedHistory::TABLE.to_owned(), self.history.take_changes(scope)?));
        Ok(tables)
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        if table == FeedHistory::TABLE {
            self.history.restore(delta)
        } else {
            self.rows.restore(table, delta)
        }
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.rows.finish_restore()
    }

    fn join_late(&mut self) {
        self.history.facts.joined_late = true;
    }

    fn note_expiry(&mut self) {
        self.history.facts.has_expired_rows = true;
    }

    fn layout(&self) -> Vec<StoredTable> {
        let kept = self.spec.kept.iter().copied().map(Holds::Input);
        vec![
            StoredTable::of_store(KeyedStore::TABLE, &self.rows.store, kept),
            StoredTable::plain(FeedHistory::TABLE),
        ]
    }

    fn memory_bytes(&self) -> usize {
        self.rows.memory_bytes()
    }

    fn parts(&self) -> Vec<String> {
        self.rows.parts()
    }
}
