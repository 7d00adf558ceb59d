//! Streaming operators. Each is a small synchronous state machine behind [`Operator`], built from an
//! [`OperatorSpec`]. Barriers, credit, metrics and storage are the worker's business, not theirs.

mod aggregate;
mod calc;
mod operator;
mod spec;
#[cfg(test)]
mod testing;

pub use aggregate::AggregateFunction;
pub use operator::{Operator, Stateful};
pub use spec::{AggregateCall, AggregateSpec, CalcSpec, OperatorSpec, Phase};
