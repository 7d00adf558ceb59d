//! Ranking.

use freshet_core::Result;

use crate::Operator;

#[derive(Clone)]
pub enum RankSpec {}

pub(crate) fn build(spec: &RankSpec) -> Result<Box<dyn Operator>> {
    match *spec {}
}
