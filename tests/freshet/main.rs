//! Freshet as users meet it: the binary, real processes, real signals and outside clients.

mod bad_records;
mod cluster;
mod conformance;
mod deep_check;
mod docs;
mod examples;
mod failover;
mod faults;
mod habits;
mod harness;
mod inference;
mod kafka;
mod lifecycle;
mod limits;
mod memory;
mod mistakes;
mod monitoring;
mod object_stores;
mod pressure;
mod run;
mod saved_files;
mod secrets;
mod security;
mod shell;
mod start_guide;
mod tablestore;
