//! `OVER` windows, which extend each row with values computed from the other rows of its partition.
//!
//! This is `SUM(x) OVER (ORDER BY time ROWS 1 PRECEDING)`. Rows wait for the watermark, so that they are
//! processed in time order:
//!
//! ```text
//! input            output
//! time 1, x 10
//! time 3, x 30
//! time 2, x 20
//! watermark 3      +I (1, 10, sum 10)   +I (2, 20, sum 30)   +I (3, 30, sum 50)
//! ```
//!
//! - [`over_aggregate`] takes rows in the window's order, and computes their ranks, their aggregates over
//!   [`frames`], and [`lag_lead`].
//! - [`non_time`] handles windows that are not ordered by time, by running that again on the part of a partition
//!   that changes. [`prefixes`] stands in for the rows before that part.

mod frames;
mod lag_lead;
mod non_time;
mod over_aggregate;
mod partitioned_batch;
mod prefixes;
mod rank_counters;
mod running_aggregates;
mod spec;
#[cfg(test)]
pub(crate) mod tests;

use freshet_core::{Error, Result};
pub use spec::{Frame, LagLead, OverCall, OverOrder, OverSpec};

use self::over_aggregate::OverAggregate;
pub(crate) use self::running_aggregates::{RunningAggregates, UpdateLog};
use crate::Operator;
use crate::rank::TemporalSort;

pub(crate) fn build(spec: &OverSpec) -> Result<Box<dyn Operator>> {
    Ok(match (&spec.order, spec.frame) {
        (OverOrder::Time(order), _) => {
            Box::new(TemporalSort::new(&spec.input, &spec.partition, order, OverAggregate::new(spec)?))
        }
        (_, Frame::Range(Some(_))) => {
            return Err(Error::user("a bounded RANGE needs a window that is ordered by time")
                .with_hint("order it by a time attribute, or use ROWS"));
        }
        (OverOrder::Arrival, _) => Box::new(OverAggregate::new(spec)?),
        (OverOrder::Values { keys, changelog }, _) => {
            Box::new(non_time::NonTimeOverAggregate::new(spec, keys, *changelog)?)
        }
    })
}
