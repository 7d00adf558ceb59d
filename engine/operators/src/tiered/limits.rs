//! How much state moves between memory and disk at once.

use freshet_core::{ByteSize, Error};

/// However small the budget is, an operator may hold this much for the step that it is working on.
pub const MIN_WORKING_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub struct Limits {
    pub budget_bytes: usize,
    /// How many share it.
    pub operators: usize,
}

impl Limits {
    /// For a step that could be divided further.
    pub fn piece_bytes(self) -> usize {
        (self.budget_bytes / (4 * self.operators).max(8)).max(MIN_WORKING_BYTES)
    }

    /// For a single key.
    pub fn key_bytes(self) -> usize {
        (self.budget_bytes / 2).max(2 * MIN_WORKING_BYTES)
    }

    pub fn key_too_large(self) -> Error {
        let budget = ByteSize(self.budget_bytes as u64);
        Error::user(format!("the state of one key has outgrown its share of the worker's budget of {budget}"))
            .with_hint("resume the job with a larger --state-memory, or divide the rows among more keys")
    }
}

/// In how many slices so much state is spilled. Each takes a pass over all of it.
pub fn spill_slices(bytes: usize) -> u16 {
    const SLICE_BYTES: usize = 32 << 20;
    (bytes / SLICE_BYTES).clamp(2, 8) as u16
}
