//! The names by which attempts, tasks and checkpoints are told apart.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Drawn at random when a job starts from nothing, and kept across its restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunId(pub u64);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// One deployment of a run's tasks. Every message and file name carries it, so that a stale attempt can
/// neither be heard nor overwrite a later one's work. Numbers only grow, and none is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    pub run: RunId,
    pub number: u32,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.run, self.number)
    }
}

/// Grows with each checkpoint of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CheckpointId(pub u64);

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One of the parallel copies of a source, operator or sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subtask {
    pub index: usize,
    pub count: usize,
}

impl Subtask {
    pub const ONLY: Self = Self { index: 0, count: 1 };
}
