//! Describes what an operator's stored tables contain, in terms of its spec. This lets an edited job take
//! over the state even though its operator has different columns, types or names.

use arrow_array::ArrayRef;
use freshet_core::TypeKind;
use freshet_state::RowStore;

/// The role of the table to which a call moves its lists once they are long. State without it has them all in the call's
/// own columns, and so is complete.
pub const LONG_LISTS: &str = "long lists";

pub struct StoredTable {
    /// The name under which [`Stateful::take_changes`](crate::Stateful::take_changes) returns the table.
    pub name: String,
    /// The table's purpose. Tables with the same role have the same structure. Roles are stored in
    /// checkpoints, so their text must never change.
    pub role: &'static str,
    /// The input whose rows or keys it holds.
    pub port: usize,
    /// The positions of the aggregate calls that use the table. It is empty if the table serves all of them.
    pub calls: Vec<usize>,
    /// The columns whose meaning depends on the query. Any others are the operator's own, such as a pane's bounds.
    pub columns: Vec<StoredColumn>,
}

pub struct StoredColumn {
    pub name: String,
    pub holds: Holds,
}

pub enum Holds {
    /// A column of the input. The columns of a second input are numbered after those of the first.
    Input(usize),
    /// The result of one call, in a row that is waiting for the result of another call.
    Result(usize),
    /// The result of a call as it was last emitted. `empty` is its result over no rows.
    Emitted { call: usize, empty: ArrayRef },
    /// A part of a call's accumulator.
    Partial {
        call: usize,
        part: &'static str,
        /// Its SQL type, if that follows the type of the call's argument.
        kind: Option<TypeKind>,
        /// Its value in a group for which the call has not seen any row.
        empty: ArrayRef,
    },
    /// An argument of the table's calls, as a single value or as a list.
    Operand { position: usize, kind: TypeKind },
    /// A bit mask of the table's calls that have seen the value, as a single mask or as a list.
    Readers,
}

impl StoredTable {
    /// Describes a table with a fixed name, in which only the keys depend on the query.
    pub(crate) fn plain(name: &'static str) -> Self {
        Self { name: name.to_owned(), role: name, port: 0, calls: Vec::new(), columns: Vec::new() }
    }

    /// Describes a row store whose columns contain `holds`, in order.
    pub(crate) fn of_store(
        name: &'static str,
        store: &RowStore,
        holds: impl IntoIterator<Item = Holds>,
    ) -> Self {
        Self { columns: StoredColumn::all(store.names(), holds), ..Self::plain(name) }
    }

    /// Describes a row store that contains whole input rows.
    pub(crate) fn of_rows(name: &'static str, store: &RowStore) -> Self {
        Self::of_store(name, store, (0..).map(Holds::Input))
    }
}

impl StoredColumn {
    pub(crate) fn all(names: &[String], holds: impl IntoIterator<Item = Holds>) -> Vec<Self> {
        names.iter().zip(holds).map(|(name, holds)| Self { name: name.clone(), holds }).collect()
    }
}
