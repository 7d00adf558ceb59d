//! Accumulators. Each holds the running state of one aggregate call, as a typed vector with one cell per
//! group.

pub(super) mod bitmaps;
mod collection;
mod count;
mod float;
pub(super) mod hyperloglog;
mod journal;
pub(super) mod lists;
mod percentile;
mod pick;
mod sum;
mod variance;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
pub use collection::{Take, bag, sequence};
pub use count::Count;
use freshet_core::Result;
use freshet_state::KeySlot;
use freshet_state::encoding::Encoder;
pub use percentile::percentile;
pub use pick::{BEST, Selector, pick};
pub use sum::{Total, sum};
pub use variance::{Spread, variance};

use super::values::StoredValues;

pub trait Accumulator: Send {
    /// Makes room for every slot below `bound`. New cells are empty.
    fn resize(&mut self, bound: usize);

    fn clear(&mut self, slots: &[KeySlot]);

    /// Adds or retracts the rows' `arguments`. In the rows that are counted, an argument is NULL only if the
    /// function accepts NULLs there.
    fn update(&mut self, rows: &Rows, arguments: &[ArrayRef]) -> Result<()>;

    /// Returns the cells as named columns, to be merged into other cells or sent across an exchange.
    fn partials(&self, slots: &[KeySlot]) -> Result<Vec<(&'static str, ArrayRef)>>;

    /// Merges columns that [`Self::partials`] returned, as if their rows had arrived after the cell's own.
    fn merge(&mut self, slots: &[KeySlot], partials: &[ArrayRef]) -> Result<()>;

    fn values(&self, slots: &[KeySlot]) -> Result<ArrayRef>;

    fn memory_bytes(&self) -> usize;

    /// Present if a result lists all of its group's values: about the size of the largest result so far.
    fn largest_list_bytes(&self) -> Option<usize> {
        None
    }

    /// The same columns as [`Self::partials`], for a checkpoint. They leave out what is in [`Self::own_table`].
    fn stored(&self, slots: &[KeySlot]) -> Result<Vec<(&'static str, ArrayRef)>> {
        self.partials(slots)
    }

    /// Fills empty cells from columns that [`Self::stored`] returned.
    fn load(&mut self, slots: &[KeySlot], stored: &[ArrayRef]) -> Result<()> {
        self.merge(slots, stored)
    }

    /// Present if a cell can grow too large to be stored whole whenever it changes.
    fn own_table(&mut self) -> Option<&mut dyn StoredValues> {
        None
    }
}

/// The rows of a batch, as one call sees them.
pub struct Rows<'a> {
    pub slots: &'a [KeySlot],
    /// +1 or -1 for each row. Absent when all are +1.
    pub weights: Option<&'a [i8]>,
    /// The rows that the call aggregates, after `FILTER` and without skipped NULLs. Absent when that is all
    /// of them.
    pub counted: Option<BooleanBuffer>,
}

impl<'a> Rows<'a> {
    pub fn inserts(slots: &'a [KeySlot]) -> Self {
        Self { slots, weights: None, counted: None }
    }

    /// Returns the slot that all rows share, if there is only one.
    fn only_slot(&self) -> Option<KeySlot> {
        let first = *self.slots.first()?;
        let agree = |slots: &[KeySlot]| slots.iter().fold(0, |differing, slot| differing | slot ^ first) == 0;
        self.slots.chunks(64).all(agree).then_some(first)
    }

    /// Calls `visit` with the row, cell and weight of each row that counts.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, i64)) {
        let weight = |row: usize| self.weights.map_or(1, |weights| weights[row].into());
        match &self.counted {
            None if self.weights.is_none() => {
                self.slots.iter().enumerate().for_each(|(row, &slot)| visit(row, slot as usize, 1))
            }
            Some(counted) => {
                counted.set_indices().for_each(|row| visit(row, self.slots[row] as usize, weight(row)))
            }
            None => {
                self.slots.iter().enumerate().for_each(|(row, &slot)| visit(row, slot as usize, weight(row)))
            }
        }
    }

    /// Like [`Self::for_each`], but passes the row's encoded `arguments` instead of its position.
    fn for_each_encoded(&self, arguments: &[ArrayRef], mut visit: impl FnMut(&[u8], usize, i64)) {
        let (encoder, mut value) = (Encoder::new(arguments), Vec::new());
        self.for_each(|row, cell, weight| {
            value.clear();
            encoder.append(row, &mut value);
            visit(&value, cell, weight);
        });
    }
}

/// One cell per slot. Most accumulators need no other storage.
#[derive(Default)]
struct Cells<T>(Vec<T>);

impl<T: Default> Cells<T> {
    fn resize(&mut self, bound: usize) {
        self.0.resize_with(bound, T::default);
    }

    fn clear(&mut self, slots: &[KeySlot]) {
        slots.iter().for_each(|&slot| self.0[slot as usize] = T::default());
    }

    /// Calls `visit` with the cell, position and weight of each row that is counted.
    #[inline]
    fn update(&mut self, rows: &Rows, mut visit: impl FnMut(&mut T, usize, i64)) {
        let cells = &mut self.0[..];
        let Some(only) = rows.only_slot() else {
            return rows.for_each(|row, cell, weight| visit(&mut cells[cell], row, weight));
        };
        // Moving the cell to a local variable lets the compiler keep it in registers.
        let mut cell = std::mem::take(&mut cells[only as usize]);
        rows.for_each(|row, _, weight| visit(&mut cell, row, weight));
        cells[only as usize] = cell;
    }

    fn at(&self, slots: &[KeySlot]) -> impl Iterator<Item = &T> {
        slots.iter().map(|&slot| &self.0[slot as usize])
    }

    fn memory_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

/// Implements the methods of [`Accumulator`] that only delegate to the field `cells`.
macro_rules! keeps_cells {
    () => {
        fn resize(&mut self, bound: usize) {
            self.cells.resize(bound);
        }

        fn clear(&mut self, slots: &[KeySlot]) {
            self.cells.clear(slots);
        }

        fn memory_bytes(&self) -> usize {
            self.cells.memory_bytes()
        }
    };
    // This form is for cells that own heap memory, whose total is kept in the field `heap_bytes`.
    ($heap_bytes:expr) => {
        fn resize(&mut self, bound: usize) {
            self.cells.resize(bound);
        }

        fn clear(&mut self, slots: &[KeySlot]) {
            for &slot in slots {
                self.heap_bytes -= $heap_bytes(&std::mem::take(&mut self.cells.0[slot as usize]));
            }
        }

        fn memory_bytes(&self) -> usize {
            self.cells.memory_bytes() + self.heap_bytes
        }
    };
}
use keeps_cells;
