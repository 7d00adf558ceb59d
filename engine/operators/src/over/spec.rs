//! The planner's description of one `OVER` window.

use std::fmt;
use std::time::Duration;

use freshet_core::{Changelog, Field, Result, TypeKind};

use crate::AggregateCall;
use crate::rank::{RankFunction, SortKey, TimeOrder};

/// The result has the input's columns, then one for each call. A query with several windows becomes a chain
/// of these.
#[derive(Clone)]
pub struct OverSpec {
    pub input: Vec<Field>,
    /// The input must be partitioned by exactly these columns, in this order. If there are none, the operator
    /// runs in a single subtask.
    pub partition: Vec<usize>,
    pub order: OverOrder,
    pub frame: Frame,
    pub calls: Vec<OverCall>,
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OverOrder {
    /// Ordered by event time. The input and output are insert-only, and the time (`BIGINT` milliseconds)
    /// remains a time attribute. For a bounded `RANGE` on processing time, wrap this in `ProcessingTime`.
    Time(TimeOrder),
    /// Ordered by arrival, so no rows are peers. The input and output are insert-only. A bounded `RANGE` is
    /// not allowed.
    Arrival,
    /// Ordered by columns other than a time attribute. The input is `InsertOnly` or `Retract`, and the output
    /// is `Retract`. A bounded `RANGE` is not allowed.
    Values { keys: Vec<SortKey>, changelog: Changelog },
}

/// How far back aggregates reach: `None` is `UNBOUNDED PRECEDING`, and `Some(0)` is `CURRENT ROW`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// The bound is a number of rows. The frame ends with the current row.
    Rows(Option<u64>),
    /// The bound is in milliseconds. The frame ends with the current row's last peer.
    Range(Option<i64>),
}

/// The frame applies only to aggregates.
#[derive(Clone, Debug, PartialEq)]
pub enum OverCall {
    Aggregate(AggregateCall),
    /// The result is `BIGINT NOT NULL`.
    Rank(RankFunction),
    Lag(LagLead),
    /// A row waits until the row that it refers to arrives, its TTL expires or the input ends, and holds the
    /// watermark back meanwhile. A window with `LEAD` should therefore be the last in a chain.
    Lead(LagLead),
}

/// The value of a column `offset` rows before or after the current row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LagLead {
    pub column: usize,
    pub offset: u64,
    /// The column of the current row whose value is used if there is no such row. It has the same type.
    pub default: Option<usize>,
}

impl OverSpec {
    /// Whether any result depends on which rows tie.
    pub(super) fn has_peers(&self) -> bool {
        self.calls.iter().any(|call| match call {
            OverCall::Aggregate(_) => self.frame.is_range(),
            OverCall::Rank(function) => *function != RankFunction::RowNumber,
            OverCall::Lag(_) | OverCall::Lead(_) => false,
        })
    }
}

impl Frame {
    pub fn is_bounded(self) -> bool {
        matches!(self, Self::Rows(Some(_)) | Self::Range(Some(_)))
    }

    pub(super) fn is_range(self) -> bool {
        matches!(self, Self::Range(_))
    }

    /// Whether the frame includes a row that is this many rows and milliseconds before the current one.
    pub(super) fn reaches(self, rows: u64, millis: i64) -> bool {
        match self {
            Self::Rows(most) => most.is_none_or(|most| rows <= most),
            Self::Range(most) => most.is_none_or(|most| millis <= most),
        }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(None) => f.write_str("ROWS UNBOUNDED PRECEDING"),
            Self::Range(None) => f.write_str("RANGE UNBOUNDED PRECEDING"),
            Self::Rows(Some(rows)) => write!(f, "ROWS {rows} PRECEDING"),
            Self::Range(Some(millis)) => write!(f, "RANGE {millis} ms PRECEDING"),
        }
    }
}

impl OverCall {
    /// The name and type of the call's result. The name also identifies its stored state.
    pub fn field(&self, input: &[Field]) -> Result<Field> {
        let neighbour = |function: &str, call: &LagLead| {
            let Field { name, ty } = &input[call.column];
            let default =
                call.default.map(|default| format!(", {}", input[default].name)).unwrap_or_default();
            Field::new(format!("{function}({name}, {}{default})", call.offset), ty.with_nullable(true))
        };
        Ok(match self {
            Self::Aggregate(call) => {
                let types: Vec<_> = input.iter().map(|field| field.ty.clone()).collect();
                Field::new(&call.meaning, call.result_type(&types)?)
            }
            Self::Rank(function) => Field::new(function.name(), TypeKind::BigInt.not_null()),
            Self::Lag(call) => neighbour("LAG", call),
            Self::Lead(call) => neighbour("LEAD", call),
        })
    }
}
