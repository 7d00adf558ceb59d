//! The storage behind a table of distinct values, which maps each value of each cell to a tally. There are
//! three implementations:
//!
//! - [`tallied`] is the general one.
//! - [`append_only`] is more compact, but needs insert-only input whose order does not matter.
//! - [`local`] buffers values in the local phase, and is never checkpointed.

mod append_only;
pub mod lists;
mod local;
mod tallied;
mod value;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use freshet_core::{Result, Type};
use freshet_state::{Changes, Delta, Key, KeyIndex, KeySlot, Scope};

use self::append_only::AppendOnlySets;
use self::local::LocalSets;
use self::tallied::TalliedSets;
use self::value::{Number, Value};
use crate::AggregatePhase;
use crate::layout::StoredTable;

/// The meaning of the number that is stored with each value. A value is removed when its tally reaches zero.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueCount {
    /// One bit for each call that has seen the value. A change is reported as the bits that are newly set.
    Readers,
    /// The number of copies of the value. A change is reported as +1 if the value appears, and -1 if it
    /// disappears.
    Copies,
}

/// The bits of [`ValueCount::Readers`].
pub type Readers = u16;

/// Identifies a cell in a checkpoint, by its key and a label that distinguishes it from that key's other
/// cells.
pub type CellKey = (KeySlot, i64);

/// A batch of values, each with its cell and its mark, which is the amount or the bits to add to its tally.
pub struct TallyUpdates<'a> {
    pub cells: &'a [KeySlot],
    pub values: &'a [ArrayRef],
    pub marks: &'a [i64],
}

impl TallyUpdates<'_> {
    /// Implements [`DistinctValues::add`]. It calls `change` for each value with a non-zero mark, and
    /// collects the rows for which that returns a non-zero change.
    #[inline]
    fn changes<V: Value>(
        &self,
        mut change: impl FnMut(KeySlot, &V::Borrowed, i64) -> i64,
    ) -> (Vec<u32>, Vec<i64>) {
        let Self { cells, values, marks } = *self;
        let mut changes = (Vec::with_capacity(marks.len()), Vec::with_capacity(marks.len()));
        V::read(values, (0..marks.len()).filter(|&row| marks[row] != 0), |row, value| {
            let change = change(cells[row], value, marks[row]);
            if change != 0 {
                changes.0.push(row as u32);
                changes.1.push(change);
            }
        });
        changes
    }
}

pub trait DistinctValues: Send {
    fn resize(&mut self, bound: usize);

    fn clear(&mut self, cells: &[KeySlot]);

    /// Applies the updates, and returns the rows that the calls must see, with their changes. Rows whose mark
    /// is zero are skipped.
    fn add(&mut self, rows: &TallyUpdates) -> (Vec<u32>, Vec<i64>);

    /// Returns the end offset of each cell's values, and the value columns followed by a column of tallies.
    fn gather(&self, cells: &[KeySlot]) -> Result<(Vec<usize>, Vec<ArrayRef>)>;

    fn memory_bytes(&self) -> usize;

    /// Returns `None` in the local phase, which stores nothing.
    fn stored(&mut self) -> Option<&mut dyn StoredValues> {
        None
    }

    /// Describes the stored table, given the types of its values.
    fn layout(&self, _operands: &[Type]) -> Option<StoredTable> {
        None
    }
}

pub trait StoredValues {
    fn take_changes(
        &mut self,
        scope: Scope,
        index: &KeyIndex,
        cell_key: &dyn Fn(KeySlot) -> CellKey,
    ) -> Result<Changes>;

    fn restore(&mut self, delta: &Delta) -> Result<()>;

    /// Loads the restored values, and passes them to `visit`.
    fn finish_restore(
        &mut self,
        index: &mut KeyIndex,
        cell: &dyn Fn(CellKey) -> KeySlot,
        visit: &mut dyn FnMut(&TallyUpdates) -> Result<()>,
    ) -> Result<()>;
}

/// Chooses the implementation. With `in_order`, a cell's values are gathered in arrival order.
pub fn values(
    types: Vec<DataType>,
    may_be_null: bool,
    tally: ValueCount,
    in_order: bool,
    phase: AggregatePhase,
) -> Box<dyn DistinctValues> {
    let is_number = types == [DataType::Int64] && !may_be_null;
    (if is_number { holding::<Number> } else { holding::<Key> })(types, tally, in_order, phase)
}

fn holding<V: Value>(
    types: Vec<DataType>,
    tally: ValueCount,
    in_order: bool,
    phase: AggregatePhase,
) -> Box<dyn DistinctValues> {
    match (phase, tally, in_order) {
        (AggregatePhase::Local, ..) => Box::new(LocalSets::<V>::new(types)),
        (_, ValueCount::Readers, false) => Box::new(AppendOnlySets::<V>::new(types)),
        _ => Box::new(TalliedSets::<V>::new(types, tally, in_order)),
    }
}
