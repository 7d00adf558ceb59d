//! Every setting. The doc comments here become `docs/settings.md`.

use std::num::NonZeroUsize;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::{Declaration, Setting, settings};
use crate::{FromOption, Result, choose};

settings! {
    /// The job's name. By default, that of its file.
    NAME: Option<String> = "pipeline.name", default "";
    /// How many subtasks run each part of the job. At most 1024.
    PARALLELISM: NonZeroUsize = "parallelism.default" | "table.exec.resource.default-parallelism", default "1";
    /// The job's time zone. By default, that of the machine which runs or submits it.
    TIME_ZONE: TimeZone = "table.local-time-zone", default "UTC";
    /// The time between checkpoints, and so between commits of exactly-once sinks.
    CHECKPOINT_INTERVAL: Duration = "execution.checkpointing.interval", default "10 s";
    /// A checkpoint that takes longer than this restarts the job.
    CHECKPOINT_TIMEOUT: Duration = "execution.checkpointing.timeout", default "10 min";
    /// Where checkpoints are kept. `freshet run` uses `./.freshet` by default.
    CHECKPOINT_DIR: Option<String> = "execution.checkpointing.dir" | "state.checkpoints.dir", default "";
    /// `ENABLED` makes a failed `CAST` give NULL, and leaves lengths unchecked, as before Flink 1.15.
    LEGACY_CAST: Switch = "table.exec.legacy-cast-behaviour", default "DISABLED";
    /// What becomes of a row with NULL in a sink's `NOT NULL` column: `ERROR` or `DROP`.
    NOT_NULL_ENFORCER: NotNullEnforcer = "table.exec.sink.not-null-enforcer", default "ERROR";
}

/// Flink's keys that tune a JVM, a state backend or a planner that Freshet does not have. None changes a result.
pub static WITHOUT_EFFECT: &[&str] = &[
    "classloader.*",
    "env.java.*",
    "execution.buffer-timeout*",
    "execution.checkpointing.aligned-checkpoint-timeout",
    "execution.checkpointing.externalized-checkpoint-retention",
    "execution.checkpointing.incremental",
    "execution.checkpointing.max-concurrent-checkpoints",
    "execution.checkpointing.min-pause",
    "execution.checkpointing.mode",
    "execution.checkpointing.storage",
    "execution.checkpointing.tolerable-failed-checkpoints",
    "execution.checkpointing.unaligned*",
    "jobmanager.*",
    "pipeline.auto-watermark-interval",
    "pipeline.max-parallelism",
    "pipeline.object-reuse",
    "pipeline.operator-chaining*",
    "sql-client.*",
    "state.backend*",
    "state.checkpoint-storage",
    "table.dml-sync",
    "table.dynamic-table-options.enabled",
    "table.exec.mini-batch.*",
    "table.optimizer.*",
    "taskmanager.*",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Enabled,
    Disabled,
}

impl FromOption for Switch {
    fn from_option(text: &str) -> Result<Self> {
        choose(text, &[("ENABLED", Self::Enabled), ("DISABLED", Self::Disabled)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotNullEnforcer {
    Error,
    Drop,
}

impl FromOption for NotNullEnforcer {
    fn from_option(text: &str) -> Result<Self> {
        choose(text, &[("ERROR", Self::Error), ("DROP", Self::Drop)])
    }
}
