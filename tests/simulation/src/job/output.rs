//! The check of the files that the job writes: at no moment may a reader see a wrong row, or a row twice.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::world::disk;

pub const FOLDER: &str = "/out";

thread_local! {
    /// No two rows of a right answer are alike.
    static EXPECTED: RefCell<BTreeSet<String>> = RefCell::default();
}

pub(super) fn expect(lines: BTreeSet<String>) {
    EXPECTED.set(lines);
}

/// Gives the lines that are still to come.
pub fn check_so_far() -> Vec<String> {
    EXPECTED.with_borrow(|expected| {
        let mut missing: BTreeSet<_> = expected.iter().map(String::as_str).collect();
        for file in disk::visible(FOLDER) {
            for line in String::from_utf8_lossy(&file).lines() {
                assert!(expected.contains(line), "the wrong row {line} is shown");
                assert!(missing.remove(line), "the row {line} is shown twice");
            }
        }
        missing.into_iter().map(str::to_owned).collect()
    })
}

pub(super) fn check_complete() {
    let missing = check_so_far();
    assert!(missing.is_empty(), "the rows {missing:?} are lost");
}
