//! Stands in for Raft, and promises only what Raft does. A record is applied whole, in its own term or never. A
//! leader that has lost its place goes on for a while before it finds out, as its successor starts.

use std::cell::RefCell;
use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_coordinator::{Ledger, jobs_in};
use freshet_core::{Lease, Result, Settings};
use freshet_job::{Folder, files_of};
use freshet_proto::internal::{Progress, Write, savepoint_order};
use tokio::sync::oneshot;

use super::host::Host;
use super::weather::Mishap;
use super::{Millis, after, disk, note, now};
use crate::cluster;
use crate::job::table;

/// Raft's: an election begins one or two of these after the leader was last heard, and that leader steps down
/// within two.
pub const ELECTION_TIMEOUT: Millis = 1000;

pub type Entries = BTreeMap<String, Bytes>;

/// All that is durable at some moment.
pub struct Image {
    pub name: String,
    pub files: disk::Files,
    pub rows: table::Rows,
    pub entries: Entries,
    /// One that has just been stored.
    pub savepoint: Option<String>,
}

#[derive(Default)]
struct State {
    entries: Entries,
    progress: Progress,
    /// The furthest statement and checkpoint that have been recorded.
    recorded: (u32, u64),
    leader: Option<Host>,
    /// By term, once it is over: when its leader finds out.
    step_downs: Vec<Millis>,
    /// Of each checkpoint's last moment as the recorded one, and of each savepoint's first.
    history: Vec<Image>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

pub fn load(entries: Entries) {
    apply(entries.into_iter().map(|(key, value)| Write { key, value: Some(value) }).collect());
}

pub fn progress() -> Progress {
    STATE.with_borrow(|state| state.progress.clone())
}

pub fn has_recorded(statement: u32, checkpoint: u64) -> bool {
    STATE.with_borrow(|state| (statement, checkpoint) <= state.recorded)
}

pub fn history() -> Vec<Image> {
    STATE.with_borrow_mut(|state| std::mem::take(&mut state.history))
}

pub fn leader() -> Option<Host> {
    STATE.with_borrow(|state| state.leader)
}

/// Ends the current term, if there is one, and has another begin.
pub fn depose() {
    if let Some(leader) = STATE.with_borrow_mut(|state| state.leader.take()) {
        note!("{leader} loses its place");
        STATE.with_borrow_mut(|state| state.step_downs.push(now() + fastrand::u64(0..2 * ELECTION_TIMEOUT)));
        after(fastrand::u64(ELECTION_TIMEOUT..2 * ELECTION_TIMEOUT), elect);
    }
}

pub fn elect() {
    let candidates: Vec<_> = Host::COORDINATORS.into_iter().filter(|&host| cluster::can_lead(host)).collect();
    let Some(host) = fastrand::choice(candidates) else { return after(ELECTION_TIMEOUT, elect) };
    note!("{host} is elected");
    let (number, entries) = STATE.with_borrow_mut(|state| {
        state.leader = Some(host);
        (state.step_downs.len(), state.entries.clone())
    });
    cluster::lead(host, Term { number, lease: Lease::expired() }, entries);
}

pub struct Term {
    number: usize,
    lease: Lease,
}

impl Term {
    fn step_down(number: usize) -> Option<Millis> {
        STATE.with_borrow(|state| state.step_downs.get(number).copied())
    }

    pub fn is_known_to_be_over(&self) -> bool {
        Self::step_down(self.number).is_some_and(|at| at <= now())
    }
}

#[async_trait]
impl Ledger for Term {
    async fn record(&self, writes: Vec<Write>) -> Result<()> {
        let (number, (reply, replied)) = (self.number, oneshot::channel());
        let lasts = move || {
            if Term::step_down(number).is_none() && Mishap::Election.strikes() {
                depose();
            }
            Term::step_down(number).is_none()
        };
        after(Mishap::SlowRequest.latency(), move || {
            if lasts() {
                apply(writes);
                after(Mishap::SlowMessage.latency(), move || _ = lasts().then(|| reply.send(())));
            }
        });
        if replied.await.is_err() {
            std::future::pending().await
        }
        Ok(())
    }

    fn lease(&self) -> Lease {
        self.lease.clone()
    }
}

fn apply(writes: Vec<Write>) {
    let (old_entries, old) = STATE.with_borrow(|state| (state.entries.clone(), state.progress.clone()));
    let mut entries = old_entries.clone();
    for Write { key, value } in writes {
        entries.remove(&key);
        entries.extend(value.map(|value| (key, value)));
    }
    let mut jobs = jobs_in(&entries).expect("records can be read");
    assert_eq!(jobs.len(), 1, "one submission makes one job");
    let (new, _) = jobs.remove(0);
    let checkpoint = new.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.id);
    note!(
        "recorded: statement {}, attempt {}, checkpoint {checkpoint}, {:?}, settled {} {}",
        new.statement,
        new.attempt,
        new.outcome(),
        new.settled,
        new.error
    );
    assert!(new.attempt >= old.attempt && new.statement >= old.statement, "progress goes back");

    let image = |name: &String, entries, savepoint| {
        let image =
            Image { name: name.clone(), files: disk::image(), rows: table::rows(), entries, savepoint };
        STATE.with_borrow_mut(|state| state.history.push(image));
    };
    if new.checkpoint != old.checkpoint {
        old.checkpoint.inspect(|replaced| image(&replaced.path, old_entries, None));
        retain_checkpoint(&new);
    }
    if let Some(order) = new.savepoint.as_ref().filter(|_| new.savepoint != old.savepoint)
        && order.result == Some(savepoint_order::Result::Stored(true))
    {
        image(&order.path, Entries::new(), Some(order.path.clone()));
    }
    STATE.with_borrow_mut(|state| {
        state.recorded = state.recorded.max((new.statement, checkpoint));
        (state.entries, state.progress) = (entries, new);
    });
}

fn retain_checkpoint(progress: &Progress) {
    let Some(checkpoint) = &progress.checkpoint else { return disk::retain(std::iter::empty()) };
    let folder = Folder::open(&progress.folder, &Settings::default()).expect("it has been opened before");
    let manifest = disk::inspect(folder.read_manifest(&checkpoint.path));
    let manifest = manifest.unwrap_or_else(|error| panic!("the recorded checkpoint cannot be read: {error}"));
    let files =
        files_of(&manifest.states).into_iter().map(|file| format!("{}/{}", progress.folder, file.path));
    disk::retain(files.chain([checkpoint.path.clone()]));
}
