//! Clocks, zones, units and intervals: what the temporal functions and casts share.

mod clock;
mod interval;
mod parse;
mod pattern;
mod unit;

pub(crate) use clock::{Clock, Wall, Zone};
pub(crate) use interval::parse_interval;
pub(crate) use parse::Parsed;
pub(crate) use pattern::{Dialect, Pattern};
pub(crate) use unit::Unit;
