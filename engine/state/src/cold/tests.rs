//! A family against a map, through spills, merges, restores and rescaling.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use fastrand::Rng;
use freshet_core::Subtask;

use super::disk::MemoryFile;
use super::*;
use crate::testing::reopen;
use crate::{KeyGroup, KeyHash, KeyIndex, Keys, RowStore, Scope};

const SPEC: FamilySpec = FamilySpec { name: "lists", ttl: None, is_append_only: false };

/// A list of numbers for each key, as a join keeps rows.
struct Lists {
    family: Family,
    index: KeyIndex,
    rows: RowStore,
    ttl: Option<Duration>,
}

fn encoded(numbers: &[i64]) -> (ArrayRef, Keys) {
    let (column, mut keys): (ArrayRef, _) = (Arc::new(Int64Array::from(numbers.to_vec())), Keys::default());
    keys.encode(std::slice::from_ref(&column), numbers.len());
    (column, keys)
}

fn hash_of(key: i64) -> KeyHash {
    KeyHash::of(encoded(&[key]).1.get(0))
}

fn store(ttl: Option<Duration>) -> RowStore {
    RowStore::new([("number".to_owned(), DataType::Int64)]).with_ttl(ttl)
}

impl Lists {
    fn new(subtask: Subtask, ttl: Option<Duration>, now_millis: i64) -> Self {
        let groups = KeyGroup::owned_by(subtask);
        let family = Family::new(FamilySpec { ttl, ..SPEC }, Arc::new(MemoryDisk), groups, now_millis);
        Self { family, index: KeyIndex::default(), rows: store(ttl), ttl }
    }

    fn restore(&mut self, state: TableDeltas) {
        state.iter().for_each(|(_, delta)| self.rows.restore(delta).unwrap());
        self.rows.finish_restore(&mut self.index).unwrap();
    }

    fn read(&mut self, key: i64) -> Vec<i64> {
        let found = self.family.find(&[hash_of(key)], usize::MAX).unwrap();
        let state = self.family.load(found).unwrap();
        self.restore(state);
        let slot = self.index.find(encoded(&[key]).1.get(0));
        slot.iter().flat_map(|&slot| self.rows.rows(slot)).map(|id| self.rows.int64(id, 0)).collect()
    }

    fn append(&mut self, key: i64, numbers: &[i64]) {
        let slots = self.index.update(&encoded(&vec![key; numbers.len()]).1);
        self.rows.insert(&self.index, &[encoded(numbers).0], &slots).unwrap();
    }

    fn clear(&mut self, key: i64) {
        self.read(key);
        self.index.find(encoded(&[key]).1.get(0)).into_iter().for_each(|slot| self.rows.clear(slot));
    }

    fn spill(&mut self, now_millis: i64) {
        let deltas = self.rows.take_changes(Scope::ALL, &self.index).unwrap().deltas;
        (self.index, self.rows) = (KeyIndex::default(), store(self.ttl));
        self.family.maintain(now_millis).unwrap();
        let mut spill = self.family.begin_spill();
        spill
            .write(
                &KeyGroup::owned_by(Subtask::ONLY),
                deltas.into_iter().map(|delta| ("rows".to_owned(), delta)).collect(),
                &[],
            )
            .unwrap();
        spill.finish();
        self.rows.tick(now_millis);
    }

    fn open(&mut self, runs: &[StoredRun], subtask: Subtask) {
        runs.iter().for_each(|run| self.family.open(reopen(run, subtask).unwrap()).unwrap());
    }
}

#[test]
fn lists_keep_their_rows_in_order_through_spills_merges_and_rescaling() {
    for seed in 0..12 {
        let (random, mut model) = (&mut Rng::with_seed(seed), BTreeMap::<i64, Vec<i64>>::new());
        let mut subtasks = vec![Lists::new(Subtask::ONLY, None, 0)];
        for step in 0..150 {
            for _ in 0..10 {
                let (key, count) = (random.i64(0..80), subtasks.len());
                let (lists, expected) =
                    (&mut subtasks[hash_of(key).group().owner(count)], model.entry(key).or_default());
                match random.u8(..8) {
                    0 => {
                        lists.clear(key);
                        expected.clear();
                    }
                    1..4 => assert_eq!(lists.read(key), *expected, "seed {seed}, step {step}"),
                    _ => {
                        // Some lists span several blocks and records.
                        let numbers = Vec::from_iter(
                            (0..if random.u16(..300) == 0 { 2000 } else { 2 }).map(|_| random.i64(..)),
                        );
                        lists.read(key);
                        lists.append(key, &numbers);
                        expected.extend(numbers);
                    }
                }
            }
            for lists in &mut subtasks {
                lists.family.maintain(0).unwrap();
                random.bool().then(|| lists.spill(0));
            }
            if random.u8(..12) == 0 {
                subtasks.iter_mut().for_each(|lists| lists.spill(0));
                let runs: Vec<_> = subtasks.iter().flat_map(|lists| lists.family.stored_runs()).collect();
                let count = random.usize(1..5);
                let restored = |index| {
                    let mut lists = Lists::new(Subtask { index, count }, None, 0);
                    lists.open(&runs, Subtask { index, count });
                    lists
                };
                subtasks = (0..count).map(restored).collect();
            }
        }
        let mut rows = 0;
        for lists in &mut subtasks {
            lists.spill(0);
            let mut drain = lists.family.drain().unwrap();
            while let Some(hash) = drain.peek() {
                drain.read(hash).unwrap();
            }
            lists.restore(drain.take().unwrap());
            rows += lists.rows.ids().count();
        }
        assert_eq!(rows, model.values().map(Vec::len).sum::<usize>(), "seed {seed}");
    }
}

#[test]
fn rows_that_are_added_without_a_load_follow_the_older_ones() {
    let mut lists = Lists::new(Subtask::ONLY, None, 0);
    for number in 0..30 {
        lists.append(7, &[number]);
        lists.spill(0);
    }
    assert!(lists.family.stored_runs().len() < 12);
    assert_eq!(lists.read(7), Vec::from_iter(0..30));
}

#[test]
fn the_disk_is_freed_by_a_ttl_and_by_loading() {
    let ttl = Some(Duration::from_secs(10));
    let mut lists = Lists::new(Subtask::ONLY, ttl, 0);
    for (key, now_millis) in [(1, 0), (2, 5_000), (3, 6_000)] {
        lists.rows.tick(now_millis);
        lists.append(key, &[key; 100]);
        lists.spill(now_millis);
    }
    assert_eq!([9_999, 10_000].map(|now| lists.family.maintain(now).unwrap()), [false, true]);
    assert_eq!(lists.family.stored_runs().len(), 2);
    assert_eq!([1, 2, 3].map(|key| lists.read(key).len()), [0, 100, 100]);
    (0..2).for_each(|_| _ = lists.family.maintain(10_000).unwrap());
    assert_eq!(lists.family.disk_bytes(), 0);
}

#[test]
fn a_new_ttl_counts_from_the_first_restore_that_has_it() {
    let mut lists = Lists::new(Subtask::ONLY, None, 0);
    lists.append(1, &[1]);
    lists.spill(0);
    for (now_millis, is_kept) in [(50_000, true), (59_999, true), (60_000, false)] {
        let runs = lists.family.stored_runs();
        lists = Lists::new(Subtask::ONLY, Some(Duration::from_secs(10)), now_millis);
        lists.open(&runs, Subtask::ONLY);
        lists.family.maintain(now_millis).unwrap();
        assert_eq!(!lists.family.is_empty(), is_kept, "at {now_millis}");
    }
}

#[test]
fn a_flipped_bit_anywhere_in_a_file_is_found() {
    let mut lists = Lists::new(Subtask::ONLY, None, 0);
    lists.append(1, &[1, 2, 3]);
    lists.spill(0);
    let stored = lists.family.stored_runs().remove(0).files.remove(0);
    let intact =
        (&*stored.content as &dyn std::any::Any).downcast_ref::<MemoryFile>().unwrap().0.lock().clone();
    for place in 0..intact.len() {
        let mut damaged = intact.clone();
        damaged[place] ^= 1;
        let files = vec![FileToOpen::in_memory(&damaged, stored.footer_bytes).unwrap()];
        let run = RunToOpen { groups: KeyGroup::owned_by(Subtask::ONLY), ttl_since_millis: None, files };
        let mut family = Lists::new(Subtask::ONLY, None, 0).family;
        let found = family.open(run).and_then(|()| family.find(&[hash_of(1)], usize::MAX));
        assert_eq!(found.err().unwrap().message(), "the cold state file is damaged", "byte {place}");
    }
}

#[test]
fn an_edit_reads_the_cold_rows_that_are_not_hidden() {
    let mut lists = Lists::new(Subtask::ONLY, None, 0);
    [1, 2, 3].into_iter().for_each(|key| lists.append(key, &[key]));
    lists.spill(0);
    lists.clear(1);
    lists.read(2);
    lists.append(3, &[30]);
    let hot = ("rows".to_owned(), lists.rows.take_changes(Scope::Changed, &lists.index).unwrap());
    let tables = [hot].into_iter().chain(lists.family.take_changes().unwrap());
    let mut tables = tables.map(|(table, changes)| (table, changes.deltas)).collect();
    let runs = lists.family.stored_runs().iter().map(|run| reopen(run, Subtask::ONLY).unwrap()).collect();
    read_whole(&mut tables, [(SPEC.name.to_owned(), runs)].into()).unwrap();

    assert_eq!(Vec::from_iter(tables.keys()), ["rows"]);
    let mut numbers = Vec::<i64>::new();
    let columns = vec![("column number".to_owned(), DataType::Int64)];
    RowStore::read_stored(columns, &tables["rows"], &mut |rows| {
        numbers.extend(rows.column(0).as_primitive::<Int64Type>().values());
        Ok(())
    })
    .unwrap();
    numbers.sort_unstable();
    assert_eq!(numbers, [2, 3, 30]);
}

#[test]
fn each_timer_is_due_once_and_then_leaves_the_disk() {
    let (random, mut model) = (&mut Rng::with_seed(3), Vec::new());
    let mut timers = ColdTimers::new(Arc::new(MemoryDisk), KeyGroup::owned_by(Subtask::ONLY));
    for now in (-500..500).step_by(10).chain([i64::MAX]) {
        // Some are overdue when they are added.
        let added =
            Vec::from_iter((0..300).map(|_| (now.min(500) + random.i64(-5..200), KeyHash(random.u64(..)))));
        model.extend(added.clone());
        timers.add(added).unwrap();
        (0..2).for_each(|_| timers.maintain().unwrap());
        let pieces = std::iter::repeat_with(|| timers.take_due(now, 100).unwrap());
        let mut due: Vec<_> = pieces.take_while(|hashes| !hashes.is_empty()).flatten().collect();
        let mut expected: Vec<_> =
            model.extract_if(.., |(time, _)| *time <= now).map(|(_, hash)| hash).collect();
        [&mut due, &mut expected].into_iter().for_each(|hashes| hashes.sort_unstable());
        assert_eq!(due, expected, "at {now}");
    }
    timers.maintain().unwrap();
    assert_eq!(timers.disk_bytes(), 0);
}
