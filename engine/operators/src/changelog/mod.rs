//! Changelogs.

mod spec;

use freshet_core::{Error, Result};

pub use spec::{ChangelogSpec, KeyedRows};

use crate::Operator;

pub(crate) fn build(_spec: &ChangelogSpec) -> Result<Box<dyn Operator>> {
    Err(Error::user("changelog conversions are not supported yet"))
}
