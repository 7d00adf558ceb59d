//! The names of the files that a sink writes: `part-<run>-<statement>-<sink>-<attempt>-<subtask>-<counter>`.
//!
//! No two writers ever draw the same name, and a run's names sort, number by number, in the order written.

use std::fmt;

use freshet_core::{Attempt, RunId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartName {
    pub attempt: Attempt,
    /// The statement's position in the script, and the sink's in the statement.
    pub ordinal: (usize, usize),
    pub subtask: usize,
    pub counter: u64,
}

impl PartName {
    /// The name at the end of `path`, if it is one of ours.
    pub fn parse(path: &str) -> Option<Self> {
        let fields: Vec<_> = crate::folder::split(path).1.strip_prefix("part-")?.split('-').collect();
        let [run, statement, sink, attempt, subtask, counter] = fields[..] else { return None };
        Some(Self {
            attempt: Attempt {
                run: RunId(u64::from_str_radix(run, 16).ok()?),
                number: attempt.parse().ok()?,
            },
            ordinal: (statement.parse().ok()?, sink.parse().ok()?),
            subtask: subtask.parse().ok()?,
            counter: counter.parse().ok()?,
        })
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { attempt: Attempt { run, number }, ordinal: (statement, sink), subtask, counter } = self;
        write!(f, "part-{run}-{statement}-{sink}-{number}-{subtask}-{counter}")
    }
}
