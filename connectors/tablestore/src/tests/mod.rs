//! The connector against the emulator, driven through the engine's traits.

mod lookup;
mod requests;
mod sink;
mod site;
mod source;
mod tunnels;
