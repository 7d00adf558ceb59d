//! `freshet sql`, and init scripts.

mod cluster;
mod init;
mod piped;
mod terminal;

use std::fs::File;

use crate::harness::{Outcome, Workspace};

/// Never ends.
const TICKS: &str = "CREATE TABLE ticks (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '200',
    'fields.n.min' = '0', 'fields.n.max' = '1');";

/// The numbers from 1 to 100,000.
const NUMBERS: &str =
    "CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '100000000',
    'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '100000');";

/// Gives `sql` to the shell as its standard input.
pub fn pipe(workspace: &Workspace, sql: &str, arguments: &[&str]) -> Outcome {
    workspace.write("input.sql", sql);
    let input = File::open(workspace.path("input.sql")).unwrap();
    workspace.start_with(|command| _ = command.arg("sql").args(arguments).stdin(input)).wait()
}
