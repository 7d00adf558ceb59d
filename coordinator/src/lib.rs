//! Schedules jobs and leads their checkpoints.
