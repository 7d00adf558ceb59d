//! OVER.

mod spec;

use freshet_core::{Error, Result};
pub use spec::*;

use crate::Operator;

pub(crate) fn build(_spec: &OverSpec) -> Result<Box<dyn Operator>> {
    Err(Error::internal("this operator is not built yet"))
}
