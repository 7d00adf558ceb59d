//! The cold tier: keyed state that does not fit in memory, in immutable sorted files on local disk.
//!
//! It is a log-structured merge tree whose memtable is the operator's own state. When memory runs short, all of
//! that state is **spilled** into a new sorted **run**, and the operator goes on empty. Before a batch is processed, its
//! keys are **loaded** back. A loaded key belongs to memory again and hides its cold copy, until the next spill
//! replaces that copy.
//!
//! ```text
//! step                memory    loaded    runs, oldest first
//! rows for a and b    a1 b1
//! spill                                   [a1 b1]
//! rows for a and c    a2 c1     a         [a1 b1]
//! b is deleted        a2 c1     a b       [a1 b1]
//! spill                                   [a1 b1]  [replace a2, replace b with nothing, c1]
//! merge                                   [a2 c1]
//! ```
//!
//! The tier knows a key only by its [`KeyHash`](crate::KeyHash). Keys with the same hash move together, and their
//! entries say which key each belongs to.
//!
//! Tables that are loaded together form a [`Family`], with runs of its own, like a column family of RocksDB. A join has one for each input, so
//! that it can add a row to one side without loading that side's older rows.
//!
//! - [`record`] and [`file`] define the stored form, and [`filter`] is its Bloom filter.
//! - [`spill`] turns deltas into records, and [`entries`] turns records back into deltas.
//! - [`run`] finds given keys, [`scan`] reads runs in order, and [`runs`] merges and drops them.
//! - [`timers`] says when a cold key must come back although no row asks for it.
//! - [`disk`] is what the tier needs from its host, since this crate does no I/O of its own.

mod batch_file;
mod disk;
mod entries;
mod family;
mod file;
mod filter;
mod loaded;
mod record;
mod run;
mod runs;
mod scan;
mod spill;
#[cfg(test)]
mod tests;
mod timers;
mod whole;

pub use batch_file::BatchFile;
pub use disk::{Disk, DiskFile, MemoryDisk};
pub use family::{Drain, Family, FamilySpec, Found, Spill};
pub use file::COLD;
pub use run::{FileToOpen, RunToOpen, StoredColdFile, StoredRun};
pub use timers::ColdTimers;
pub use whole::read_whole;

use crate::Delta;

/// Moving deltas, each with the name of its table.
pub type TableDeltas = Vec<(String, Delta)>;
