//! Stores with real folders and rename: local disk and OSS-HDFS.
//!
//! Each is a [`volume::Volume`] of blocking calls. [`Folders`] builds a backend on those, and `staging` commits by
//! rename.

#[cfg(target_os = "linux")]
mod direct;
mod disk;
mod jindo;
mod staging;
mod tree;
pub mod volume;

pub(crate) use disk::{Disk, check_folder, link};
pub(crate) use jindo::Jindo;
pub(crate) use tree::Folders;
