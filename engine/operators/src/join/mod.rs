//! Joins.

use freshet_core::Result;

use crate::Operator;

#[derive(Clone)]
pub enum JoinSpec {}

pub(crate) fn build(spec: &JoinSpec) -> Result<Box<dyn Operator>> {
    match *spec {}
}
