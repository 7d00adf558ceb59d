//! One aggregate call: its `FILTER`, its `DISTINCT` and its accumulator.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use freshet_core::{BATCH_ROWS, Batch, Result, Type};
use freshet_state::{Column, KeyIndex, Multiset, Slot, encoding};

use super::accumulator::{Accumulator, Rows};
use crate::{AggregateCall, AggregateSpec};

pub struct Call {
    spec: AggregateCall,
    argument_types: Vec<DataType>,
    accumulator: Box<dyn Accumulator>,
    /// Stands before the accumulator, which then sees a value only when it appears or disappears. It is the call's
    /// whole stored state, since the accumulator can be rebuilt from it.
    distinct: Option<Multiset>,
}

impl Call {
    pub fn new(spec: &AggregateCall, aggregate: &AggregateSpec) -> Result<Self> {
        let types = spec.argument_types(&aggregate.input);
        let is_distinct = spec.distinct || spec.function.needs_distinct_input(aggregate.changelog);
        Ok(Self {
            spec: spec.clone(),
            argument_types: types.iter().map(Type::arrow).collect(),
            accumulator: spec.function.accumulator(&types, aggregate.changelog)?,
            distinct: is_distinct.then(Multiset::default),
        })
    }

    /// What the call's state is, such that another call with the same could restore it.
    pub fn part(&self) -> String {
        let types: Vec<_> = self.argument_types.iter().map(ToString::to_string).collect();
        let form = if self.distinct.is_some() { "values" } else { "result" };
        format!("{} ({form} of {})", self.spec.meaning, types.join(", "))
    }

    pub fn resize(&mut self, bound: usize) {
        self.accumulator.resize(bound);
    }

    pub fn clear(&mut self, slots: &[Slot]) {
        self.accumulator.clear(slots);
        if let Some(distinct) = &mut self.distinct {
            slots.iter().for_each(|&slot| distinct.clear(slot));
        }
    }

    pub fn update(&mut self, groups: &KeyIndex, batch: &Batch, all: &Rows) -> Result<()> {
        let arguments = batch.project(&self.spec.arguments);
        let rows = Rows { slots: all.slots, weights: all.weights, counted: self.counted(batch, all) };
        let outcome = match &mut self.distinct {
            None => self.accumulator.update(&rows, arguments.columns()),
            Some(distinct) => {
                let mut changes = Vec::with_capacity(batch.rows());
                rows.for_each(|row, slot, weight| changes.push((row as u32, slot as Slot, weight as i8)));
                let transitions = distinct.update(groups, arguments.columns(), &changes);
                let (slots, weights): (Vec<_>, Vec<_>) =
                    transitions.iter().map(|each| (all.slots[each.row as usize], each.weight)).unzip();
                let values = arguments
                    .take(&UInt32Array::from_iter_values(transitions.iter().map(|each| each.row)))?;
                self.accumulator
                    .update(&Rows { weights: Some(&weights), ..Rows::inserts(&slots) }, values.columns())
            }
        };
        outcome.map_err(|error| error.within(&self.spec.meaning))
    }

    /// The rows that pass the filter and have no NULL argument.
    fn counted(&self, batch: &Batch, all: &Rows) -> Option<BooleanBuffer> {
        let passing = self.spec.filter.map(|filter| batch.column(filter).as_boolean().values().clone());
        let columns = self.spec.arguments.iter().chain(&self.spec.filter);
        let present = columns.filter_map(|&column| Some(batch.column(column).logical_nulls()?.into_inner()));
        present.chain(passing).chain(all.counted.clone()).reduce(|both, next| &both & &next)
    }

    pub fn values(&self, slots: &[Slot]) -> Result<ArrayRef> {
        self.accumulator.values(slots).map_err(|error| error.within(&self.spec.meaning))
    }

    pub fn partials(&self, slots: &[Slot]) -> Result<Vec<Column>> {
        let partials = if self.distinct.is_some() { Vec::new() } else { self.accumulator.partials(slots)? };
        Ok(partials
            .into_iter()
            .map(|(part, column)| (format!("{} ({part})", self.spec.meaning), column))
            .collect())
    }

    /// Folds in the call's own columns from the front of `partials`.
    pub fn merge(&mut self, slots: &[Slot], partials: &mut &[ArrayRef]) -> Result<()> {
        if self.distinct.is_some() {
            return Ok(());
        }
        let own;
        (own, *partials) = partials.split_at(self.accumulator.partials(&[])?.len());
        self.accumulator.merge(slots, own).map_err(|error| error.within(&self.spec.meaning))
    }

    /// The table of distinct values with its name, if the call has one.
    pub fn distinct_table(&mut self) -> Option<(&str, &mut Multiset)> {
        Some((&self.spec.meaning, self.distinct.as_mut()?))
    }

    pub fn finish_restore(&mut self, groups: &KeyIndex) -> Result<()> {
        let Some(distinct) = &mut self.distinct else { return Ok(()) };
        distinct.finish_restore(groups)?;
        let mut present = distinct.present().peekable();
        while present.peek().is_some() {
            let (slots, values): (Vec<_>, Vec<_>) = present.by_ref().take(BATCH_ROWS).unzip();
            self.accumulator
                .update(&Rows::inserts(&slots), &encoding::decode(&self.argument_types, values)?)?;
        }
        Ok(())
    }

    /// Forgets what the accumulator holds, and leaves the table of distinct values to its own deltas.
    pub fn clear_for_restore(&mut self, slots: &[Slot]) {
        self.accumulator.clear(slots);
    }

    pub fn memory_bytes(&self) -> usize {
        self.accumulator.memory_bytes() + self.distinct.as_ref().map_or(0, Multiset::memory_bytes)
    }
}
