//! Operators that convert one changelog mode into another. [`ChangelogSpec`] describes each of them.
//!
//! For example, changelog normalization turns upserts into retractions by storing each key's last row:
//!
//! ```text
//! input           output
//! +U (1, tea)     +I (1, tea)
//! +U (1, milk)    -U (1, tea)   +U (1, milk)
//! -D (1, NULL)    -D (1, milk)
//! ```

mod complete;
mod convert;
mod history;
mod keyed;
mod spec;
mod stateless;
#[cfg(test)]
mod tests;

use freshet_core::{Result, Subtask};

use complete::CompleteRetractions;
use convert::{ChangelogConverter, Conversion};
pub(crate) use history::FeedHistory;
pub use history::history_from_midway;
pub(crate) use keyed::KeyedStore;
pub use spec::{ChangelogSpec, CompleteRetractionsSpec, KeyedRows};
use stateless::{Repeat, Upserts};

use crate::Operator;

pub(crate) fn build(spec: &ChangelogSpec, subtask: Subtask) -> Result<Box<dyn Operator>> {
    Ok(match spec {
        ChangelogSpec::Normalize(rows) => {
            Box::new(ChangelogConverter::new(Conversion::ChangelogNormalize, rows, None))
        }
        ChangelogSpec::CompleteRetractions(spec) => Box::new(CompleteRetractions::new(spec, subtask)),
        ChangelogSpec::UpsertMaterialize(rows) => Box::new(ChangelogConverter::new(
            Conversion::SinkUpsertMaterializer,
            rows,
            Some((0..rows.columns.len()).collect()),
        )),
        ChangelogSpec::NonDeterministicUpdate { rows, stable, origin } => Box::new(ChangelogConverter::new(
            Conversion::NonDeterministicUpdate { origin: *origin },
            rows,
            Some(stable.clone()),
        )),
        ChangelogSpec::Upserts { keys } => Box::new(Upserts::new(keys.clone())),
        ChangelogSpec::Repeat => Box::<Repeat>::default(),
    })
}
