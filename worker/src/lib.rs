//! Runs tasks as actors and exchanges their data.
