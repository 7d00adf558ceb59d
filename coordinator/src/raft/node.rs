//! The Raft loop: ticks and messages in, durable entries and messages out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use freshet_core::{Lease, Result};
use freshet_proto::internal::Writes;
use prost::Message as _;
use protobuf::Message as _;
use raft::eraftpb::{ConfChange, ConfChangeType, Entry, EntryType, Message, MessageType};
use raft::{INVALID_ID, RawNode, SnapshotStatus, StateRole, Storage};
use tokio::sync::{oneshot, watch};

use super::disk::{Contents, Disk, FOUNDING_INDEX};
use super::peers::Couriers;
use super::replica::Replica;
use super::{Group, Role, broken, member_of};
use crate::ledger::decode;

const TICK: Duration = Duration::from_millis(100);
/// So an election starts one to two seconds after the leader was last heard.
const ELECTION_TICKS: usize = 10;
/// Heartbeats are most of what an idle group does. Two in a row may still be lost with no election.
const HEARTBEAT_TICKS: usize = 3;
/// A leader that has missed its ticks for this long may have been replaced.
const FREEZE: Duration = Duration::from_secs(2);
/// The log is cut back to a snapshot when it is this long.
const LOG_ENTRIES: u64 = 128;

pub enum Input {
    Message(Box<Message>),
    /// `applied` is dropped if the writes may not have been.
    Propose {
        term: u64,
        writes: Writes,
        applied: oneshot::Sender<()>,
    },
    /// A coordinator with this id wants its member's place.
    Join(u64),
}

pub struct Node {
    raw: RawNode<Replica>,
    disk: Disk,
    couriers: Couriers,
    roles: watch::Sender<Role>,
    /// By the index of their entries.
    proposals: HashMap<u64, oneshot::Sender<()>>,
    compacted: u64,
    is_established: Arc<AtomicBool>,
    is_voter: Arc<AtomicBool>,
}

impl Node {
    pub fn new(
        id: u64,
        disk: Disk,
        couriers: Couriers,
        roles: watch::Sender<Role>,
        group: &Group,
    ) -> Result<Self> {
        let mut replica = Replica::default();
        replica.load(disk.read()?)?;
        let config = raft::Config {
            id,
            applied: replica.applied,
            election_tick: ELECTION_TICKS,
            heartbeat_tick: HEARTBEAT_TICKS,
            check_quorum: true,
            pre_vote: true,
            max_size_per_msg: 1 << 20,
            ..raft::Config::default()
        };
        let compacted = replica.applied;
        let mut raw =
            RawNode::new(&config, replica, &slog::Logger::root(slog::Discard, slog::o!())).map_err(broken)?;
        if couriers.is_empty() {
            raw.campaign().map_err(broken)?;
        }
        let (is_established, is_voter) = (group.is_established.clone(), group.is_voter.clone());
        Ok(Self {
            raw,
            disk,
            couriers,
            roles,
            proposals: HashMap::new(),
            compacted,
            is_established,
            is_voter,
        })
    }

    pub fn run(mut self, inputs: &crossbeam_channel::Receiver<Input>) -> Result<()> {
        let mut next_tick = Instant::now();
        loop {
            let input = inputs.recv_deadline(next_tick).ok();
            let now = Instant::now();
            if now >= next_tick {
                self.tick(now, now - next_tick > FREEZE);
                next_tick = now + TICK;
            }
            input.into_iter().chain(inputs.try_iter().take(256)).for_each(|input| self.take(input));
            while self.raw.has_ready() {
                self.handle_ready()?;
            }
            self.announce();
        }
    }

    fn tick(&mut self, now: Instant, was_frozen: bool) {
        if was_frozen && self.raw.raft.state == StateRole::Leader && !self.couriers.is_empty() {
            self.raw.raft.become_follower(self.raw.raft.term, INVALID_ID);
        } else if let Role::Leading { lease, .. } = &*self.roles.borrow() {
            lease.renew(now + FREEZE);
        }
        self.raw.tick();
    }

    /// Raft may drop any message or proposal, and whoever sent it is ready for that.
    fn take(&mut self, input: Input) {
        let leading_term = (self.raw.raft.state == StateRole::Leader).then_some(self.raw.raft.term);
        match input {
            Input::Message(message) if message.to == self.raw.raft.id => _ = self.raw.step(*message),
            Input::Propose { term, writes, applied } if leading_term == Some(term) => {
                self.propose(&writes, applied);
            }
            Input::Join(id) if leading_term.is_some() && !self.raw.raft.has_pending_conf() => {
                self.swap_in(id)
            }
            _ => {}
        }
    }

    fn propose(&mut self, writes: &Writes, applied: oneshot::Sender<()>) {
        if self.raw.propose(Vec::new(), writes.encode_to_vec()).is_ok() {
            self.proposals.insert(self.raw.raft.raft_log.last_index(), applied);
        }
    }

    /// One step at each call: the member's old id goes out, and then its new one comes in.
    fn swap_in(&mut self, id: u64) {
        let holder =
            self.raw.raft.prs().conf().voters().ids().iter().find(|&voter| member_of(voter) == member_of(id));
        let (change_type, node_id) = match holder {
            Some(holder) if holder == id || holder == self.raw.raft.id => return,
            Some(holder) => (ConfChangeType::RemoveNode, holder),
            None => (ConfChangeType::AddNode, id),
        };
        _ = self
            .raw
            .propose_conf_change(Vec::new(), ConfChange { change_type, node_id, ..ConfChange::default() });
    }

    fn handle_ready(&mut self) -> Result<()> {
        let mut ready = self.raw.ready();
        let (early, after_writing) = (ready.take_messages(), ready.take_persisted_messages());
        let mut snapshots_sent = self.send(early);
        let contents = Contents {
            snapshot: Some(ready.snapshot().clone()).filter(|snapshot| !snapshot.is_empty()),
            entries: ready.entries().clone(),
            hard_state: ready.hs().cloned(),
        };
        if ready.must_sync() || contents.snapshot.is_some() {
            self.disk.write(&contents)?;
        }
        self.raw.mut_store().load(contents)?;
        snapshots_sent.extend(self.send(after_writing));
        self.apply(ready.take_committed_entries())?;

        let mut light = self.raw.advance(ready);
        snapshots_sent.extend(self.send(light.take_messages()));
        self.apply(light.take_committed_entries())?;
        self.raw.advance_apply();
        // Raft then probes the follower, and sends another if this one was lost.
        snapshots_sent.into_iter().for_each(|to| self.raw.report_snapshot(to, SnapshotStatus::Finish));
        self.compact()
    }

    /// Gives the ids to which a snapshot went.
    fn send(&self, messages: Vec<Message>) -> Vec<u64> {
        messages.iter().for_each(|message| self.couriers.send(message));
        messages
            .iter()
            .filter(|message| message.msg_type == MessageType::MsgSnapshot)
            .map(|message| message.to)
            .collect()
    }

    fn apply(&mut self, entries: Vec<Entry>) -> Result<()> {
        for entry in entries {
            if entry.entry_type == EntryType::EntryConfChange {
                let change = ConfChange::parse_from_bytes(&entry.data).map_err(broken)?;
                let voters = self.raw.apply_conf_change(&change).map_err(broken)?;
                self.raw.store().log.wl().set_conf_state(voters);
            } else {
                self.raw.mut_store().write(decode(&entry.data)?);
            }
            let replica = self.raw.mut_store();
            (replica.applied, replica.applied_term) = (entry.index, entry.term);
            // Another leader may have put an entry of its own at the index.
            if let Some(applied) = self.proposals.remove(&entry.index)
                && matches!(*self.roles.borrow(), Role::Leading { term, .. } if term == entry.term)
            {
                _ = applied.send(());
            }
        }
        Ok(())
    }

    fn compact(&mut self) -> Result<()> {
        let replica = self.raw.store();
        if replica.applied >= self.compacted + LOG_ENTRIES {
            self.disk.compact(replica.snapshot(0, INVALID_ID).map_err(broken)?)?;
            // Memory keeps a round more, so that a follower just behind needs no snapshot.
            replica.log.wl().compact(self.compacted).map_err(broken)?;
            self.compacted = replica.applied;
        }
        Ok(())
    }

    fn announce(&mut self) {
        let (raft, replica) = (&self.raw.raft, self.raw.store());
        self.is_established.fetch_or(raft.raft_log.last_index() > FOUNDING_INDEX, Ordering::Relaxed);
        self.is_voter.store(raft.prs().conf().voters().contains(raft.id), Ordering::Relaxed);
        let leads = raft.state == StateRole::Leader && replica.applied_term == raft.term;
        let leader = Some(raft.leader_id).filter(|&id| id != INVALID_ID && id != raft.id).map(member_of);
        let role = match *self.roles.borrow() {
            Role::Leading { term, .. } if leads && term == raft.term => return,
            Role::Following(known) if !leads && known == leader => return,
            _ if leads => Role::Leading {
                term: raft.term,
                entries: Arc::new(replica.map.clone()),
                lease: Lease::expired(),
            },
            _ => Role::Following(leader),
        };
        if let Role::Leading { lease, .. } = &role {
            lease.renew(Instant::now() + FREEZE);
        }
        self.proposals.clear();
        self.roles.send_replace(role);
    }
}
