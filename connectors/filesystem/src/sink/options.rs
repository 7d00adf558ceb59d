//! The options that say when files close and who writes them.

use std::num::NonZeroUsize;
use std::time::Duration;

use freshet_core::connector::TableDefinition;
use freshet_core::{ByteSize, Error, Options, Result};

use super::success::Success;

#[derive(Clone)]
pub struct SinkOptions {
    pub file_bytes: u64,
    pub rollover_ms: i64,
    pub inactivity_ms: i64,
    /// The least time between two tests of the two rules above.
    pub check_ms: i64,
    pub compacts: bool,
    pub parallelism: Option<NonZeroUsize>,
    pub shuffle_by_partition: bool,
    pub success: Option<Success>,
}

impl SinkOptions {
    pub fn new(definition: &TableDefinition, options: &Options) -> Result<Self> {
        let size = |key, default| match options.get_or(key, ByteSize(default))? {
            ByteSize(0) => Err(options.blame(key, Error::user("it must be above 0"))),
            ByteSize(bytes) => Ok(bytes),
        };
        let compacts = options.get_or("auto-compaction", false)?;
        let rolling_bytes = size("sink.rolling-policy.file-size", 128 << 20)?;
        let compacted_bytes = size("compaction.file-size", rolling_bytes)?;
        Ok(Self {
            file_bytes: if compacts { compacted_bytes } else { rolling_bytes },
            rollover_ms: millis(options, "sink.rolling-policy.rollover-interval", Duration::from_mins(1))?,
            inactivity_ms: millis(
                options,
                "sink.rolling-policy.inactivity-interval",
                Duration::from_mins(30),
            )?,
            check_ms: millis(options, "sink.rolling-policy.check-interval", Duration::ZERO)?,
            compacts,
            parallelism: options.get("sink.parallelism")?,
            shuffle_by_partition: options.get_or("sink.shuffle-by-partition.enable", false)?,
            success: Success::new(definition, options)?,
        })
    }
}

/// A duration option holds at most 2^64 nanoseconds, so sums of these and clock readings cannot overflow.
pub fn millis(options: &Options, key: &str, default: Duration) -> Result<i64> {
    Ok(options.get_or(key, default)?.as_millis() as i64)
}
