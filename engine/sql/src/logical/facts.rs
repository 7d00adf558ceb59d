//! What is known of a node's rows. Routes, sink checks and `explain` follow from this and its time attributes.

use freshet_core::Changelog;

use super::{Op, Rel};

#[derive(Clone)]
pub struct Facts {
    pub changelog: Changelog,
    /// Columns that no two rows share. With none at all, there is at most one row.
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
    Unbounded(&'static str),
}

impl Facts {
    pub(super) fn of(op: &Op, inputs: &[&Rel]) -> Self {
        let inherited = Self {
            changelog: inputs
                .iter()
                .map(|input| input.facts.changelog)
                .max()
                .unwrap_or(Changelog::InsertOnly),
            key: None,
            is_bounded: inputs.iter().all(|input| input.facts.is_bounded),
            state: State::None,
        };
        match op {
            Op::Scan(scan) => Self {
                changelog: scan.table.connector.changelog(),
                key: Some(&scan.table.primary_key)
                    .filter(|key| !key.is_empty())
                    .and_then(|key| positions(key, scan.columns.iter().copied().map(Some))),
                is_bounded: scan.table.is_bounded,
                state: State::Bounded("a position for each split"),
            },
            Op::Calc(calc) => {
                let passed = calc.outputs.iter().map(|output| output.expr.as_column());
                Self { key: inputs[0].facts.key.as_ref().and_then(|key| positions(key, passed)), ..inherited }
            }
            Op::Aggregate(aggregate) => {
                let (changelog, state) = match aggregate.window_time {
                    Some(_) => (Changelog::InsertOnly, State::Bounded("the groups of open windows")),
                    None if aggregate.keys.is_empty() && aggregate.has_fixed_size(inherited.changelog) => {
                        (Changelog::Retract, State::Bounded("one group"))
                    }
                    None if aggregate.keys.is_empty() => {
                        (Changelog::Retract, State::Unbounded("the values seen"))
                    }
                    None if aggregate.calls.is_empty() => {
                        (inherited.changelog, State::Unbounded("every key seen"))
                    }
                    None => (Changelog::Retract, State::Unbounded("a group for every key seen")),
                };
                Self { changelog, key: Some((0..aggregate.keys.len()).collect()), state, ..inherited }
            }
            Op::Values(..) => Self { state: State::Bounded("a position"), ..inherited },
            Op::Union | Op::Sink(_) => inherited,
        }
    }
}

/// Where the key's columns are among those `passed` on, if they all are.
fn positions(key: &[usize], passed: impl Iterator<Item = Option<usize>> + Clone) -> Option<Vec<usize>> {
    key.iter().map(|&column| passed.clone().position(|each| each == Some(column))).collect()
}
