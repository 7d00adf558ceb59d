//! A checkpoint's manifest, as far as `--from` takes it before anything is deployed.

use std::sync::LazyLock;

use freshet_builtin::{Blackhole, Datagen};
use freshet_core::Blame;
use freshet_core::connector::Connectors;
use freshet_job::{MANIFEST, StateChange, decode_manifest, files_of, restorable, uncommitted_sinks};
use freshet_proto::internal::subtask_state::State;
use freshet_proto::internal::{
    Blob, KeyedState, Manifest, SinkState, StoredFile, SubtaskState, TableFile, blob,
};
use freshet_sql::{Dataflow, Node, NodeKind, Script};
use freshet_state::envelope;
use prost::Message;

static JOB: LazyLock<Dataflow> = LazyLock::new(|| {
    let sql = "CREATE TABLE t (k INT) WITH ('connector' = 'datagen');
               CREATE TABLE o WITH ('connector' = 'blackhole') AS SELECT k, COUNT(*) AS n FROM t GROUP BY k";
    let script = Script { sql: sql.to_owned(), ..Script::default() };
    let connectors = Connectors::default().with(Datagen).with(Blackhole);
    freshet_sql::plan(&script, &connectors).unwrap().statements.remove(0)
});

/// It is called damaged, or else what a job is said to keep of it is what the job is given.
pub fn check(input: &[u8]) {
    let Manifest { states, .. } = match decode_manifest(&envelope::seal(MANIFEST, input)) {
        Ok(manifest) => manifest,
        Err(error) => return assert_eq!(error.blame(), Blame::User, "{error}"),
    };
    let given = restorable(&states, &JOB);
    assert!(files_of(&given).len() <= files_of(&states).len());
    assert!(uncommitted_sinks(&given).len() <= uncommitted_sinks(&states).len());
    let restored = JOB.nodes.iter().filter(|node| given.iter().any(|state| state.node == node.name));
    assert_eq!(restored.count(), StateChange::from_states(&states, &JOB).kept.len());
}

/// With a state of each kind.
pub fn seed() -> Vec<u8> {
    let file = StoredFile { path: "state-1".to_owned(), bytes: 7 };
    let blob = Blob { place: Some(blob::Place::File(file.clone())) };
    let table = TableFile { table: "groups".to_owned(), file: Some(file), first_group: 0, end_group: 1024 };
    let state = |node: &Node| {
        let state = match node.kind {
            NodeKind::Source(_) => State::Source(blob.clone()),
            NodeKind::Operator(_) => {
                State::Keyed(KeyedState { files: vec![table.clone()], ..Default::default() })
            }
            NodeKind::Sink(_) => State::Sink(SinkState { prepared: vec![blob.clone()] }),
        };
        SubtaskState { node: node.name.clone(), label: node.label.clone(), state: Some(state) }
    };
    Manifest { checkpoint: 1, states: JOB.nodes.iter().map(state).collect(), ..Default::default() }
        .encode_to_vec()
}
