//! The emulators, driven by real clients.

mod tablestore;
