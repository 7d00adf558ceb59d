//! The operators of streaming mode, and in [`batch`] those that only batch mode has.
//!
//! Each operator is a small synchronous state machine that implements [`Operator`], and is built from an
//! [`OperatorSpec`]. It contains only its algorithm. The worker takes care of barriers, flow control, metrics
//! and storage, and [`tiered`] of state that does not fit in memory.
//!
//! Examples in this crate write row kinds as Flink does: `+I` is an insert, `-U` and `+U` are a row before
//! and after an update, and `-D` is a delete. `-U` and `-D` are retractions.

pub mod aggregate;
pub mod batch;
mod calc;
pub mod changelog;
mod event_time;
pub mod join;
mod kinds;
pub mod layout;
mod locate;
mod lookup;
mod operator;
pub mod over;
pub mod pattern;
mod processing_time;
pub mod rank;
mod spec;
mod stateful;
#[cfg(test)]
mod testing;
pub mod tiered;
mod watermark;
pub mod window;

pub use aggregate::{AggregateCall, AggregateFunction, AggregatePhase, AggregateSpec};
pub use calc::CalcSpec;
pub use event_time::event_times;
pub use kinds::{KIND_NAMES, KindsSpec};
pub use lookup::{LookupRetries, LookupSpec};
pub use operator::{Operator, Request};
pub use spec::OperatorSpec;
pub use stateful::Stateful;
