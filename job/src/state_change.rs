//! What becomes of a job's state when its SQL changes.

use std::collections::BTreeMap;

use freshet_core::{Error, Result, Subtask};
use freshet_proto::internal::SubtaskState;
use freshet_proto::internal::subtask_state::State;
use freshet_sql::{Dataflow, Node, NodeKind};

/// The sources and stateful operators, by their fate. Sinks have none: their output is committed first.
#[derive(Default)]
pub struct StateChange {
    pub kept: Vec<String>,
    pub added: Vec<String>,
    pub dropped: Vec<String>,
}

/// By name, each node that has state.
type Inventory<'a> = BTreeMap<&'a str, Holding<'a>>;

struct Holding<'a> {
    label: &'a str,
    parts: Vec<String>,
}

impl Holding<'_> {
    /// A part cannot be begun in the middle: a sum that was never kept would be wrong for every group that exists.
    fn missing_from(&self, stored: &Self) -> Option<&String> {
        self.parts.iter().find(|part| !stored.parts.contains(part))
    }
}

impl StateChange {
    pub fn from_states(old: &[SubtaskState], new: &Dataflow) -> Self {
        Self::between(&stored(old), &planned(new))
    }

    pub fn from_dataflow(old: &Dataflow, new: &Dataflow) -> Self {
        Self::between(&planned(old), &planned(new))
    }

    fn between(old: &Inventory, new: &Inventory) -> Self {
        let mut change = Self::default();
        for (name, stored) in old {
            let label = stored.label;
            match new.get(name).map(|wanted| (wanted, wanted.missing_from(stored))) {
                None => change.dropped.push(label.to_owned()),
                Some((_, Some(part))) => change.dropped.push(format!("{label}, which never kept {part}")),
                Some((wanted, None)) => {
                    let unwanted = stored.parts.iter().filter(|part| !wanted.parts.contains(part));
                    change.dropped.extend(unwanted.map(|part| format!("{part} of {label}")));
                }
            }
        }
        for (name, wanted) in new {
            let is_kept = old.get(name).is_some_and(|stored| wanted.missing_from(stored).is_none());
            if is_kept { &mut change.kept } else { &mut change.added }.push(wanted.label.to_owned());
        }
        change
    }

    /// Refuses to drop state unless the user has said so.
    pub fn allow(&self, drop_state: bool) -> Result<()> {
        if self.dropped.is_empty() || drop_state {
            return Ok(());
        }
        Err(Error::user(format!("the job would lose the state of: {}", self.dropped.join("; ")))
            .with_hint("undo that part of the change, or let the state go with --drop-state"))
    }
}

/// The states that the nodes of a dataflow can start from.
pub fn restorable(states: &[SubtaskState], dataflow: &Dataflow) -> Vec<SubtaskState> {
    let (old, new) = (stored(states), planned(dataflow));
    let fits =
        |name| old.get(name).zip(new.get(name)).is_some_and(|(old, new)| new.missing_from(old).is_none());
    states.iter().filter(|state| fits(state.node.as_str())).cloned().collect()
}

fn stored(states: &[SubtaskState]) -> Inventory<'_> {
    let parts = |state: &SubtaskState| match state.state.as_ref()? {
        State::Source(_) => Some(Vec::new()),
        State::Keyed(keyed) => Some(keyed.parts.clone()),
        State::Sink(_) => None,
    };
    states
        .iter()
        .filter_map(|state| Some((&*state.node, Holding { label: &state.label, parts: parts(state)? })))
        .collect()
}

fn planned(dataflow: &Dataflow) -> Inventory<'_> {
    let parts = |node: &Node| match &node.kind {
        NodeKind::Source(_) => Some(Vec::new()),
        NodeKind::Operator(spec) => Some(spec.build(Subtask::ONLY).ok()?.state()?.parts()),
        NodeKind::Sink(_) => None,
    };
    dataflow
        .nodes
        .iter()
        .filter_map(|node| Some((&*node.name, Holding { label: &node.label, parts: parts(node)? })))
        .collect()
}
