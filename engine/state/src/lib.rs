//! Keyed state, and the files in which checkpoints keep it.
//!
//! An operator turns a batch's key columns into [`Keys`], asks a [`KeyIndex`] for their slots, and keeps its own
//! typed vectors by slot. The index notes what changed, so a checkpoint takes only a [`Delta`]. Deltas are stored
//! as immutable files, which [`file::merge`] folds together in the background.
//!
//! All that is stored is ours and versioned: the key [`encoding`], the key hash, the key groups and the [`envelope`].

mod backlog;
mod delta;
pub mod encoding;
pub mod envelope;
pub mod file;
mod index;
mod key_group;
mod keys;
mod multiset;

pub use backlog::Backlog;
pub use delta::{Column, Delta};
pub use index::{KeyIndex, Slot};
pub use key_group::KeyGroup;
pub use keys::{Key, Keys};
pub use multiset::{Multiset, Transition};
