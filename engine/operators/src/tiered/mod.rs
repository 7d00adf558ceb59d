//! Lets any operator hold more state than fits in memory, by way of the [cold tier](freshet_state::cold).
//!
//! An operator does not know that it spills. [`TieredOperator`] runs it, and uses only what checkpoints need too:
//!
//! - **To spill,** it takes all of the operator's state, writes that to disk, and builds the operator anew.
//! - **Before a batch,** it restores the batch's cold keys into the running operator.
//! - **When a cold key's timer is due,** it restores the key into a [`scratch`] operator, shows that the watermark, and
//!   passes on its output. What is left of the key then moves into the running operator.
//! - **At the [`ending`] of a batch job's input,** it does the same with all cold keys, a piece at a time.
//!
//! Until the first spill, it only passes calls on. [`keying`] says how each operator's state is keyed, and [`cold_state`]
//! holds its files. A single key must fit in memory, except in an [`external_sort`] and in the join of a [`large_key`].

mod cold_state;
mod ending;
mod external_sort;
mod keying;
mod large_key;
mod limits;
mod operator;
mod scratch;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use freshet_state::cold::Disk;
pub use operator::{KeyedSnapshot, TieredOperator};

/// What a tiered operator needs from the worker.
pub struct Host {
    pub disk: Arc<dyn Disk>,
    pub budget: Box<dyn MemoryBudget>,
}

/// The memory that a worker shares among its operators.
pub trait MemoryBudget: Send {
    /// What all of them may take together.
    fn limit_bytes(&self) -> usize;

    /// How many of them there are, counting each subtask.
    fn operators(&self) -> usize;

    /// Records what this operator holds, and returns whether it should spill now.
    fn report(&self, usage: Usage) -> bool;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub memory_bytes: usize,
    /// The part of that which a spill would free now.
    pub spillable_bytes: usize,
    /// The part that can never go to disk, or that one row needs at once.
    pub pinned_bytes: usize,
    pub disk_bytes: u64,
    /// How often a row's key has had to be loaded, and how many reads all loads have taken.
    pub loaded_keys: u64,
    pub disk_reads: u64,
}
