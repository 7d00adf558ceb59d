//! Tests that need no server. Those that do run against the emulator, in its crate.

mod properties;
mod rules;
mod vectors;
