//! Changelogs.

use freshet_core::Result;

use crate::Operator;

#[derive(Clone)]
pub enum ChangelogSpec {}

pub(crate) fn build(spec: &ChangelogSpec) -> Result<Box<dyn Operator>> {
    match *spec {}
}
