//! An aggregate whose result follows its input: the net change to each group, once a batch.

use arrow_array::{ArrayRef, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_ord::cmp::distinct;
use arrow_select::concat::concat;
use arrow_select::take::take;
use freshet_core::{Batch, Result, RowKind};
use freshet_state::Slot;

use super::groups::Groups;
use crate::{Operator, Stateful};

pub struct UpdatingAggregate {
    groups: Groups,
    /// By slot; all false between batches.
    is_touched: Vec<bool>,
    output: Option<Batch>,
}

impl UpdatingAggregate {
    pub fn new(groups: Groups) -> Self {
        Self { groups, is_touched: Vec::new(), output: None }
    }

    /// Each slot once, with the first row that has it.
    fn touched(&mut self, slots: &[Slot]) -> (Vec<Slot>, Vec<u32>) {
        self.is_touched.resize(self.groups.index().slot_bound(), false);
        let is_first =
            |&(slot, _): &(Slot, u32)| !std::mem::replace(&mut self.is_touched[slot as usize], true);
        let (touched, first_rows): (Vec<_>, _) = slots.iter().copied().zip(0..).filter(is_first).unzip();
        touched.iter().for_each(|&slot| self.is_touched[slot as usize] = false);
        (touched, first_rows)
    }

    fn view(&self, slots: &[Slot]) -> Result<View> {
        let exists = slots.iter().map(|&slot| self.groups.exists(slot)).collect();
        Ok(View { exists, values: self.groups.values(slots)? })
    }
}

impl Operator for UpdatingAggregate {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let slots = self.groups.locate(&batch);
        let (mut touched, first_rows) = self.touched(&slots);
        let before = self.view(&touched)?;
        self.groups.accumulate(&batch, &slots)?;
        let after = self.view(&touched)?;
        self.output = Some(changes(&self.groups.keys_of(&batch), &first_rows, &before, &after)?);

        touched.retain(|&slot| !self.groups.exists(slot));
        self.groups.remove(&touched);
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        Ok(self.output.take().filter(|batch| !batch.is_empty()))
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(&mut self.groups)
    }
}

/// Some groups at one moment.
struct View {
    exists: Vec<bool>,
    values: Vec<ArrayRef>,
}

/// The rows that turn `before` into `after`. Each group's key is in `keys` at its entry of `key_rows`.
fn changes(keys: &Batch, key_rows: &[u32], before: &View, after: &View) -> Result<Batch> {
    let groups = key_rows.len();
    let mut differs = BooleanBuffer::new_unset(groups);
    for (old, new) in before.values.iter().zip(&after.values) {
        differs = &differs | distinct(old, new)?.values();
    }

    // Values are picked from the old ones followed by the new.
    let (mut kinds, mut key_picks, mut value_picks) = (Vec::new(), Vec::new(), Vec::new());
    for (group, &key_row) in key_rows.iter().enumerate() {
        let rows: &[RowKind] = match (before.exists[group], after.exists[group]) {
            (false, true) => &[RowKind::Insert],
            (true, true) if differs.value(group) => &[RowKind::UpdateBefore, RowKind::UpdateAfter],
            (true, false) => &[RowKind::Delete],
            _ => &[],
        };
        for &kind in rows {
            kinds.push(kind);
            key_picks.push(key_row);
            value_picks.push((if kind.is_retraction() { group } else { groups + group }) as u32);
        }
    }

    let mut columns = keys.take(&key_picks.into())?.columns().to_vec();
    let value_picks = UInt32Array::from(value_picks);
    for (old, new) in before.values.iter().zip(&after.values) {
        columns.push(take(&concat(&[old, new])?, &value_picks, None)?);
    }
    Ok(Batch::new(columns, kinds.len()).with_kinds(kinds))
}
