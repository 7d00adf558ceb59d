//! Windows. They are reckoned in wall time, to which [`wall`] converts, and all close by way of [`closing`].
//!
//! | Windows | With an aggregate | Alone |
//! |---|---|---|
//! | Fixed ones, as [`layout`] places them | [`slices`], after [`partial`] | [`assign`] |
//! | Sessions | [`sessions`], or [`held`] over retractions | [`held`] |
//! | Those that rows already have | [`attached`] | |
//!
//! Slices and sessions both keep each key's stretches of time as [`panes`].

mod assign;
mod attached;
mod closing;
mod held;
mod layout;
mod panes;
mod partial;
mod sessions;
mod slices;
mod spec;
#[cfg(test)]
mod tests;
mod wall;

use freshet_core::{Changelog, Result};
pub use spec::{Shape, Unit, Window, WindowSpec, WindowWork};

pub(crate) use self::attached::AttachedAggregate;
use crate::{Operator, Phase};

pub(crate) fn build(spec: &WindowSpec) -> Result<Box<dyn Operator>> {
    let WindowSpec { window, time, work } = spec;
    window.check()?;
    Ok(match (work, window.shape) {
        (WindowWork::Assign { input, changelog, partition }, Shape::Session { .. }) => {
            Box::new(held::HeldSessions::new(window, *time, input, *changelog, partition))
        }
        (WindowWork::Assign { .. }, _) => Box::new(assign::Assign::new(window, *time)),
        (WindowWork::Aggregate(aggregate), Shape::Session { gap }) => match aggregate.changelog {
            Changelog::InsertOnly => {
                Box::new(sessions::SessionAggregate::new(window, gap, *time, aggregate)?)
            }
            _ => Box::new(held::HeldAggregate::new(window, *time, aggregate)?),
        },
        (WindowWork::Aggregate(aggregate), _) => match aggregate.phase {
            Phase::Partial => Box::new(partial::PartialSlices::new(window, *time, aggregate)?),
            _ => Box::new(slices::SliceAggregate::new(window, *time, aggregate)?),
        },
    })
}
