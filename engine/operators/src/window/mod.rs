//! Windows.

use freshet_core::Result;

use crate::Operator;

#[derive(Clone)]
pub enum WindowSpec {}

pub(crate) fn build(spec: &WindowSpec) -> Result<Box<dyn Operator>> {
    match *spec {}
}
