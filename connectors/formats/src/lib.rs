//! File and message formats.
