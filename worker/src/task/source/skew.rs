//! Notices a row that is dated in the future, since it would make every row after it late.

use std::time::Duration;

use arrow_arith::aggregate::max;
use arrow_array::Int64Array;
use freshet_core::settings::MAX_FUTURE_SKEW;
use freshet_core::text::{Fraction, write_timestamp};

/// Without a bound, a row this far ahead is only warned of. It is more than any time zone explains.
const SUSPECT: Duration = Duration::from_hours(24);

pub struct Skew {
    bound: Option<Duration>,
    has_warned: bool,
}

impl Skew {
    pub fn new(bound: Option<Duration>) -> Self {
        Self { bound, has_warned: false }
    }

    /// Whether this watermark may move time.
    pub fn allows(&self, millis: i64) -> bool {
        self.bound.is_none_or(|bound| millis <= horizon(bound))
    }

    /// How far some rows of a split move time.
    pub fn furthest(&mut self, watermarks: &Int64Array, split: &str) -> Option<i64> {
        let (furthest, horizon) = (max(watermarks)?, horizon(self.bound.unwrap_or(SUSPECT)));
        if furthest <= horizon {
            return Some(furthest);
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            self.warn(furthest, split);
        }
        watermarks.iter().flatten().filter(|&millis| self.bound.is_none() || millis <= horizon).max()
    }

    fn warn(&self, millis: i64, split: &str) {
        let (mut time, key) = (Vec::new(), MAX_FUTURE_SKEW.declaration.key);
        write_timestamp(&mut time, millis, 3, Fraction::Padded);
        let outcome = match self.bound {
            Some(_) => format!("such rows do not move time, because of '{key}'"),
            None => format!("rows from before then will be late, unless '{key}' is set"),
        };
        let time = String::from_utf8_lossy(&time);
        tracing::warn!("a row of {split:?} has the watermark {time}, which is in the future; {outcome}");
    }
}

fn horizon(ahead: Duration) -> i64 {
    let since_1970 = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_add(ahead);
    since_1970.as_millis().try_into().unwrap_or(i64::MAX)
}
