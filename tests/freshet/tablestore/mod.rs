//! Whole jobs on the Tablestore emulator.

mod chaos;
mod deep_check;
mod examples;
mod jobs;
mod service;
