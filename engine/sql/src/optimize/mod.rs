//! Rewrites a logical plan into one that gives the same rows with less work.
//!
//! No pass may make an expression run on a row that it would not have met, if that could fail, nor run a
//! non-deterministic one twice.

mod merge;
mod partitions;
mod prune;

use freshet_core::Result;
use freshet_functions::Builder;

pub use partitions::partition_filter;

use crate::logical::Graph;

/// Merging moves filters, which frees columns; dropping those lets more be merged.
pub fn optimize(graph: &Graph, builder: &Builder) -> Result<Graph> {
    let merged = merge::merge(&prune::prune(graph), builder)?;
    merge::merge(&prune::prune(&merged), builder)
}
