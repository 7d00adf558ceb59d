//! Windows.

mod spec;

use freshet_core::{Error, Result};
pub use spec::{Shape, Unit, Window, WindowSpec, WindowWork};

use crate::Operator;

pub(crate) fn build(spec: &WindowSpec) -> Result<Box<dyn Operator>> {
    spec.window.check()?;
    Err(Error::internal("this window has no operator"))
}
