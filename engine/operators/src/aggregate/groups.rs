//! The table behind every aggregate: a slot for each group, and each call's cell in that slot.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use freshet_core::{Batch, Result};
use freshet_state::{Column, Delta, KeyIndex, Keys, Slot, encoding};

use super::accumulator::{Accumulator, Count, Rows};
use super::call::Call;
use crate::{AggregateSpec, Phase, Stateful};

const TABLE: &str = "groups";

pub struct Groups {
    key_columns: Vec<usize>,
    key_types: Vec<DataType>,
    /// The input is from [`Self::partial_rows`] rather than the query's own rows.
    takes_partials: bool,
    keys: Keys,
    index: KeyIndex,
    /// The rows in each group. A group with none does not exist.
    sizes: Count,
    calls: Vec<Call>,
}

impl Groups {
    pub fn new(spec: &AggregateSpec) -> Result<Self> {
        let takes_partials = spec.phase == Phase::Final;
        Ok(Self {
            key_columns: if takes_partials { (0..spec.keys.len()).collect() } else { spec.keys.clone() },
            key_types: spec.keys.iter().map(|&key| spec.input[key].arrow()).collect(),
            takes_partials,
            keys: Keys::default(),
            index: KeyIndex::default(),
            sizes: Count::default(),
            calls: spec.calls.iter().map(|call| Call::new(call, spec)).collect::<Result<_>>()?,
        })
    }

    pub fn index(&self) -> &KeyIndex {
        &self.index
    }

    pub fn exists(&self, slot: Slot) -> bool {
        self.sizes.get(slot) > 0
    }

    pub fn keys_of(&self, batch: &Batch) -> Batch {
        batch.project(&self.key_columns)
    }

    /// How many of the query's rows a batch of input stands for.
    pub fn rows_behind(&self, batch: &Batch) -> u64 {
        if !self.takes_partials {
            return batch.rows() as u64;
        }
        batch
            .column(self.key_columns.len())
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .sum::<i64>()
            .unsigned_abs()
    }

    /// The slot of each row's group.
    pub fn locate(&mut self, batch: &Batch) -> Vec<Slot> {
        self.keys.encode(self.keys_of(batch).columns(), batch.rows());
        let slots = self.index.update(&self.keys);
        self.resize();
        slots
    }

    fn resize(&mut self) {
        self.sizes.resize(self.index.slot_bound());
        self.calls.iter_mut().for_each(|call| call.resize(self.index.slot_bound()));
    }

    pub fn accumulate(&mut self, batch: &Batch, slots: &[Slot]) -> Result<()> {
        if self.takes_partials {
            return self.merge(slots, &batch.columns()[self.key_columns.len()..]);
        }
        let weights = batch.has_kinds().then(|| self.weigh(batch, slots));
        let counted = weights.as_ref().map(|weights| weights.iter().map(|&weight| weight != 0).collect());
        let rows = Rows { slots, weights: weights.as_deref(), counted };
        if weights.is_none() {
            self.sizes.update(&rows, &[])?;
        }
        self.calls.iter_mut().try_for_each(|call| call.update(&self.index, batch, &rows))
    }

    /// Counts each row into its group. As in Flink, a retraction from a group that does not exist is ignored: a
    /// changelog may begin after the row that it takes back.
    fn weigh(&mut self, batch: &Batch, slots: &[Slot]) -> Vec<i8> {
        let weigh = |(row, &slot): (usize, &Slot)| {
            let weight = if batch.kind(row).is_retraction() { -i8::from(self.exists(slot)) } else { 1 };
            self.sizes.add(slot, weight.into());
            weight
        };
        slots.iter().enumerate().map(weigh).collect()
    }

    fn merge(&mut self, slots: &[Slot], partials: &[ArrayRef]) -> Result<()> {
        let (sizes, mut rest) = partials.split_at(1);
        self.sizes.merge(slots, sizes)?;
        self.calls.iter_mut().try_for_each(|call| call.merge(slots, &mut rest))
    }

    pub fn values(&self, slots: &[Slot]) -> Result<Vec<ArrayRef>> {
        self.calls.iter().map(|call| call.values(slots)).collect()
    }

    pub fn keys(&self, slots: &[Slot]) -> Result<Vec<ArrayRef>> {
        encoding::decode(&self.key_types, slots.iter().map(|&slot| self.index.key(slot)))
    }

    /// The groups' keys and partial results.
    pub fn partial_rows(&self, slots: &[Slot]) -> Result<Batch> {
        let mut columns = self.keys(slots)?;
        columns.extend(partials(&self.sizes, &self.calls, slots)?.into_iter().map(|(_, column)| column));
        Ok(Batch::new(columns, slots.len()))
    }

    pub fn remove(&mut self, slots: &[Slot]) {
        self.sizes.clear(slots);
        self.calls.iter_mut().for_each(|call| call.clear(slots));
        slots.iter().for_each(|&slot| self.index.remove(slot));
    }

    /// Empties a table that no checkpoint stores.
    pub fn clear(&mut self) {
        self.index.clear();
        self.resize();
    }

    fn restore_groups(&mut self, delta: &Delta) -> Result<()> {
        let slots = self.index.restore(delta);
        self.resize();
        self.sizes.clear(&slots);
        self.calls.iter_mut().for_each(|call| call.clear_for_restore(&slots));
        if delta.is_removals() {
            return Ok(());
        }
        let wanted = partials(&self.sizes, &self.calls, &[])?;
        self.merge(&slots, &wanted.iter().map(|column| delta.column(column)).collect::<Result<Vec<_>>>()?)
    }
}

fn partials(sizes: &Count, calls: &[Call], slots: &[Slot]) -> Result<Vec<Column>> {
    let mut columns = vec![("rows".to_owned(), sizes.values(slots)?)];
    for call in calls {
        columns.extend(call.partials(slots)?);
    }
    Ok(columns)
}

impl Stateful for Groups {
    fn take_deltas(&mut self) -> Result<Vec<(String, Vec<Delta>)>> {
        let groups = self.index.take_delta(|slots| partials(&self.sizes, &self.calls, slots))?;
        let mut tables = vec![(TABLE.to_owned(), groups)];
        for (name, distinct) in self.calls.iter_mut().filter_map(Call::distinct_table) {
            tables.push((name.to_owned(), distinct.take_delta()?));
        }
        Ok(tables)
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        if table == TABLE {
            return self.restore_groups(delta);
        }
        match self.calls.iter_mut().filter_map(Call::distinct_table).find(|(name, _)| *name == table) {
            Some((_, distinct)) => distinct.restore(delta),
            // Of a call that the job no longer makes.
            None => Ok(()),
        }
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.calls.iter_mut().try_for_each(|call| call.finish_restore(&self.index))
    }

    fn parts(&self) -> Vec<String> {
        self.calls.iter().map(Call::part).collect()
    }

    fn memory_bytes(&self) -> usize {
        self.index.memory_bytes()
            + self.sizes.memory_bytes()
            + self.calls.iter().map(Call::memory_bytes).sum::<usize>()
    }
}
