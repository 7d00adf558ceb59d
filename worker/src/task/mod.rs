//! A task: the [`actor`] that runs one subtask of one chain.
//!
//! It takes its input from a [`source`] or an inbox, and passes it down the [`chain`] by direct call. At a barrier
//! it hands a snapshot to its [`uploader`], and notes what to [`commit`] once the checkpoint is recorded.
//!
//! A source that gets new splits while it runs has one more task, which reads no rows: its [`enumerator`].

mod actor;
mod chain;
mod commit;
mod compaction;
mod context;
mod debloater;
mod enumerator;
mod keyed;
mod precheck;
mod prefix;
mod sink;
mod source;
mod stage;
mod uploader;

pub use actor::{TaskInput, run, until_idle_tick};
pub use chain::Chain;
pub use commit::{Pending, Uncommitted};
pub use context::{Context, TaskEvent};
pub use enumerator::SourceCoordinator;
pub use keyed::{DeltaFile, KeyedStateFiles};
pub use prefix::Prefix;
pub use sink::Writer;
pub use source::{AlignedReader, ReaderLinks, SourceReader, WatermarkGroup};
pub use stage::{Stage, StageBudget, StageKind, Target};
