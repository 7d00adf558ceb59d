//! What becomes of a checkpoint's state when a job goes on from it, with its SQL edited or not.

use std::collections::BTreeMap;

use freshet_core::connector::{EARLIEST_MILLIS, Guarantee, SourceIdentity};
use freshet_core::{Attempt, Changelog, Error, Result, Watermark, did_you_mean};
use freshet_edits::{Carried, Caveats, Description, Edit};
use freshet_proto::internal::subtask_state::State;
use freshet_proto::internal::{KeyedState, Manifest, Rewind, SubtaskState};
use freshet_proto::v1::{Effect, Fate};
use freshet_sql::{Dataflow, Node, NodeKind};
use futures::future::try_join_all;

use crate::stored_tables::{difference_tables, off_thread, read_tables, write_tables};
use crate::{Folder, edited_positions, first_positions, first_release, keyed_states, states_of};

pub struct StateChange<'a> {
    states: &'a [SubtaskState],
    dataflow: &'a Dataflow,
    rewind: Option<&'a Rewind>,
    way: Way,
}

enum Way {
    FromNothing(Description),
    Unedited(Description, Caveats),
    Edited(Description, Box<Edit>),
    FromFirstRelease,
}

/// What an attempt starts from.
pub struct Restored {
    pub states: Vec<SubtaskState>,
    /// For the `Manifest.caveats` of its checkpoints.
    pub caveats: String,
    /// Whether a sink is given a difference, and writes it without waiting for a checkpoint. The old SQL could then no
    /// longer go on from its own.
    pub is_irreversible: bool,
}

/// The attempt that a change prepares for.
pub struct NextAttempt<'a> {
    pub folder: &'a Folder,
    pub attempt: Attempt,
    pub now_millis: i64,
    pub may_drop_state: bool,
}

impl<'a> StateChange<'a> {
    /// With no manifest, the dataflow starts from nothing. It fails if no choice of the user's could make the edit right.
    pub fn from_checkpoint(
        manifest: Option<&'a Manifest>,
        dataflow: &'a Dataflow,
        rewind: Option<&'a Rewind>,
    ) -> Result<Self> {
        check_rewind(dataflow, rewind)?;
        match manifest {
            None => {
                Ok(Self { states: &[], dataflow, rewind, way: Way::FromNothing(Description::of(dataflow)?) })
            }
            Some(manifest) if !manifest.description.is_empty() => Self::between(
                Description::from_json(&manifest.description)?,
                Some(manifest),
                dataflow,
                rewind,
            ),
            Some(_) if rewind.is_some() => {
                Err(Error::user("a checkpoint of release 0.1.0 cannot be rewound")
                    .with_hint("let this release take a checkpoint first"))
            }
            Some(manifest) => {
                Ok(Self { states: &manifest.states, dataflow, rewind, way: Way::FromFirstRelease })
            }
        }
    }

    /// For a job that runs `old`, and will take a checkpoint before it changes. `last` is its latest one.
    pub fn from_dataflow(
        old: &Dataflow,
        last: Option<&'a Manifest>,
        dataflow: &'a Dataflow,
        rewind: Option<&'a Rewind>,
    ) -> Result<Self> {
        check_rewind(dataflow, rewind)?;
        Self::between(Description::of(old)?, last, dataflow, rewind)
    }

    fn between(
        old: Description,
        manifest: Option<&'a Manifest>,
        dataflow: &'a Dataflow,
        rewind: Option<&'a Rewind>,
    ) -> Result<Self> {
        let states = manifest.map_or(&[][..], |manifest| &manifest.states);
        let caveats = Caveats::from_json(manifest.map_or("", |manifest| &manifest.caveats))?;
        if rewind.is_none() && old.to_json() == Description::of(dataflow)?.to_json() {
            return Ok(Self { states, dataflow, rewind, way: Way::Unedited(old, caveats) });
        }
        let old = old.with_caveats(&caveats);
        let edit = Edit::judge(&old, dataflow, rewind.map(|rewind| rewind.table.as_str()))?;
        Ok(Self { states, dataflow, rewind, way: Way::Edited(old, edit.into()) })
    }

    pub fn effects(&self) -> Vec<Effect> {
        let all = |description: &Description, fate| {
            description.labels_with_state().map(|label| Effect::new(fate, label, "")).collect()
        };
        let effect = |effect: &freshet_edits::Effect| {
            let fate = match effect.fate {
                freshet_edits::Fate::Kept => Fate::Kept,
                freshet_edits::Fate::Rebuilt => Fate::Rebuilt,
                freshet_edits::Fate::StartsNow => Fate::StartsNow,
                freshet_edits::Fate::Dropped => Fate::Dropped,
            };
            Effect::new(fate, &effect.subject, self.dataflow.secrets.hide(&effect.detail))
        };
        match &self.way {
            Way::FromNothing(new) => all(new, Fate::StartsNow),
            Way::Unedited(old, _) => all(old, Fate::Kept),
            Way::Edited(_, edit) => edit.effects().iter().map(effect).collect(),
            Way::FromFirstRelease => first_release::effects(self.states, self.dataflow),
        }
    }

    /// The states that the dataflow's nodes start from. The checkpoint is left as it is, so that the job can go back to
    /// it: whatever is rewritten goes into new files, which the attempt's first checkpoint takes over.
    pub async fn carry_out(self, next: &NextAttempt<'_>) -> Result<Restored> {
        let Self { states: stored, dataflow, rewind, way } = self;
        let (caveats, mut states) = match way {
            Way::FromNothing(_) => (Caveats::default(), Vec::new()),
            Way::Unedited(_, caveats) => (
                caveats,
                stored.iter().filter(|each| !matches!(each.state, Some(State::Sink(_)))).cloned().collect(),
            ),
            Way::Edited(old, edit) => (edit.caveats(), migrate(&old, *edit, stored, dataflow, next).await?),
            Way::FromFirstRelease => first_release::restorable(stored, dataflow),
        };
        let is_new_source = |node: &&Node| {
            matches!(node.kind, NodeKind::Source(_)) && states_of(&states, &node.name).next().is_none()
        };
        let start = |node: &Node| rewind.filter(|rewind| reads(node, &rewind.table)).map(millis_of);
        let new: Vec<_> = dataflow
            .nodes
            .iter()
            .filter(is_new_source)
            .map(|node| first_positions(node, start(node)))
            .collect();
        states.extend(try_join_all(new).await?);
        let writes_difference_at_once = |node: &Node| {
            matches!(&node.kind, NodeKind::Sink(sink) if sink.guarantee() == Guarantee::AtLeastOnce)
                && !applies_upserts_at_commit(node, dataflow)
                && !keyed_states(&states, &node.name).is_empty()
        };
        let is_irreversible = dataflow.nodes.iter().any(writes_difference_at_once);
        Ok(Restored { states, caveats: caveats.to_json(), is_irreversible })
    }
}

/// A sink that takes upserts applies an updating result only after its checkpoint, even if it may do so twice.
fn applies_upserts_at_commit(sink: &Node, dataflow: &Dataflow) -> bool {
    sink.table.as_ref().is_some_and(|table| table.upsert_key.is_some())
        && sink.inputs.iter().any(|input| dataflow.nodes[input.from].changelog != Changelog::InsertOnly)
}

async fn migrate(
    old: &Description,
    edit: Edit,
    stored: &[SubtaskState],
    dataflow: &Dataflow,
    next: &NextAttempt<'_>,
) -> Result<Vec<SubtaskState>> {
    let &NextAttempt { folder, attempt, now_millis, may_drop_state } = next;
    let mut tables = BTreeMap::new();
    for node in edit.tables_needed().into_iter().map(str::to_owned).collect::<Vec<_>>() {
        tables.insert(node.clone(), read_tables(&keyed_states(stored, &node), folder).await?);
    }
    let mut migrated = off_thread(move || edit.carry_out(&tables, now_millis, may_drop_state)).await?;

    let mut states = Vec::new();
    for node in &dataflow.nodes {
        let named =
            |state| SubtaskState { node: node.name.clone(), label: node.label.clone(), state: Some(state) };
        if let Some(changes) = migrated.differences.remove(&node.name) {
            let files = write_tables(difference_tables(node, &changes)?, folder, attempt).await?;
            states.push(named(State::Keyed(KeyedState { files, ..KeyedState::default() })));
        }
        let Some(carried) = migrated.states.remove(&node.name) else { continue };
        let from = carried.from.clone().unwrap_or_default();
        let NodeKind::Source(read) = &node.kind else {
            let keyed = carried_states(carried, keyed_states(stored, &from), next).await?;
            states.extend(keyed.into_iter().map(State::Keyed).map(named));
            continue;
        };
        let positions: Vec<_> = states_of(stored, &from).cloned().map(named).collect();
        let was = SourceIdentity { parts: old.parts_of_source(&from).to_vec(), ..read.source.identity() };
        if was == read.source.identity() {
            states.extend(positions);
        } else {
            states.extend(edited_positions(node, &positions, &was, folder).await?);
        }
    }
    Ok(states)
}

/// The old subtasks' states go on for their watermarks, whichever files the node then has.
async fn carried_states(
    carried: Carried,
    old: Vec<&KeyedState>,
    next: &NextAttempt<'_>,
) -> Result<Vec<KeyedState>> {
    let mut states: Vec<_> = old.into_iter().cloned().collect();
    if states.is_empty() {
        states.push(KeyedState { watermark: Watermark::START.0, ..KeyedState::default() });
    }
    for state in &mut states {
        if carried.has_new_input && state.watermark == Watermark::END.0 {
            state.watermark = Watermark::START.0;
        }
        // Its keys are now all over the key groups, so its watermark stands for any of them.
        if carried.has_new_keys {
            (state.first_group, state.end_group) = (0, 0);
        }
    }
    if let Some(tables) = carried.tables {
        states.iter_mut().for_each(|state| (state.files, state.cold_runs) = Default::default());
        states[0].files = write_tables(tables, next.folder, next.attempt).await?;
    }
    Ok(states)
}

fn check_rewind(dataflow: &Dataflow, rewind: Option<&Rewind>) -> Result<()> {
    let Some(rewind) = rewind else { return Ok(()) };
    let sources = || {
        dataflow.nodes.iter().filter_map(|node| match &node.kind {
            NodeKind::Source(read) => Some((node, &read.source)),
            _ => None,
        })
    };
    if !sources().any(|(node, _)| reads(node, &rewind.table)) {
        let tables = sources().filter_map(|(node, _)| Some(&node.table.as_ref()?.name));
        return Err(Error::user(format!(
            "the statement under way reads no table '{}', so it cannot be rewound",
            rewind.table
        ))
        .with_hint("name a table that `explain` shows as a source")
        .with_hint(did_you_mean(&rewind.table, tables)));
    }
    let mut rewound = sources().filter(|(node, _)| reads(node, &rewind.table));
    rewound.try_for_each(|(node, source)| {
        source.check_rewind(millis_of(rewind)).map_err(|error| error.within(&node.label))
    })
}

fn reads(source: &Node, table: &str) -> bool {
    source.table.as_ref().is_some_and(|own| own.name == table)
}

fn millis_of(rewind: &Rewind) -> i64 {
    rewind.millis.unwrap_or(EARLIEST_MILLIS)
}
