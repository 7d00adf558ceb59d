//! What the planner asks of one `OVER` window.

use std::time::Duration;

use freshet_core::{Changelog, Field};

use crate::AggregateCall;
use crate::rank::{RankFunction, SortKey, TimeOrder};

/// The result has the input's columns, then one for each call. Several windows are a chain of these.
#[derive(Clone)]
pub struct OverSpec {
    pub input: Vec<Field>,
    /// The input is partitioned by exactly these, in this order. With none, it runs on one subtask.
    pub partition: Vec<usize>,
    pub order: OverOrder,
    pub frame: Frame,
    pub calls: Vec<OverCall>,
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OverOrder {
    /// Input and output are insert-only, and the time (`BIGINT` milliseconds) stays usable. A bounded `RANGE` on
    /// processing time is this within `OnClock`.
    Time(TimeOrder),
    /// Processing order, in which no rows are peers. Input and output are insert-only. Takes no bounded `RANGE`.
    Arrival,
    /// By columns that are not time. The input is `InsertOnly` or `Retract`, and the output `Retract`. As in Flink,
    /// the frame must be unbounded.
    Values { keys: Vec<SortKey>, changelog: Changelog },
}

/// How far back aggregates reach: `None` is `UNBOUNDED PRECEDING`, and `Some(0)` is `CURRENT ROW`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// Ends with the current row.
    Rows(Option<u64>),
    /// In milliseconds. Ends with the current row's last peer.
    Range(Option<i64>),
}

/// Only aggregates heed the frame.
#[derive(Clone, Debug, PartialEq)]
pub enum OverCall {
    Aggregate(AggregateCall),
    /// Gives `BIGINT NOT NULL`.
    Rank(RankFunction),
    Lag(Neighbour),
    /// A row waits for the row that it looks at, for the TTL or for the end of input, and holds the watermark back
    /// meanwhile. So in a chain this window should come last.
    Lead(Neighbour),
}

/// The value of a column some rows away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    pub column: usize,
    pub offset: u64,
    /// The column of the current row that stands in if there is no such row. It has the same type.
    pub default: Option<usize>,
}
