//! What becomes of a job's state when its SQL changes.

use std::collections::BTreeMap;

use freshet_core::{Error, Result, Subtask};
use freshet_proto::internal::Manifest;
use freshet_proto::internal::subtask_state::State;
use freshet_sql::{Dataflow, Node, NodeKind};

/// The labels of the sources and stateful operators, by their fate. Sinks have none: their output is committed first.
pub struct StateChange {
    pub kept: Vec<String>,
    pub added: Vec<String>,
    pub dropped: Vec<String>,
}

impl StateChange {
    pub fn from_manifest(old: &Manifest, new: &Dataflow) -> Self {
        let stateful = old.states.iter().filter(|state| !matches!(state.state, Some(State::Sink(_))));
        Self::between(
            stateful.map(|state| (state.node.as_str(), state.label.as_str())).collect(),
            stateful_nodes(new),
        )
    }

    pub fn from_dataflow(old: &Dataflow, new: &Dataflow) -> Self {
        Self::between(stateful_nodes(old), stateful_nodes(new))
    }

    fn between(old: BTreeMap<&str, &str>, new: BTreeMap<&str, &str>) -> Self {
        let labels = |of: &BTreeMap<&str, &str>, other: &BTreeMap<&str, &str>, in_other: bool| {
            of.iter()
                .filter(|(name, _)| other.contains_key(*name) == in_other)
                .map(|(_, &label)| label.to_owned())
                .collect()
        };
        Self {
            kept: labels(&new, &old, true),
            added: labels(&new, &old, false),
            dropped: labels(&old, &new, false),
        }
    }

    /// Refuses to drop state unless the user has said so.
    pub fn allow(&self, drop_state: bool) -> Result<()> {
        if self.dropped.is_empty() || drop_state {
            return Ok(());
        }
        Err(Error::user(format!("the job has no use for the state of: {}", self.dropped.join("; ")))
            .with_hint("undo that part of the change, or let the state go with --drop-state"))
    }
}

fn stateful_nodes(dataflow: &Dataflow) -> BTreeMap<&str, &str> {
    let has_state = |node: &&Node| match &node.kind {
        NodeKind::Source(_) => true,
        NodeKind::Operator(spec) => spec.build(Subtask::ONLY).is_ok_and(|mut operator| operator.state().is_some()),
        NodeKind::Sink(_) => false,
    };
    dataflow.nodes.iter().filter(has_state).map(|node| (node.name.as_str(), node.label.as_str())).collect()
}
