//! The row store against a plain model, and the memory that it holds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array, StringViewArray};
use arrow_schema::DataType;
use freshet_core::{Batch, RowKind, Subtask};

use crate::testing::MemoryFiles;
use crate::{KeyIndex, Keys, RowId, RowStore, Scope};

/// By encoded key: each row's text and tag.
type Content = BTreeMap<Vec<u8>, Vec<(String, i64)>>;

struct Table {
    index: KeyIndex,
    store: RowStore,
}

impl Table {
    fn new(ttl: Option<Duration>) -> Self {
        let store = RowStore::new([("text".to_owned(), DataType::Utf8View)]);
        Self { index: KeyIndex::default(), store: store.with_retractions([0]).with_ttl(ttl) }
    }

    fn restored(ttl: Option<Duration>, files: &MemoryFiles, subtask: Subtask) -> Self {
        let mut table = Self::new(ttl);
        for delta in files.read(subtask).unwrap() {
            table.store.restore(&delta).unwrap();
        }
        table.store.finish_restore(&mut table.index).unwrap();
        table
    }

    fn apply(&mut self, changes: &[(RowKind, i64, String)]) -> Vec<Option<RowId>> {
        let column: ArrayRef = Arc::new(Int64Array::from_iter_values(changes.iter().map(|change| change.1)));
        let mut keys = Keys::default();
        keys.encode(&[column], changes.len());
        let slots = self.index.update(&keys);
        let texts = Arc::new(StringViewArray::from_iter_values(changes.iter().map(|change| &change.2)));
        let batch = Batch::new(vec![texts], changes.len()).with_kinds(changes.iter().map(|change| change.0));
        self.store.apply(&self.index, &batch, &slots).unwrap()
    }

    fn insert(&mut self, keys: std::ops::Range<i64>) -> Vec<RowId> {
        let changes: Vec<_> = keys.map(|key| (RowKind::Insert, key, format!("{key:0200}"))).collect();
        self.apply(&changes).into_iter().flatten().collect()
    }

    fn checkpoint(&mut self, files: &mut MemoryFiles) -> usize {
        let changes = self.store.take_changes(Scope::Changed, &self.index).unwrap();
        assert_eq!(changes.entries, self.store.ids().count());
        files.append(changes).unwrap()
    }

    fn content(&self) -> Content {
        let rows = |slot| {
            let ids: Vec<_> = self.store.rows(slot).collect();
            let texts = self.store.gather(&ids).unwrap().remove(0);
            let row = |(text, id): (Option<&str>, _)| (text.unwrap().to_owned(), self.store.tag(id));
            (self.index.key(slot).to_vec(), texts.as_string_view().iter().zip(ids).map(row).collect())
        };
        self.index.slots().filter(|&slot| self.store.count(slot) > 0).map(rows).collect()
    }
}

#[test]
fn rows_keep_their_order_and_tags_through_merges_and_rescaling() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut table, mut model, mut files) = (Table::new(None), Content::new(), MemoryFiles::default());
        for _ in 0..150 {
            let change = |_| {
                let kind = if random.u8(..5) < 2 { RowKind::Delete } else { RowKind::Insert };
                (kind, random.i64(..).rem_euclid(9), "text".repeat(random.usize(..6)))
            };
            let changes: Vec<_> = (0..=seed).map(change).collect();
            for ((kind, key, text), id) in changes.iter().zip(table.apply(&changes)) {
                let rows = model.entry([&[1][..], &(key ^ i64::MIN).to_be_bytes()].concat()).or_default();
                if let (RowKind::Insert, Some(id)) = (kind, id) {
                    rows.push((text.clone(), 0));
                    assert_eq!(table.store.tag(id), 0, "seed {seed}");
                } else {
                    let removed = rows.iter().position(|row| row.0 == *text).map(|place| rows.remove(place));
                    assert_eq!(removed.is_some(), id.is_some(), "seed {seed}");
                }
            }
            table.store.sweep().unwrap();
            model.retain(|_, rows| !rows.is_empty());
            if let Some((key, rows)) = random.choice(&mut model) {
                rows[0].1 += 1;
                table.store.set_tag(table.store.first(table.index.find(key).unwrap()).unwrap(), rows[0].1);
            }
            match random.u8(..60) {
                0..6 => drop(table.checkpoint(&mut files)),
                6 | 7 => files.merge(random.usize(..=files.files.len())).unwrap(),
                8 => {
                    table.checkpoint(&mut files);
                    let part = |index| Table::restored(None, &files, Subtask { index, count: 3 }).content();
                    assert_eq!((0..3).flat_map(part).collect::<Content>(), model, "seed {seed}");
                    table = Table::restored(None, &files, Subtask::ONLY);
                }
                _ => {}
            }
        }
        assert_eq!(table.content(), model, "seed {seed}");
    }
}

#[test]
fn a_checkpoint_holds_only_what_changed() {
    let (mut table, mut files) = (Table::new(None), MemoryFiles::default());
    let ids = table.insert(0..1000);
    assert_eq!(table.checkpoint(&mut files), 1000);
    table.store.remove(ids[0]);
    table.store.set_tag(ids[1], 7);
    let passing = table.insert(0..1)[0];
    table.store.remove(passing);
    assert_eq!(table.checkpoint(&mut files), 2);
    assert!(files.files[1].len() < files.files[0].len() / 20);
    assert_eq!(table.checkpoint(&mut files), 0);
}

#[test]
fn a_large_table_is_stored_and_merged_in_files_of_bounded_size() {
    let (mut table, mut files) = (Table::new(None), MemoryFiles::default());
    let ids = table.insert(0..100_000);
    table.checkpoint(&mut files);
    ids.iter().step_by(10).for_each(|&id| table.store.remove(id));
    table.checkpoint(&mut files);
    assert_eq!(files.files.len(), 3);
    files.merge(0).unwrap();
    assert_eq!(files.files.len(), 2);
    assert!(files.files.iter().all(|file| file.len() < crate::file::FULL_BYTES * 5 / 4));
    assert_eq!(Table::restored(None, &files, Subtask::ONLY).content(), table.content());
}

#[test]
fn survivors_do_not_pin_their_batches() {
    let mut table = Table::new(None);
    for _ in 0..50 {
        table.insert(0..1000).into_iter().skip(100).for_each(|id| table.store.remove(id));
        table.store.sweep().unwrap();
    }
    let raw_bytes = 50 * 100 * 200;
    assert!(table.store.segments.memory_bytes() < 2 * raw_bytes);
    assert_eq!(table.content().values().map(Vec::len).collect::<Vec<_>>(), [50; 100]);
}

#[test]
fn rows_expire_by_their_stored_stamps_or_else_from_the_restore() {
    let (ttl, mut files) = (Some(Duration::from_millis(100)), MemoryFiles::default());
    let mut table = Table::new(None);
    table.insert(0..4);
    table.checkpoint(&mut files);

    table = Table::restored(ttl, &files, Subtask::ONLY);
    assert_eq!(table.store.tick(1000), []);
    table.insert(0..1);
    assert_eq!(table.store.tick(1050), []);
    table.insert(0..2);
    assert_eq!([1099, 1100].map(|now| table.store.tick(now).len()), [0, 5]);
    table.checkpoint(&mut files);
    files.merge(0).unwrap();

    table = Table::restored(ttl, &files, Subtask::ONLY);
    assert_eq!([1099, 1100, 1150, 1199].map(|now| table.store.tick(now).len()), [0, 1, 3, 7]);
}

#[test]
fn a_key_expires_after_its_last_update() {
    let ttl = Some(Duration::from_millis(100));
    let (mut index, mut keys) = (KeyIndex::with_ttl(ttl), Keys::default());
    for (now, written) in [(0, vec![1, 2]), (50, vec![1])] {
        index.tick(now);
        keys.encode(&[Arc::new(Int64Array::from(written.clone()))], written.len());
        index.update(&keys);
    }
    let mut restored = KeyIndex::with_ttl(ttl);
    for delta in index.take_changes(Scope::Changed, |_| Ok(Vec::new())).unwrap().deltas {
        restored.restore(&delta);
    }
    for mut index in [index, restored] {
        assert_eq!([99, 100, 150].map(|now| index.tick(now)), [vec![], vec![1], vec![1, 0]]);
        index.remove(1);
        assert_eq!(index.tick(150), [0]);
    }
}
