//! Key groups, the unit in which keys are distributed among subtasks, as in Flink.

use std::ops::Range;

use freshet_core::Subtask;

/// A key's group never changes, and each subtask owns a contiguous range of groups. Rescaling therefore only
/// has to reassign whole groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyGroup(pub u16);

impl KeyGroup {
    /// The number of key groups, which Flink calls the maximum parallelism.
    pub const COUNT: usize = 1024;

    /// Uses the hash's high bits, because the low bits place the key in its subtask's hash table.
    pub(crate) fn of_hash(hash: u64) -> Self {
        Self(((hash >> 32) % Self::COUNT as u64) as u16)
    }

    /// The index of the subtask that owns this group.
    #[inline]
    pub fn owner(self, subtasks: usize) -> usize {
        usize::from(self.0) * subtasks / Self::COUNT
    }

    /// Cuts a range into about equal slices, of which there are fewer than `count` if it is too short.
    pub fn slices(groups: &Range<Self>, count: u16) -> Vec<Range<Self>> {
        let (start, end) = (groups.start.0, groups.end.0);
        let width = (end - start).div_ceil(count);
        (start..end).step_by(width.into()).map(|first| Self(first)..Self(end.min(first + width))).collect()
    }

    /// A range as a manifest has it.
    pub fn stored_range(first: u32, end: u32) -> Range<Self> {
        let group = |number: u32| Self(number.min(Self::COUNT as u32) as u16);
        group(first)..group(end)
    }

    /// The groups that are in both ranges.
    pub fn common(one: &Range<Self>, other: &Range<Self>) -> Range<Self> {
        one.start.max(other.start)..one.end.min(other.end)
    }

    pub fn owned_by(subtask: Subtask) -> Range<Self> {
        let first = |index: usize| Self((index * Self::COUNT).div_ceil(subtask.count) as u16);
        first(subtask.index)..first(subtask.index + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_lies_in_the_range_of_its_owner_alone() {
        for count in [1, 2, 3, 7, 64, 1000, KeyGroup::COUNT] {
            let ranges: Vec<_> =
                (0..count).map(|index| KeyGroup::owned_by(Subtask { index, count })).collect();
            for group in (0..KeyGroup::COUNT as u16).map(KeyGroup) {
                let holders: Vec<_> = (0..count).filter(|&index| ranges[index].contains(&group)).collect();
                assert_eq!(holders, [group.owner(count)]);
            }
        }
    }
}
