//! OVER.

use freshet_core::Result;

use crate::Operator;

#[derive(Clone)]
pub enum OverSpec {}

pub(crate) fn build(spec: &OverSpec) -> Result<Box<dyn Operator>> {
    match *spec {}
}
