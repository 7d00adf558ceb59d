//! What the planner asks for. Each spec builds one operator for each subtask.

use freshet_core::{Result, Subtask};

use crate::calc::Calc;
use crate::clock::OnClock;
use crate::lookup::LookupJoin;
use crate::{
    AggregateSpec, CalcSpec, LookupSpec, Operator, aggregate, changelog, join, over, pattern, rank, window,
};

#[derive(Clone)]
pub enum OperatorSpec {
    Calc(CalcSpec),
    Aggregate(AggregateSpec),
    Changelog(changelog::ChangelogSpec),
    Join(join::JoinSpec),
    Lookup(LookupSpec),
    Over(over::OverSpec),
    Pattern(pattern::PatternSpec),
    Rank(rank::RankSpec),
    Window(window::WindowSpec),
    /// An event-time operator on processing time: the wall clock stands in for its watermark. Its time column must
    /// be computed in the same chain, so that no row is late.
    OnClock(Box<OperatorSpec>),
}

impl OperatorSpec {
    pub fn build(&self, subtask: Subtask) -> Result<Box<dyn Operator>> {
        match self {
            Self::Calc(spec) => Ok(Box::new(Calc::new(spec.clone()))),
            Self::Aggregate(spec) => aggregate::build(spec),
            Self::Changelog(spec) => changelog::build(spec),
            Self::Join(spec) => join::build(spec),
            Self::Lookup(spec) => Ok(Box::new(LookupJoin::new(spec.clone(), subtask))),
            Self::Over(spec) => over::build(spec),
            Self::Pattern(spec) => pattern::build(spec),
            Self::Rank(spec) => rank::build(spec),
            Self::Window(spec) => window::build(spec),
            Self::OnClock(spec) => Ok(Box::new(OnClock(spec.build(subtask)?))),
        }
    }
}
