//! Keyed state and its checkpoint files.
