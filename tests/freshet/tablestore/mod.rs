//! Whole jobs on the Tablestore emulator.

mod chaos;
mod examples;
mod jobs;
mod service;
