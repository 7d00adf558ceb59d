//! Operators that rank or sort rows: Top-N, deduplication, `ORDER BY` and `LIMIT`.
//!
//! A Top-N keeps the best rows of each partition, and emits the changes to that set. This is the top 2 by
//! score, without the rank in the result:
//!
//! ```text
//! input          top afterwards    output
//! +I (ann, 5)    ann               +I (ann, 5)
//! +I (bob, 9)    bob, ann          +I (bob, 9)
//! +I (cat, 7)    bob, cat          -D (ann, 5)   +I (cat, 7)
//! -D (bob, 9)    cat, ann          -D (bob, 9)   +I (ann, 5)
//! ```
//!
//! The last step needs a row that had dropped out of the top. Such rows are therefore kept if the input has
//! retractions, and discarded if it is insert-only.
//!
//! - [`top_n`] is the general operator. Its [`top_n_state`] holds a sorted [`top_n_buffer`] for each
//!   partition, or [`peer_groups`] for one with very many ties.
//! - [`top1`] is a faster operator for the single best row of an insert-only input, as in most deduplication.
//! - [`deduplicate`] keeps the first row of each key. It needs no ordering and stores only keys.
//! - [`temporal_sort`] sorts rows by event time for another operator. `OVER` and `MATCH_RECOGNIZE` use it
//!   too.

mod deduplicate;
mod output;
mod partitions;
mod peer_groups;
mod sort_key;
mod spec;
mod temporal_sort;
#[cfg(test)]
pub(crate) mod tests;
mod top1;
mod top_n;
mod top_n_buffer;
mod top_n_state;

use freshet_core::Result;
pub use spec::{DeduplicateSpec, LastRank, RankFunction, RankSpec, SortKey, TimeOrder, TopNSpec};

use self::deduplicate::DeduplicateKeepFirstRow;
pub(crate) use self::output::Output;
pub(crate) use self::partitions::{BySlot, Member, Partitions};
pub(crate) use self::sort_key::{EncodedSortKey, KeyPrefix, SortEncoder};
pub(crate) use self::temporal_sort::{TemporalSort, times};
pub(crate) use self::top_n_buffer::RankedRow;
pub(crate) use self::top_n_state::{TopNChange, TopNState};
pub(crate) use self::top1::AppendOnlyTop1;
use crate::Operator;

pub(crate) fn build(spec: &RankSpec) -> Result<Box<dyn Operator>> {
    Ok(match spec {
        RankSpec::TopN(spec) if spec.keeps_one_row() => Box::new(AppendOnlyTop1::new(spec)),
        RankSpec::TopN(spec) => Box::new(top_n::TopN::new(spec)),
        RankSpec::Deduplicate(spec @ DeduplicateSpec { time: None, .. }) => {
            Box::new(DeduplicateKeepFirstRow::new(spec))
        }
        RankSpec::Deduplicate(spec @ DeduplicateSpec { time: Some(time), .. }) => {
            let order = TimeOrder { time: *time, then: Vec::new() };
            Box::new(TemporalSort::new(&spec.input, &spec.keys, &order, DeduplicateKeepFirstRow::new(spec)))
        }
        RankSpec::TemporalSort { input, order } => {
            Box::new(TemporalSort::new(input, &[], order, Output::default()))
        }
    })
}
