//! Joins.

mod spec;

use freshet_core::{Error, Result};

pub use spec::{JoinInput, JoinKind, JoinSpec, StreamJoinSpec, Timing, UnnestSpec};

use crate::Operator;

pub(crate) fn build(_spec: &JoinSpec) -> Result<Box<dyn Operator>> {
    Err(Error::user("joins are not supported yet"))
}
