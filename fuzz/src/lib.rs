//! What must hold of each parser for any bytes, and the project's test data as seeds.
//!
//! `fuzz/run` drives a [`Target`] with libFuzzer. The tests here drive each with seeded damage, so that CI keeps them
//! in working order.

mod checkpoint;
mod lines;
mod manifest;
mod plainbuffer;
mod sql;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

pub struct Target {
    pub name: &'static str,
    /// Panics if the parser does, or if it breaks a promise.
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 5] =
    [sql::SQL, lines::CSV, lines::JSON, plainbuffer::PLAINBUFFER, checkpoint::CHECKPOINT];

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The contents of a project folder's files that have this extension, in the order of their names.
fn files(folder: &str, extension: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(in_project(folder)).expect("the project's test data");
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}
