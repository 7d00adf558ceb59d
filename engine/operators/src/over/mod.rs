//! `OVER` windows.
//!
//! - [`running`] takes rows in the window's order, and gives each its ranks, [`frames`] and [`neighbours`];
//! - [`updating`] runs it again on the partitions that change, when the order is not by time.

mod counts;
mod frames;
mod neighbours;
mod piece;
mod running;
mod spec;
#[cfg(test)]
pub(crate) mod tests;
mod totals;
mod updating;

use freshet_core::{Error, Result};
pub use spec::{Frame, Neighbour, OverCall, OverOrder, OverSpec};

use self::running::Running;
pub(crate) use self::totals::{Script, Totals};
use crate::Operator;
use crate::rank::InTimeOrder;

pub(crate) fn build(spec: &OverSpec) -> Result<Box<dyn Operator>> {
    Ok(match (&spec.order, spec.frame) {
        (OverOrder::Time(order), _) => {
            Box::new(InTimeOrder::new(&spec.input, &spec.partition, order, Running::new(spec)?))
        }
        (_, Frame::Range(Some(_))) => {
            return Err(Error::user("a bounded RANGE needs a window that is ordered by time")
                .with_hint("order it by a time attribute, or use ROWS"));
        }
        (OverOrder::Arrival, _) => Box::new(Running::new(spec)?),
        (OverOrder::Values { keys, changelog }, _) => {
            Box::new(updating::Updating::new(spec, keys, *changelog)?)
        }
    })
}
