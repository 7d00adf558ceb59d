//! Joins of two streams, and `UNNEST`.
//!
//! A join stores the rows of both inputs by key. Each change to one input is matched against the stored rows
//! of the other, and the join emits the resulting changes. This is `orders LEFT JOIN payments` on the order's
//! id:
//!
//! ```text
//! input                     output
//! orders    +I (1, tea)     +I (1, tea, NULL)
//! payments  +I (1, card)    -D (1, tea, NULL)   +I (1, tea, card)
//! payments  +I (1, cash)    +I (1, tea, cash)
//! payments  -D (1, card)    -D (1, tea, card)
//! ```
//!
//! - [`state`] holds the rows of both inputs.
//! - [`probe`] matches a batch against the other input, and tracks which rows have a match.
//! - [`pairs`] keeps joined rows as pairs of row ids, and builds their columns only when they are emitted.
//! - The [`regular`], [`interval`] and [`window`] joins share all of that. They differ in which rows are
//!   candidates for a match, and in when a row is removed.
//! - The [`temporal`] join waits for the watermark, and then joins each row with one version of its key.

mod interval;
mod pairs;
mod probe;
mod regular;
mod spec;
mod state;
mod temporal;
#[cfg(test)]
mod tests;
mod time_index;
mod unnest;
mod window;

use freshet_core::Result;

pub use spec::{JoinInput, JoinKind, JoinSpec, StreamJoinSpec, Timing, UnnestSpec};

pub(crate) use self::state::{JoinState, LEFT, RIGHT, Side, TABLES};
pub(crate) use self::time_index::{NO_TIME, times};
use crate::Operator;

pub(crate) fn build(spec: &JoinSpec) -> Result<Box<dyn Operator>> {
    let spec = match spec {
        JoinSpec::Streams(spec) => spec,
        JoinSpec::Unnest(spec) => return Ok(Box::new(unnest::Unnest::new(spec.clone()))),
    };
    Ok(match spec.timing {
        Timing::Regular => Box::new(regular::RegularJoin::new(spec)),
        Timing::Interval { left_time, right_time, lower_millis, upper_millis } => {
            Box::new(interval::IntervalJoin::new(spec, [left_time, right_time], lower_millis, upper_millis))
        }
        Timing::Window { left_time, right_time } => {
            Box::new(window::WindowJoin::new(spec, [left_time, right_time]))
        }
        Timing::Temporal { left_time, right_time } => {
            Box::new(temporal::TemporalJoin::new(spec, [left_time, right_time])?)
        }
    })
}
