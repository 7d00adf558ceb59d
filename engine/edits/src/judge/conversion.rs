//! Where each stored column of a new operator is in the tables of the old.

use std::collections::BTreeSet;

use freshet_operators::layout::LONG_LISTS;

use super::fit::Fit;
use crate::description::{Column, Holds, Step, Table, Term};
use crate::equivalence::shares_arrays;

pub struct Conversion {
    pub tables: Vec<TableConversion>,
    /// The input columns that are stored now and were not before.
    pub new_inputs: BTreeSet<usize>,
    /// The calls that have no state yet.
    pub new_outputs: BTreeSet<usize>,
    /// New filters over the first input's keys, in their order. The entries of a key that fails one go.
    pub key_filters: Vec<Term>,
    /// Whether any key is encoded differently, and so falls in another key group.
    pub has_new_keys: bool,
    /// Whether a keyed change feed may from now on take back rows that it has never given, which are to be passed over.
    pub distrusts_feed: bool,
    /// Whether the old files serve as they are.
    pub changes_nothing: bool,
}

pub struct TableConversion {
    pub new: usize,
    pub old: usize,
    /// The old position of each column.
    pub columns: Vec<Option<usize>>,
    /// The old position of each of the calls that share the table.
    pub readers: Vec<Option<usize>>,
}

impl Conversion {
    /// `None` unless the operators do the same by the same keys, and each call that stays keeps its state in the same form.
    pub fn new(step: &Step, old: &Step, fit: &Fit, key_filters: Vec<Term>) -> Option<Self> {
        let keys = fit.keys.as_ref().filter(|_| fit.has_same_rule())?;
        let (input, old_input) = (&step.inputs[0], &old.inputs[fit.ports[0].old_port]);
        let has_new_keys = keys.iter().enumerate().any(|(key, &old_key)| {
            key != old_key
                || !shares_arrays(old_input.kind(old_input.keys[old_key]), input.kind(input.keys[key]))
        });
        let (mut tables, mut new_inputs, mut new_outputs) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (position, table) in step.tables.iter().enumerate() {
            let converted = TableConversion::new(position, table, old, fit);
            if converted.is_none() && table.role == LONG_LISTS {
                continue;
            }
            for (at, &output) in table.outputs.iter().enumerate() {
                if converted.as_ref().is_none_or(|converted| converted.readers[at].is_none()) {
                    fit.outputs[output].is_empty().then_some(())?;
                    new_outputs.insert(output);
                }
            }
            let Some(converted) = converted else { continue };
            for (column, _) in table.columns.iter().zip(&converted.columns).filter(|(_, old)| old.is_none()) {
                match column.holds {
                    Holds::Input(input) => new_inputs.insert(input),
                    Holds::Output(output) | Holds::Partial { output, .. }
                        if fit.outputs[output].is_empty() =>
                    {
                        new_outputs.insert(output)
                    }
                    _ => return None,
                };
            }
            tables.push(converted);
        }
        let changes_nothing = !has_new_keys
            && key_filters.is_empty()
            && tables.len() == old.tables.len()
            && tables.iter().all(|each| each.changes_nothing(&step.tables[each.new], &old.tables[each.old]));
        Some(Self {
            tables,
            new_inputs,
            new_outputs,
            key_filters,
            has_new_keys,
            distrusts_feed: false,
            changes_nothing,
        })
    }

    /// Whether the old state has all that the new operator stores.
    pub fn is_whole(&self) -> bool {
        self.new_inputs.is_empty() && self.new_outputs.is_empty()
    }
}

impl TableConversion {
    fn new(position: usize, table: &Table, old_step: &Step, fit: &Fit) -> Option<Self> {
        let readers_in = |old: &Table| -> Vec<_> {
            let reader =
                |&output: &usize| old.outputs.iter().position(|each| fit.outputs[output].contains(each));
            table.outputs.iter().map(reader).collect()
        };
        let (old_position, old) = old_step.tables.iter().enumerate().find(|(_, old)| {
            (&old.role, old.port) == (&table.role, fit.ports[table.port].old_port)
                && (table.outputs.is_empty() || readers_in(old).iter().any(Option::is_some))
        })?;
        let holds_same = |new: &Holds, old: &Holds| match (new, old) {
            (Holds::Input(new), Holds::Input(old)) => fit.inputs[*new].contains(old),
            (Holds::Output(new), Holds::Output(old)) => fit.outputs[*new].contains(old),
            (Holds::Partial { output, part }, Holds::Partial { output: old, part: old_part }) => {
                part == old_part && fit.outputs[*output].contains(old)
            }
            (Holds::Operand(_) | Holds::Readers, _) => new == old,
            _ => false,
        };
        // Of equal columns the one with the same name is taken, so that an unedited job rewrites nothing.
        let find = |column: &Column| {
            let same = (0..old.columns.len()).filter(|&at| holds_same(&column.holds, &old.columns[at].holds));
            same.min_by_key(|&at| old.columns[at].name != column.name)
        };
        let columns = table.columns.iter().map(find).collect();
        Some(Self { new: position, old: old_position, columns, readers: readers_in(old) })
    }

    fn changes_nothing(&self, new: &Table, old: &Table) -> bool {
        let is_as_stored = |(column, position): (&Column, &Option<usize>)| {
            position.map(|at| &old.columns[at]).is_some_and(|old| {
                let kinds = old.kind.as_ref().zip(column.kind.as_ref());
                old.name == column.name && kinds.is_none_or(|(from, to)| shares_arrays(&from.0, &to.0))
            })
        };
        (&new.name, new.columns.len()) == (&old.name, old.columns.len())
            && self.readers.iter().copied().eq((0..old.outputs.len()).map(Some))
            && new.columns.iter().zip(&self.columns).all(is_as_stored)
    }
}
