//! Window table functions and window aggregates.
//!
//! A window is emitted once, when the watermark reaches its last instant, and its state is then removed.
//! Overlapping windows share their work: time is cut into slices, each row is accumulated into one slice, and
//! a window's result is merged from its slices. This is a `SUM` over `HOP` windows of size 10 that slide by
//! 5:
//!
//! ```text
//! input                slices afterwards          output
//! time 1, amount 2     [0, 5): 2
//! time 7, amount 3     [0, 5): 2   [5, 10): 3
//! watermark 4          [0, 5): 2   [5, 10): 3     +I (-5, 5, sum 2)
//! watermark 9          [5, 10): 3                 +I (0, 10, sum 5)
//! watermark 14         none                       +I (5, 15, sum 3)
//! ```
//!
//! | Windows | With an aggregate | Without one |
//! |---|---|---|
//! | Fixed ones: `TUMBLE`, `HOP`, `CUMULATE` | [`slices`], optionally after [`local`] | [`table_function`] |
//! | Fixed ones that also fire early or late | [`firing`] | |
//! | `SESSION` | [`sessions`], or [`buffered_sessions`] if there are retractions | [`buffered_sessions`] |
//! | Those already attached to the rows | [`attached`] | |
//!
//! [`slice_assigner`] computes the bounds of fixed windows, in the time that [`local_time`] converts to.
//! [`panes`] stores slices and sessions, and [`trigger`] decides when windows close.

mod attached;
mod buffered_sessions;
mod firing;
mod local;
mod local_time;
mod panes;
mod sessions;
mod slice_assigner;
mod slices;
mod spec;
mod table_function;
#[cfg(test)]
mod tests;
mod trigger;

use freshet_core::{Changelog, Result};
pub use spec::{Firing, Unit, Window, WindowKind, WindowSpec, WindowWork};

pub(crate) use self::attached::AttachedWindowAggregate;
pub(crate) use self::local_time::LocalTime;
pub(crate) use self::slices::SlicingWindowAggregate;
use crate::{AggregatePhase, Operator};

pub(crate) fn build(spec: &WindowSpec) -> Result<Box<dyn Operator>> {
    let WindowSpec { window, time, work } = spec;
    window.check()?;
    Ok(match (work, window.shape) {
        (WindowWork::Assign { input, changelog, partition }, WindowKind::Session { .. }) => {
            Box::new(buffered_sessions::BufferedSessions::new(window, *time, input, *changelog, partition))
        }
        (WindowWork::Assign { .. }, _) => Box::new(table_function::WindowTableFunction::new(window, *time)),
        (WindowWork::Firing(aggregate, firing), _) => {
            Box::new(firing::FiringWindowAggregate::new(window, *time, *firing, aggregate)?)
        }
        (WindowWork::Aggregate(aggregate), WindowKind::Session { gap }) => match aggregate.changelog {
            Changelog::InsertOnly => {
                Box::new(sessions::SessionWindowAggregate::new(window, gap, *time, aggregate)?)
            }
            _ => Box::new(buffered_sessions::BufferedSessionAggregate::new(window, *time, aggregate)?),
        },
        (WindowWork::Aggregate(aggregate), _) => match aggregate.phase {
            AggregatePhase::Local => Box::new(local::LocalWindowAggregate::new(window, *time, aggregate)?),
            _ => Box::new(SlicingWindowAggregate::new(window, *time, aggregate)?),
        },
    })
}
