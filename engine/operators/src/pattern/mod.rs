//! MATCH_RECOGNIZE.

use freshet_core::Result;

use crate::Operator;

#[derive(Clone)]
pub enum PatternSpec {}

pub(crate) fn build(spec: &PatternSpec) -> Result<Box<dyn Operator>> {
    match *spec {}
}
