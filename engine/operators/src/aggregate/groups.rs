//! The state of an aggregate. Each group's key has a slot, which is also the index of its accumulators.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use freshet_core::{Batch, Result};
use freshet_state::{Changes, Delta, KeyIndex, KeySlot, Scope, encoding};

use super::calls::Calls;
use crate::layout::StoredTable;
use crate::locate::Locator;
use crate::{AggregatePhase, AggregateSpec, Stateful};

const TABLE: &str = "groups";

/// The keys of an aggregate's input, and their slots.
pub struct GroupKeys {
    columns: Vec<usize>,
    types: Vec<DataType>,
    locator: Locator,
    pub index: KeyIndex,
}

impl GroupKeys {
    pub fn new(spec: &AggregateSpec) -> Self {
        Self {
            columns: spec.key_columns(),
            types: spec.keys.iter().map(|&key| spec.input[key].arrow()).collect(),
            locator: Locator::default(),
            index: KeyIndex::with_ttl(spec.ttl.filter(|_| spec.phase != AggregatePhase::Local)),
        }
    }

    pub fn of(&self, batch: &Batch) -> Batch {
        batch.project(&self.columns)
    }

    pub fn locate(&mut self, batch: &Batch) -> Result<Vec<KeySlot>> {
        let keys = self.of(batch);
        self.locator.locate(&mut self.index, &keys)
    }

    pub fn at(&self, slots: &[KeySlot]) -> Result<Vec<ArrayRef>> {
        encoding::decode(&self.types, slots.iter().map(|&slot| self.index.key(slot)))
    }
}

pub struct Groups {
    pub keys: GroupKeys,
    pub calls: Calls,
}

impl Groups {
    pub fn new(spec: &AggregateSpec) -> Result<Self> {
        Ok(Self { keys: GroupKeys::new(spec), calls: Calls::new(spec, spec.keys.len())? })
    }

    /// The slot of each row's group.
    pub fn locate(&mut self, batch: &Batch) -> Result<Vec<KeySlot>> {
        let slots = self.keys.locate(batch)?;
        self.calls.resize(self.keys.index.slot_bound());
        Ok(slots)
    }

    /// Adds a batch to its groups, and returns the slot of each row's group.
    pub fn accumulate(&mut self, batch: &Batch) -> Result<Vec<KeySlot>> {
        let slots = self.locate(batch)?;
        self.calls.accumulate(batch, &slots)?;
        Ok(slots)
    }

    /// Removes the groups and returns their keys and results, except for groups whose rows have all been
    /// retracted.
    pub fn take(&mut self, slots: &[KeySlot]) -> Result<Batch> {
        let shown: Vec<_> = slots.iter().copied().filter(|&slot| self.calls.has_rows(slot)).collect();
        let columns = [self.keys.at(&shown)?, self.calls.values(&shown)?].concat();
        self.remove(slots);
        Ok(Batch::new(columns, shown.len()))
    }

    pub fn remove(&mut self, slots: &[KeySlot]) {
        slots.iter().for_each(|&slot| self.keys.index.remove(slot));
        self.calls.clear(slots);
    }

    fn restore_groups(&mut self, delta: &Delta) -> Result<()> {
        let slots = self.keys.index.restore(delta);
        self.calls.resize(self.keys.index.slot_bound());
        self.calls.clear(&slots);
        if delta.is_removals() {
            return Ok(());
        }
        let wanted = self.calls.stored(&[])?;
        self.calls
            .load(&slots, &wanted.iter().map(|column| delta.column(column)).collect::<Result<Vec<_>>>()?)
    }
}

impl Stateful for Groups {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        let mut tables = self.calls.take_changes(scope, &self.keys.index, &|slot| (slot, 0))?;
        tables
            .push((TABLE.to_owned(), self.keys.index.take_changes(scope, |slots| self.calls.stored(slots))?));
        Ok(tables)
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        if table == TABLE { self.restore_groups(delta) } else { self.calls.restore(table, delta) }
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.calls.finish_restore(&mut self.keys.index, &|(slot, _)| slot)
    }

    fn parts(&self) -> Vec<String> {
        self.calls.parts()
    }

    fn layout(&self) -> Vec<StoredTable> {
        let groups = StoredTable { columns: self.calls.stored_columns(), ..StoredTable::plain(TABLE) };
        [groups].into_iter().chain(self.calls.value_tables()).collect()
    }

    fn memory_bytes(&self) -> usize {
        self.keys.index.memory_bytes() + self.calls.memory_bytes()
    }
}
