//! The cluster's ledger: a map of keys to values, replicated by Raft.
//!
//! [`node`] runs the `raft` crate on a thread of its own, over a [`replica`] in memory. [`disk`] makes its log durable,
//! and [`peers`] carries its messages.
//!
//! A coordinator is known to people by its member number and to Raft by an id, of which that is the low byte. One that
//! has lost its disk has also forgotten its votes, so it comes back under a new id, and the leader swaps that for the
//! old one.

mod disk;
mod node;
mod peers;
mod replica;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use freshet_core::{Error, Lease, Result};
use freshet_proto::internal::{Write, Writes};
pub use peers::Peers;
use tokio::sync::{oneshot, watch};

use self::disk::Disk;
use self::node::{Input, Node};
use crate::ledger::Ledger;

/// A coordinator's number in `--peers`.
pub type Member = u8;

fn member_of(raft_id: u64) -> Member {
    raft_id as Member
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::internal(format!("Raft: {error}"))
}

#[derive(Clone)]
pub enum Role {
    /// With the leader, if one is known.
    Following(Option<Member>),
    /// With the map as it stood once all earlier terms' entries had been applied.
    Leading { term: u64, entries: Arc<BTreeMap<String, Bytes>>, lease: Lease },
}

/// The handle on this coordinator's Raft node.
pub struct Group {
    inputs: crossbeam_channel::Sender<Input>,
    pub role: watch::Receiver<Role>,
    /// The group has had a leader, as far as this node knows.
    is_established: Arc<AtomicBool>,
    is_voter: Arc<AtomicBool>,
}

impl Group {
    /// Opens the log. The future runs the node, and ends only if it cannot go on.
    pub fn open(
        data_dir: &Path,
        member: Member,
        peers: Peers,
    ) -> Result<(Arc<Self>, impl Future<Output = Error> + use<>)> {
        let disk = Disk::open(data_dir)?;
        let members = peers.members(member);
        let known_id = disk.identity(member, &members)?;
        let (inputs, received) = crossbeam_channel::unbounded();
        let (roles, role) = watch::channel(Role::Following(None));
        let is_established = Arc::new(AtomicBool::new(disk.has_history()?));
        let group = Arc::new(Self { inputs, role, is_established, is_voter: Arc::default() });

        let shared = group.clone();
        let run = async move {
            let id = match known_id {
                Some(id) => id,
                None if peers.find_established().await => {
                    disk.enrol(fastrand::u64(1..1 << 48) << 8 | u64::from(member), &members, false)?
                }
                None => disk.enrol(member.into(), &members, true)?,
            };
            let node = Node::new(id, disk, peers.couriers(), roles, &shared)?;
            let (ended, end) = oneshot::channel();
            std::thread::spawn(move || ended.send(node.run(&received)));
            let join = async {
                peers.ask_to_join(id, || shared.is_voter.load(Ordering::Relaxed)).await;
                tracing::info!("coordinator {member} has joined the group as {id:x}");
                std::future::pending().await
            };
            tokio::select! {
                end = end => end.unwrap_or_else(|_| Err(Error::internal("the Raft thread panicked"))),
                never = join => never,
            }
        };
        Ok((group, async { run.await.err().unwrap_or_else(|| Error::internal("the Raft thread stopped")) }))
    }

    /// The ledger for one term of this node's leadership. It takes no write in any other.
    pub fn ledger(self: &Arc<Self>, term: u64, lease: Lease) -> Arc<dyn Ledger> {
        Arc::new(TermLedger { group: self.clone(), term, lease })
    }
}

struct TermLedger {
    group: Arc<Group>,
    term: u64,
    lease: Lease,
}

#[async_trait]
impl Ledger for TermLedger {
    async fn record(&self, writes: Vec<Write>) -> Result<()> {
        let (applied, outcome) = oneshot::channel();
        _ = self.group.inputs.send(Input::Propose { term: self.term, writes: Writes { writes }, applied });
        outcome.await.map_err(|_| Error::transient("this coordinator no longer leads"))
    }

    fn lease(&self) -> Lease {
        self.lease.clone()
    }
}
