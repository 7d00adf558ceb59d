//! The accumulator of every function that needs all of a group's values.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BinaryViewArray, Int64Array};
use arrow_schema::DataType;
use freshet_core::{Result, Type};
use freshet_state::{Changes, CountedTree, Delta, Key, KeyIndex, KeySlot, Scope, Weighted, encoding};

use super::journal::Journals;
use super::lists::{Lists, list_of, offsets};
use super::{Accumulator, Cells, Rows};
use crate::aggregate::values::lists::{items, owners};
use crate::aggregate::values::{CellKey, StoredValues, TallyUpdates};

/// Which of a group's values the result depends on.
#[derive(Clone, Copy)]
pub enum Take {
    All,
    First,
    Last,
}

/// Makes each group's result from its values.
pub type Finish = fn(Lists) -> Result<ArrayRef>;

/// Keeps the distinct values in ascending order, each with its count.
pub fn bag(input: &[Type], take: Take, finish: Finish) -> Box<dyn Accumulator> {
    listing::<Bag>(input, take, finish)
}

/// Keeps the values in arrival order.
pub fn sequence(input: &[Type], take: Take, finish: Finish) -> Box<dyn Accumulator> {
    listing::<Sequence>(input, take, finish)
}

fn listing<C: Contents>(input: &[Type], take: Take, finish: Finish) -> Box<dyn Accumulator> {
    collection(input, matches!(take, Take::All), move |groups: &[&C], types| {
        let (ends, values, counts) = gather(groups.iter().copied().map(Some), take);
        finish(Lists { offsets: offsets(ends)?, columns: encoding::decode(types, values)?, counts })
    })
}

/// `results` is given some groups' contents, and the types of the operands that their values encode. `lists_all` says
/// whether a result is as large as its group.
pub fn collection<C: Contents>(
    input: &[Type],
    lists_all: bool,
    results: impl Fn(&[&C], &[DataType]) -> Result<ArrayRef> + Send + 'static,
) -> Box<dyn Accumulator> {
    let types = input.iter().map(Type::arrow).collect();
    Box::new(Collection {
        contents: AllContents::default(),
        journals: Journals::default(),
        types,
        results,
        lists_all,
    })
}

/// The values of one group. Each value is the encoding of all of a row's arguments.
pub trait Contents: Default + Send + 'static {
    /// What a group takes as soon as it has an entry, besides that entry's own share.
    const FIRST_ENTRY_BYTES: usize;

    /// Adds `count` copies of a value. A negative count retracts the value, and does nothing if it is absent.
    fn add(&mut self, value: &[u8], count: i64);

    /// The number of entries.
    fn len(&self) -> usize;

    fn entries(&self) -> impl Iterator<Item = (&[u8], i64)>;

    fn last(&self) -> Option<(&[u8], i64)>;
}

#[derive(Default)]
struct Bag(BTreeMap<Key, i64>);

impl Contents for Bag {
    /// A `BTreeMap` starts with a node that has room for eleven entries.
    const FIRST_ENTRY_BYTES: usize = 11 * size_of::<(Key, i64)>();

    fn add(&mut self, value: &[u8], count: i64) {
        match self.0.entry(value.into()) {
            Entry::Occupied(held) if held.get() + count <= 0 => _ = held.remove(),
            Entry::Occupied(held) => *held.into_mut() += count,
            Entry::Vacant(place) if count > 0 => _ = place.insert(count),
            Entry::Vacant(_) => {}
        }
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], i64)> {
        self.0.iter().map(|(value, &count)| (&**value, count))
    }

    fn last(&self) -> Option<(&[u8], i64)> {
        self.0.last_key_value().map(|(value, &count)| (&**value, count))
    }
}

#[derive(Default)]
struct Sequence {
    arrivals: CountedTree<Arrival>,
    /// The arrivals' values and numbers. This index is built when the first retraction needs it.
    by_value: BTreeSet<(Key, u64)>,
}

struct Arrival {
    /// It rises along the sequence.
    number: u64,
    value: Key,
}

impl Weighted for Arrival {}

impl Sequence {
    /// Removes a value. As in Flink, the earliest of several equal values is removed.
    fn take_back(&mut self, value: Key) -> Option<Arrival> {
        if self.by_value.is_empty() {
            self.by_value = self.arrivals.iter().map(|each| (each.value.clone(), each.number)).collect();
        }
        let earliest = self.by_value.range((value.clone(), 0)..=(value, u64::MAX)).next()?.clone();
        self.by_value.remove(&earliest);
        self.arrivals.remove(self.arrivals.partition_point(|each| each.number < earliest.1))
    }
}

impl Contents for Sequence {
    const FIRST_ENTRY_BYTES: usize = 0;

    fn add(&mut self, value: &[u8], count: i64) {
        if count < 0 {
            return drop(self.take_back(value.into()));
        }
        let number = self.arrivals.last().map_or(0, |last| last.number + 1);
        self.arrivals.push(Arrival { number, value: value.into() });
        if !self.by_value.is_empty() {
            self.by_value.insert((value.into(), number));
        }
    }

    fn len(&self) -> usize {
        self.arrivals.len()
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], i64)> {
        self.arrivals.iter().map(|each| (&*each.value, 1))
    }

    fn last(&self) -> Option<(&[u8], i64)> {
        self.arrivals.last().map(|each| (&*each.value, 1))
    }
}

struct Collection<C, Results> {
    contents: AllContents<C>,
    journals: Journals,
    types: Vec<DataType>,
    results: Results,
    lists_all: bool,
}

#[derive(Default)]
struct AllContents<C> {
    cells: Cells<C>,
    entry_bytes: usize,
    /// About the size of the largest group that there has been.
    largest_bytes: usize,
}

fn entry_bytes(value: &[u8]) -> usize {
    // A tree's nodes are about half full.
    2 * size_of::<(Key, i64)>() + value.len()
}

impl<C: Contents> AllContents<C> {
    /// Returns the number of entries that the cell has afterwards.
    fn add(&mut self, value: &[u8], cell: usize, count: i64) -> usize {
        let bytes =
            |entries: usize| entries * entry_bytes(value) + usize::from(entries > 0) * C::FIRST_ENTRY_BYTES;
        let contents = &mut self.cells.0[cell];
        let before = bytes(contents.len());
        contents.add(value, count);
        self.entry_bytes = self.entry_bytes + bytes(contents.len()) - before;
        self.largest_bytes = self.largest_bytes.max(before);
        contents.len()
    }

    fn load(&mut self, slots: &[KeySlot], partials: &[ArrayRef]) {
        for_each_listed(slots, partials, |value, cell, count| _ = self.add(value, cell, count));
    }

    fn clear(&mut self, slot: KeySlot) {
        let cell = std::mem::take(&mut self.cells.0[slot as usize]);
        self.entry_bytes -= cell.entries().map(|(value, _)| entry_bytes(value)).sum::<usize>();
        self.entry_bytes -= usize::from(cell.len() > 0) * C::FIRST_ENTRY_BYTES;
    }
}

/// Returns the end offset of each group's entries, the entries' values, and their counts. `None` has no entries.
fn gather<'a, C: Contents>(
    groups: impl Iterator<Item = Option<&'a C>>,
    take: Take,
) -> (Vec<usize>, Vec<&'a [u8]>, Vec<i64>) {
    let (mut ends, mut entries) = (Vec::with_capacity(groups.size_hint().0), (Vec::new(), Vec::new()));
    for group in groups {
        match (group, take) {
            (None, _) => {}
            (Some(group), Take::All) => entries.extend(group.entries()),
            (Some(group), Take::First) => entries.extend(group.entries().next()),
            (Some(group), Take::Last) => entries.extend(group.last()),
        }
        ends.push(entries.0.len());
    }
    (ends, entries.0, entries.1)
}

impl<C: Contents, Results> Collection<C, Results> {
    fn add(&mut self, value: &[u8], cell: usize, count: i64) {
        let entries = self.contents.add(value, cell, count);
        self.journals.note(cell, value, count, entries);
    }
}

impl<C, Results> Accumulator for Collection<C, Results>
where
    C: Contents,
    Results: Fn(&[&C], &[DataType]) -> Result<ArrayRef> + Send,
{
    fn resize(&mut self, bound: usize) {
        self.contents.cells.resize(bound);
    }

    fn clear(&mut self, slots: &[KeySlot]) {
        for &slot in slots {
            self.contents.clear(slot);
            self.journals.clear(slot);
        }
    }

    fn update(&mut self, rows: &Rows, arguments: &[ArrayRef]) -> Result<()> {
        rows.for_each_encoded(arguments, |value, cell, weight| self.add(value, cell, weight));
        Ok(())
    }

    fn partials(&self, slots: &[KeySlot]) -> Result<Vec<(&'static str, ArrayRef)>> {
        let (ends, values, counts) = gather(self.contents.cells.at(slots).map(Some), Take::All);
        as_partials(ends, values, counts)
    }

    fn merge(&mut self, slots: &[KeySlot], partials: &[ArrayRef]) -> Result<()> {
        for_each_listed(slots, partials, |value, cell, count| self.add(value, cell, count));
        Ok(())
    }

    fn values(&self, slots: &[KeySlot]) -> Result<ArrayRef> {
        (self.results)(&Vec::from_iter(self.contents.cells.at(slots)), &self.types)
    }

    fn memory_bytes(&self) -> usize {
        self.contents.cells.memory_bytes() + self.contents.entry_bytes + self.journals.memory_bytes()
    }

    fn largest_list_bytes(&self) -> Option<usize> {
        self.lists_all.then_some(self.contents.largest_bytes)
    }

    fn stored(&self, slots: &[KeySlot]) -> Result<Vec<(&'static str, ArrayRef)>> {
        let groups = self.contents.cells.at(slots).zip(slots);
        let (ends, values, counts) =
            gather(groups.map(|(group, &slot)| (!self.journals.has(slot)).then_some(group)), Take::All);
        as_partials(ends, values, counts)
    }

    /// A long list that was stored with its group stays there until the group next changes.
    fn load(&mut self, slots: &[KeySlot], stored: &[ArrayRef]) -> Result<()> {
        self.contents.load(slots, stored);
        Ok(())
    }

    fn own_table(&mut self) -> Option<&mut dyn StoredValues> {
        Some(self)
    }
}

impl<C: Contents, Results> StoredValues for Collection<C, Results> {
    fn take_changes(
        &mut self,
        scope: Scope,
        index: &KeyIndex,
        cell_key: &dyn Fn(KeySlot) -> CellKey,
    ) -> Result<Changes> {
        self.journals.take_changes(scope, index, cell_key, &self.contents.cells.0)
    }

    fn restore(&mut self, delta: &Delta) -> Result<()> {
        self.journals.restore(delta)
    }

    fn finish_restore(
        &mut self,
        index: &mut KeyIndex,
        cell: &dyn Fn(CellKey) -> KeySlot,
        _visit: &mut dyn FnMut(&TallyUpdates) -> Result<()>,
    ) -> Result<()> {
        self.journals.finish_restore(index, cell, |cells, lists| self.contents.load(cells, lists))
    }
}

/// The stored form of groups whose entries end at `ends`: a list of encoded values, and one of their counts.
pub fn as_partials(
    ends: Vec<usize>,
    values: Vec<&[u8]>,
    counts: Vec<i64>,
) -> Result<Vec<(&'static str, ArrayRef)>> {
    let offsets = offsets(ends)?;
    Ok(vec![
        ("values", list_of(offsets.clone(), Arc::new(BinaryViewArray::from(values)), None)),
        ("counts", list_of(offsets, Arc::new(Int64Array::from(counts)), None)),
    ])
}

/// Calls `visit` with the value, cell and count of each entry in the two lists of [`as_partials`].
fn for_each_listed(slots: &[KeySlot], partials: &[ArrayRef], mut visit: impl FnMut(&[u8], usize, i64)) {
    let (values, counts) = (items(&partials[0]), items(&partials[1]));
    let entries = values.as_binary_view().bytes_iter().zip(counts.as_primitive::<Int64Type>().values());
    for (cell, (value, &count)) in owners(&partials[0], slots).into_iter().zip(entries) {
        visit(value, cell as usize, count);
    }
}
