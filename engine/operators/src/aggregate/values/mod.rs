//! For each cell, its distinct values with a tally of each: in [`sets`] that last, or in an [`outbox`] before an exchange.

mod outbox;
mod sets;
mod value;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use freshet_core::Result;
use freshet_state::{Changes, Delta, Key, KeyIndex, Slot};

use self::outbox::Outbox;
use self::sets::Sets;
use crate::Phase;

/// What a tally is. A value whose tally is zero is gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Tally {
    /// A bit for each call that has seen the value. A change is the bits that are new.
    Readers,
    /// How many copies there are. A change is +1 if the value appears and -1 if it disappears.
    Copies,
}

/// The key that a cell is stored under, and what tells it from that key's other cells.
pub type Home = (Slot, i64);

/// Some values, each with its cell and a number to add to its tally.
pub struct Marked<'a> {
    pub cells: &'a [Slot],
    pub values: &'a [ArrayRef],
    pub marks: &'a [i64],
}

pub trait Values: Send {
    fn resize(&mut self, bound: usize);

    fn clear(&mut self, cells: &[Slot]);

    /// Gives the changes that the calls must see, each with its row. A row whose mark is zero is skipped.
    fn add(&mut self, rows: &Marked) -> (Vec<u32>, Vec<i64>);

    /// Where each cell's values end; then the values' columns, followed by their tallies.
    fn gather(&self, cells: &[Slot], in_order: bool) -> Result<(Vec<usize>, Vec<ArrayRef>)>;

    fn memory_bytes(&self) -> usize;

    /// `None` before an exchange, where nothing is stored.
    fn stored(&mut self) -> Option<&mut dyn Stored> {
        None
    }
}

pub trait Stored {
    fn take_changes(&mut self, index: &KeyIndex, home: &dyn Fn(Slot) -> Home) -> Result<Changes>;

    fn restore(&mut self, delta: &Delta) -> Result<()>;

    /// Takes in the restored values, and shows them to `visit`.
    fn finish_restore(
        &mut self,
        index: &mut KeyIndex,
        cell: &dyn Fn(Home) -> Slot,
        visit: &mut dyn FnMut(&Marked) -> Result<()>,
    ) -> Result<()>;
}

pub fn values(types: Vec<DataType>, may_be_null: bool, tally: Tally, phase: Phase) -> Box<dyn Values> {
    match (types == [DataType::Int64] && !may_be_null, phase) {
        (true, Phase::Partial) => Box::new(Outbox::<i64>::new(types)),
        (false, Phase::Partial) => Box::new(Outbox::<Key>::new(types)),
        (true, _) => Box::new(Sets::<i64>::new(types, tally)),
        (false, _) => Box::new(Sets::<Key>::new(types, tally)),
    }
}
