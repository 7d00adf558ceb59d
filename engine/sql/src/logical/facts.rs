//! What is known of a node's rows. Routes, sink checks and `explain` follow from this and its time attributes.

use freshet_core::Changelog;

use super::Rel;

#[derive(Clone)]
pub struct Facts {
    pub changelog: Changelog,
    /// Columns that no two rows share, and whose changes come in order from one subtask. With none at all, there
    /// is at most one row.
    pub key: Option<Vec<usize>>,
    /// Whether the rows come to an end.
    pub is_bounded: bool,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    None,
    /// What is kept, which does not grow with the input.
    Bounded(&'static str),
    /// What is kept until its TTL, if it has one.
    Unbounded(&'static str),
}

impl Facts {
    /// Those of an operator that keeps no state and knows of no key.
    pub fn inherited(inputs: &[&Rel]) -> Self {
        let changelog = inputs.iter().map(|input| input.facts.changelog).max();
        Self {
            changelog: changelog.unwrap_or(Changelog::InsertOnly),
            key: None,
            is_bounded: inputs.iter().all(|input| input.facts.is_bounded),
            state: State::None,
        }
    }

    pub fn is_insert_only(&self) -> bool {
        self.changelog == Changelog::InsertOnly
    }

    /// Whether at most one row has any given values in these columns.
    pub fn is_unique_on(&self, columns: &[usize]) -> bool {
        self.key.as_ref().is_some_and(|key| key.iter().all(|column| columns.contains(column)))
    }

    /// The key, if it outlasts an exchange by these columns: an update that changes them goes two ways, and its
    /// halves may overtake each other.
    pub fn key_after_exchange(&self, by: &[usize]) -> Option<Vec<usize>> {
        self.key.clone().filter(|key| self.is_insert_only() || by.iter().all(|column| key.contains(column)))
    }
}

/// Where the `wanted` columns are among those `passed` on, if they all are.
pub fn positions_among(
    wanted: &[usize],
    passed: impl Iterator<Item = Option<usize>> + Clone,
) -> Option<Vec<usize>> {
    wanted.iter().map(|&column| passed.clone().position(|each| each == Some(column))).collect()
}
