//! Keyed state, and the files in which checkpoints store it. This crate is Freshet's state backend. Like
//! Flink's `HashMapStateBackend` it holds state in memory, but its checkpoints are incremental, and what does not
//! fit goes to a [`cold`] tier on disk. All of it is managed state: the runtime stores it, restores it and
//! redistributes it when the parallelism changes.
//!
//! An operator encodes a batch's key columns as [`Keys`], and asks a [`KeyIndex`] for their slots. It keeps
//! its own typed vectors indexed by slot, which take the place of Flink's `ValueState`. The index tracks what
//! has changed, so a checkpoint takes only the [`Changes`]. They are stored as immutable files, which a
//! [`Compaction`] merges in the background.
//!
//! A [`RowStore`] keeps a list of whole rows for each slot, like `ListState`, and [`Timers`] keeps a timer
//! for each. A state TTL can be set on the index, so that a key's state expires together, or on a row store,
//! so that each row expires on its own. In both cases `tick` finds what has expired, without scanning the
//! rest.
//!
//! Every stored format is defined here and versioned: the key [`encoding`], the key hash, the key groups, the
//! [`envelope`] and the cold files.

pub mod cold;
mod compaction;
mod counted_tree;
mod delta;
pub mod encoding;
pub mod envelope;
pub mod file;
mod fingerprint;
mod footprint;
mod in_flight;
mod index;
mod key_group;
mod keys;
mod lists;
mod paged;
pub mod rewrite;
mod rows;
pub mod testing;
mod timers;
mod ttl;

pub use compaction::Compaction;
pub use counted_tree::{CountedTree, Weighted};
pub use delta::{Changes, Column, Delta, Scope};
pub use footprint::trim;
pub use in_flight::InFlightRows;
pub use index::{KeyIndex, KeySlot};
pub use key_group::KeyGroup;
pub use keys::{Key, KeyHash, Keys};
pub use paged::Paged;
pub use rows::{RowCheckpointer, RowHandle, RowId, RowStore};
pub use timers::Timers;
