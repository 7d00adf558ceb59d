//! The local disk behind the [cold tier](freshet_state::cold).
//!
//! A cold file is written to the worker's [`StateFolder`], and uploaded by the first checkpoint that names it. From then
//! on the local file is only a cache of the stored one. So a restore starts with empty local files, fetches the parts
//! that it is asked for, and downloads the rest meanwhile. A damaged part is fetched again in the same way.
//!
//! If the checkpoint folder is on the same disk, the two are one file, by a hard link, and nothing is copied.

mod attempt;
mod file;
mod folder;

pub use attempt::AttemptDisk;
pub use folder::StateFolder;
