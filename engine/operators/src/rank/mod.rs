//! Operators that put rows in order: Top-N, deduplication, `ORDER BY` and `LIMIT`.
//!
//! - [`ranked`] keeps each partition's [`ranking`], from which [`top`] gives what changed;
//! - [`best`] is the same for a top of one row over inserts, as in most deduplication;
//! - [`first`] needs no order, and keeps only keys;
//! - [`time_order`] stands before any operator that wants its rows by event time, as `OVER` and patterns do too.

mod best;
mod first;
mod output;
mod partitions;
mod ranked;
mod ranking;
mod sort_key;
mod spec;
#[cfg(test)]
pub(crate) mod tests;
mod time_order;
mod top;

use freshet_core::Result;
pub use spec::{FirstSpec, LastRank, RankFunction, RankSpec, SortKey, TimeOrder, TopSpec};

use self::first::First;
pub(crate) use self::output::Output;
pub(crate) use self::partitions::{BySlot, Member, Partitions};
pub(crate) use self::ranked::{Change, Ranked};
pub(crate) use self::sort_key::SortEncoder;
pub(crate) use self::time_order::{InTimeOrder, times};
use crate::Operator;

pub(crate) fn build(spec: &RankSpec) -> Result<Box<dyn Operator>> {
    Ok(match spec {
        RankSpec::Top(spec) if spec.keeps_one_row() => Box::new(best::Best::new(spec)),
        RankSpec::Top(spec) => Box::new(top::Top::new(spec)),
        RankSpec::First(spec @ FirstSpec { time: None, .. }) => Box::new(First::new(spec)),
        RankSpec::First(spec @ FirstSpec { time: Some(time), .. }) => {
            let order = TimeOrder { time: *time, then: Vec::new() };
            Box::new(InTimeOrder::new(&spec.input, &spec.keys, &order, First::new(spec)))
        }
        RankSpec::ByTime { input, order } => Box::new(InTimeOrder::new(input, &[], order, Output::default())),
    })
}
