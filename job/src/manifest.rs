//! Questions about what a checkpoint holds.

use freshet_proto::internal::subtask_state::State;
use freshet_proto::internal::{Blob, KeyedState, SinkState, StoredFile, SubtaskState, blob};

/// The files that some states name. A file that subtasks share comes once for each.
pub fn files_of(states: &[SubtaskState]) -> Vec<&StoredFile> {
    fn file_of(blob: &Blob) -> Option<&StoredFile> {
        match blob.place.as_ref()? {
            blob::Place::File(file) => Some(file),
            blob::Place::Inline(_) => None,
        }
    }
    let mut files = Vec::new();
    for state in states.iter().filter_map(|state| state.state.as_ref()) {
        match state {
            State::Source(blob) => files.extend(file_of(blob)),
            State::Enumerator(enumerator) => {
                files.extend(enumerator.in_flight.iter().chain(&enumerator.finished).filter_map(file_of))
            }
            State::Keyed(keyed) => {
                files.extend(keyed.files.iter().filter_map(|table| table.file.as_ref()));
                files.extend(
                    keyed.cold_runs.iter().flat_map(|run| &run.files).filter_map(|cold| cold.file.as_ref()),
                )
            }
            State::Sink(sink) => files.extend(committables_in(sink).filter_map(file_of)),
        }
    }
    files
}

fn committables_in(sink: &SinkState) -> impl Iterator<Item = &Blob> {
    sink.earlier.iter().flat_map(|earlier| &earlier.prepared).chain(&sink.prepared)
}

/// The states of the sinks' subtasks that have output to commit. A savepoint has none.
pub fn uncommitted_sinks(states: &[SubtaskState]) -> Vec<&SubtaskState> {
    let is_empty = |blob: &Blob| matches!(&blob.place, Some(blob::Place::Inline(bytes)) if bytes.is_empty());
    let has_output = |state: &&SubtaskState| matches!(&state.state, Some(State::Sink(sink)) if !committables_in(sink).all(is_empty));
    states.iter().filter(has_output).collect()
}

/// The states of one node's subtasks.
pub fn states_of<'a>(states: &'a [SubtaskState], node: &'a str) -> impl Iterator<Item = &'a State> {
    states.iter().filter(move |state| state.node == node).filter_map(|state| state.state.as_ref())
}

pub fn keyed_states<'a>(states: &'a [SubtaskState], node: &'a str) -> Vec<&'a KeyedState> {
    states_of(states, node)
        .filter_map(|state| if let State::Keyed(keyed) = state { Some(keyed) } else { None })
        .collect()
}
