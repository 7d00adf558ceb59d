//! Freshet as users meet it: the binary, real processes, real signals and outside clients.

mod bad_records;
mod cluster;
mod conformance;
mod docs;
mod failover;
mod harness;
mod inference;
mod kafka;
mod lifecycle;
mod memory;
mod monitoring;
mod object_stores;
mod run;
mod saved_files;
mod security;
mod shell;
mod tablestore;
