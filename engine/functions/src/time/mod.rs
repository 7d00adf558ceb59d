//! Clocks, zones, units and intervals: what the temporal functions and casts share.

mod clock;
mod interval;
mod unit;

pub(crate) use clock::{Clock, Wall, Zone};
pub(crate) use interval::parse_interval;
pub(crate) use unit::Unit;
