//! This node's copy of the ledger, as the `raft` crate reads it.

use std::collections::BTreeMap;

use bytes::Bytes;
use freshet_core::Result;
use freshet_proto::internal::{Write, Writes};
use prost::Message as _;
use raft::eraftpb::{Entry, Snapshot};
use raft::storage::MemStorage;
use raft::{GetEntriesContext, RaftState, Storage};

use super::broken;
use super::disk::Contents;
use crate::ledger::decode;

/// The log in memory, and the map that its applied entries have made.
#[derive(Default)]
pub struct Replica {
    pub log: MemStorage,
    pub map: BTreeMap<String, Bytes>,
    pub applied: u64,
    pub applied_term: u64,
}

impl Replica {
    pub fn load(&mut self, Contents { snapshot, entries, hard_state }: Contents) -> Result<()> {
        if let Some(snapshot) = snapshot {
            (self.applied, self.applied_term) = (snapshot.get_metadata().index, snapshot.get_metadata().term);
            self.map.clear();
            self.write(decode(&snapshot.data)?);
            self.log.wl().apply_snapshot(snapshot).map_err(broken)?;
        }
        self.log.wl().append(&entries).map_err(broken)?;
        if let Some(mut hard_state) = hard_state {
            // The commit index is not always written when it moves.
            hard_state.commit = hard_state.commit.max(self.applied);
            self.log.wl().set_hardstate(hard_state);
        }
        Ok(())
    }

    pub fn write(&mut self, Writes { writes }: Writes) {
        for Write { key, value } in writes {
            match value {
                Some(value) => self.map.insert(key, value),
                None => self.map.remove(&key),
            };
        }
    }
}

impl Storage for Replica {
    fn initial_state(&self) -> raft::Result<RaftState> {
        self.log.initial_state()
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        bytes: impl Into<Option<u64>>,
        context: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        self.log.entries(low, high, bytes, context)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        self.log.term(index)
    }

    fn first_index(&self) -> raft::Result<u64> {
        self.log.first_index()
    }

    fn last_index(&self) -> raft::Result<u64> {
        self.log.last_index()
    }

    fn snapshot(&self, _request_index: u64, _to: u64) -> raft::Result<Snapshot> {
        let writes = self
            .map
            .iter()
            .map(|(key, value)| Write { key: key.clone(), value: Some(value.clone()) })
            .collect();
        let mut snapshot = Snapshot { data: Writes { writes }.encode_to_vec().into(), ..Snapshot::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.applied, self.applied_term);
        metadata.set_conf_state(self.log.initial_state()?.conf_state);
        Ok(snapshot)
    }
}
