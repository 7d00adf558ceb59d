//! `GROUP BY` in batch mode.

use freshet_core::{BATCH_ROWS, Batch, Result};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, Scope};

use super::blocking::Blocking;
use crate::aggregate::Groups;
use crate::layout::StoredTable;
use crate::locate::Locator;
use crate::{AggregateSpec, Stateful};

const EMITTED: &str = "emitted";

pub struct HashAggregate {
    groups: Groups,
    /// The first slot that has not been emitted.
    next_slot: KeySlot,
    /// Present if there are no keys, and so one row is due whatever the input. It gets an entry once that row
    /// has been emitted. Otherwise a restored operator could not tell that from having had no input.
    emitted: Option<KeyIndex>,
}

impl HashAggregate {
    pub fn new(spec: &AggregateSpec) -> Result<Self> {
        Ok(Self {
            groups: Groups::new(spec)?,
            next_slot: 0,
            emitted: spec.keys.is_empty().then(KeyIndex::default),
        })
    }
}

impl Blocking for HashAggregate {
    fn consume(&mut self, batch: &Batch) -> Result<()> {
        self.groups.accumulate(batch).map(drop)
    }

    fn emit(&mut self) -> Result<Option<Batch>> {
        if let Some(emitted) = self.emitted.as_mut().filter(|emitted| emitted.is_empty()) {
            let no_key = Batch::new(Vec::new(), 1);
            Locator::default().locate(emitted, &no_key)?;
            let slots = self.groups.locate(&no_key)?;
            let values = self.groups.calls.values(&slots)?;
            self.groups.remove(&slots);
            return Ok(Some(Batch::new(values, 1)));
        }
        let index = &self.groups.keys.index;
        let unseen = self.next_slot..index.slot_bound() as KeySlot;
        let slots: Vec<_> = unseen.filter(|&slot| index.contains(slot)).take(BATCH_ROWS).collect();
        self.next_slot = slots.last().map_or(index.slot_bound() as KeySlot, |last| last + 1);
        (!slots.is_empty()).then(|| self.groups.take(&slots)).transpose()
    }

    fn state(&mut self) -> &mut dyn Stateful {
        self
    }
}

impl Stateful for HashAggregate {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        let mut tables = self.groups.take_changes(scope)?;
        if let Some(emitted) = &mut self.emitted {
            tables.push((EMITTED.to_owned(), emitted.take_changes(scope, |_| Ok(Vec::new()))?));
        }
        Ok(tables)
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        match &mut self.emitted {
            Some(emitted) if table == EMITTED => drop(emitted.restore(delta)),
            _ => self.groups.restore(table, delta)?,
        }
        Ok(())
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.groups.finish_restore()
    }

    fn layout(&self) -> Vec<StoredTable> {
        let emitted = self.emitted.as_ref().map(|_| StoredTable::plain(EMITTED));
        self.groups.layout().into_iter().chain(emitted).collect()
    }

    fn memory_bytes(&self) -> usize {
        self.groups.memory_bytes()
    }
}
