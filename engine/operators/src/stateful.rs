//! The contract between an operator's state and the code that checkpoints, restores and spills it.

use freshet_core::Result;
use freshet_state::{Changes, Delta, Scope};

use crate::layout::StoredTable;

/// Is given an encoded key, and a time at which the key has a timer. A key may be given several times.
pub type VisitTimer<'a> = dyn FnMut(&[u8], i64) + 'a;

/// An operator's keyed state, which consists of named tables. A name describes what its table means.
pub trait Stateful: Send {
    /// Returns each table's entries in `scope`.
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>>;

    /// Applies a stored delta. The deltas of one table are applied in the order in which they were taken.
    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()>;

    /// Rebuilds whatever is derived from the entries that have been restored since the last call.
    ///
    /// Keys come back from the cold tier by a restore too, in the middle of a run and as often as once per batch.
    /// So this must leave the other keys alone, and take no time for them.
    fn finish_restore(&mut self) -> Result<()>;

    /// Lists the timers, so that a key that goes to the cold tier is brought back when its first one is due.
    fn timers(&self, _visit: &mut VisitTimer) {}

    /// The same for timers on processing time, in an operator that otherwise runs on event time.
    fn delays(&self, _visit: &mut VisitTimer) {}

    /// Tells the operator that it starts with empty state in a job that is already running. Downstream
    /// operators have then received rows that this one has never seen.
    fn join_late(&mut self) {}

    /// Tells the operator that some of its state has reached its TTL while it was in the cold tier.
    fn note_expiry(&mut self) {}

    fn memory_bytes(&self) -> usize;

    /// Describes what each of its tables contains.
    fn layout(&self) -> Vec<StoredTable>;

    /// Lists the parts of the state as release 0.1.0 named them. Its checkpoints have no other description of
    /// state, and can be restored if they contain all of these parts.
    fn parts(&self) -> Vec<String> {
        Vec::new()
    }
}

/// State that stores nothing of its own, but is derived from another: an order of its rows, say, or timers for
/// its keys. It is [`Stateful`] by way of that base.
pub(crate) trait Derived: Send {
    fn base(&self) -> &dyn Stateful;

    fn base_mut(&mut self) -> &mut dyn Stateful;

    /// Catches up with the entries that the base has just restored.
    fn rebuild(&mut self) -> Result<()>;

    fn derived_timers(&self, _visit: &mut VisitTimer) {}

    fn derived_bytes(&self) -> usize;

    fn derived_parts(&self) -> Vec<String> {
        self.base().parts()
    }
}

impl<T: Derived> Stateful for T {
    fn take_changes(&mut self, scope: Scope) -> Result<Vec<(String, Changes)>> {
        self.base_mut().take_changes(scope)
    }

    fn restore(&mut self, table: &str, delta: &Delta) -> Result<()> {
        self.base_mut().restore(table, delta)
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.base_mut().finish_restore()?;
        self.rebuild()
    }

    fn timers(&self, visit: &mut VisitTimer) {
        self.base().timers(visit);
        self.derived_timers(visit);
    }

    fn memory_bytes(&self) -> usize {
        self.base().memory_bytes() + self.derived_bytes()
    }

    fn layout(&self) -> Vec<StoredTable> {
        self.base().layout()
    }

    fn parts(&self) -> Vec<String> {
        self.derived_parts()
    }
}

/// Implements the two methods of [`Derived`] that name the base.
macro_rules! derived_from {
    ($field:ident) => {
        fn base(&self) -> &dyn crate::Stateful {
            &self.$field
        }

        fn base_mut(&mut self) -> &mut dyn crate::Stateful {
            &mut self.$field
        }
    };
}
pub(crate) use derived_from;
