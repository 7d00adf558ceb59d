//! What [`CompleteRetractions`](super::complete) remembers about its feed besides the rows. These facts
//! decide how it treats a retraction whose key has no stored row.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_array::cast::AsArray;
use freshet_core::{Result, Subtask};
use freshet_state::{Changes, Column, Delta, KeyGroup, Scope};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct FeedFacts {
    /// The job emitted rows before this operator began to store them, as a job started by 0.1.0 did.
    pub joined_late: bool,
    pub has_expired_rows: bool,
    /// The feed omits old values, according to the latest change that showed whether it does.
    pub is_key_only: bool,
    /// An edit made this operator, and everything downstream of it, start empty in the middle of the feed.
    pub began_midway: bool,
}

pub struct FeedHistory {
    pub facts: FeedFacts,
    /// The facts as of the last checkpoint.
    stored: FeedFacts,
    groups: Range<KeyGroup>,
}

/// Builds the stored table for a
/// [`ChangelogSpec::CompleteRetractions`](super::ChangelogSpec::CompleteRetractions) that starts empty in the
/// middle of its feed. The operator then never retracts a row that it has not emitted.
pub fn history_from_midway() -> Result<(String, Changes)> {
    let mut history = FeedHistory::new(Subtask::ONLY);
    history.facts.began_midway = true;
    Ok((FeedHistory::TABLE.to_owned(), history.take_changes(Scope::Changed)?))
}

impl FeedFacts {
    fn columns(self, rows: usize) -> [Column; 4] {
        [
            ("joined late", self.joined_late),
            ("has expired rows", self.has_expired_rows),
            ("is key-only", self.is_key_only),
            ("began midway", self.began_midway),
        ]
        .map(|(name, value)| (name.to_owned(), Arc::new(BooleanArray::from(vec![value; rows])) as _))
    }
}

impl FeedHistory {
    pub const TABLE: &str = "history";

    pub fn new(subtask: Subtask) -> Self {
        Self {
            facts: FeedFacts::default(),
            stored: FeedFacts::default(),
            groups: KeyGroup::owned_by(subtask),
        }
    }

    pub fn take_changes(&mut self, scope: Scope) -> Result<Changes> {
        let entries = usize::from(self.groups.end.0 - self.groups.start.0);
        if std::mem::replace(&mut self.stored, self.facts) == self.facts && scope == Scope::Changed {
            return Ok(Changes { deltas: Vec::new(), entries });
        }
        Changes::of_groups(scope, self.groups.clone(), self.facts.columns(entries).into())
    }

    /// After a rescale, the deltas come from several subtasks. If any of them was missing rows, this one may
    /// be too.
    pub fn restore(&mut self, delta: &Delta) -> Result<()> {
        if delta.rows() == 0 {
            return Ok(());
        }
        let [joined_late, has_expired_rows, is_key_only, began_midway] = (FeedFacts::default().columns(0))
            .map(|column| delta.column(&column).map(|values| values.as_boolean().true_count() > 0));
        self.facts = FeedFacts {
            joined_late: joined_late? || self.facts.joined_late,
            has_expired_rows: has_expired_rows? || self.facts.has_expired_rows,
            is_key_only: is_key_only?,
            began_midway: began_midway? || self.facts.began_midway,
        };
        if !delta.is_moving() {
            self.stored = self.facts;
        }
        Ok(())
    }
}
