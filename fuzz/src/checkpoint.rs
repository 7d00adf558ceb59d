//! A checkpoint's files. An input is tried as the content of each kind, with a true checksum so that it gets further,
//! and as a key.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, Int64Array, StringViewArray};
use freshet_core::{Blame, Field, Result, Subtask, TypeKind};
use freshet_state::encoding::decode;
use freshet_state::envelope;
use freshet_state::file::{self, FileContents, STATE};
use freshet_state::{Compaction, Delta, KeyGroup, KeyIndex, Keys, RowStore, Scope};

use crate::{Target, manifest};

pub const CHECKPOINT: Target = Target { name: "checkpoint", check, seeds };

const TTL: Option<Duration> = Some(Duration::from_secs(1));

fn read(file: &[u8]) -> Result<Vec<Delta>> {
    file::read(file, &KeyGroup::owned_by(Subtask::ONLY))
}

fn check(input: &[u8]) {
    check_state_file(input);
    check_key(input);
    manifest::check(input);
}

/// Nothing looks into a stored key until an operator decodes it. It is then refused, or gives well formed columns.
fn check_key(key: &[u8]) {
    let (decimal, text) = (TypeKind::Decimal { precision: 5, scale: 2 }, TypeKind::STRING);
    let numbers = [TypeKind::TinyInt, TypeKind::SmallInt, TypeKind::Int, TypeKind::Float, TypeKind::Double];
    let others = [TypeKind::Null, TypeKind::Boolean, decimal, TypeKind::BYTES, text.clone()];
    let mut kinds = [numbers, others].concat();
    let row = TypeKind::Row(kinds.iter().map(|kind| Field::new("f", kind.clone().nullable())).collect());
    let lists = [TypeKind::Array(row.clone().nullable().into()), TypeKind::Array(text.nullable().into())];
    kinds.extend(lists.into_iter().chain([row]));
    for kind in kinds {
        if let Ok(columns) = decode(&[kind.arrow(), TypeKind::BigInt.arrow()], [key, key]) {
            for column in columns {
                assert_eq!(column.len(), 2);
                column.to_data().validate_full().unwrap();
            }
        }
    }
}

/// It is called damaged, or else it can be merged and restored, if only to an error.
fn check_state_file(input: &[u8]) {
    let deltas = match read(&envelope::seal(STATE, input)) {
        Ok(deltas) => deltas,
        Err(error) => return assert_eq!(error.blame(), Blame::User, "{error}"),
    };
    let mut index = KeyIndex::with_ttl(TTL);
    deltas.iter().for_each(|delta| drop(index.restore(delta)));
    index.tick(i64::from(u32::MAX));
    for store in stores() {
        _ = restore(store, &deltas);
    }
    let mut merge = Compaction::new(false);
    if let Ok(Some(piece)) = merge.add(deltas).and_then(|_| merge.finish())
        && let Ok(file) = piece.write()
    {
        assert_eq!(read(&file).unwrap().iter().map(Delta::rows).sum::<usize>(), piece.rows());
    }
}

fn restore(mut store: RowStore, deltas: &[Delta]) -> Result<()> {
    let mut index = KeyIndex::default();
    deltas.iter().try_for_each(|delta| store.restore(delta))?;
    store.finish_restore(&mut index)?;
    let ids: Vec<_> = index.slots().flat_map(|slot| store.rows(slot)).collect();
    assert_eq!(ids.len(), store.ids().count());
    store.gather(&ids).map(drop)
}

fn stores() -> [RowStore; 2] {
    let fields = [Field::new("k", TypeKind::BigInt.nullable()), Field::new("s", TypeKind::STRING.nullable())];
    let store = || RowStore::of_fields(&fields);
    [store().with_ttl(TTL), store().keyed_by(&[0]).with_retractions([0, 1])]
}

/// The files of an index and of each kind of row store, after some rows and after a removal; a key; and a manifest.
fn seeds() -> Vec<Vec<u8>> {
    let columns: [ArrayRef; 2] = [
        Arc::new(Int64Array::from(vec![Some(1), None, Some(1)])),
        Arc::new(StringViewArray::from(vec![Some("too long to be held in a view"), Some("é"), None])),
    ];
    let mut keys = Keys::default();
    keys.encode(&columns[..1], 3);
    let mut histories = Vec::new();
    for mut store in stores() {
        let mut index = KeyIndex::with_ttl(TTL);
        let slots = index.update(&keys);
        let ids = store.insert(&index, &columns, &slots).unwrap();
        let mut of_rows = store.take_changes(Scope::Changed, &index).unwrap().deltas;
        store.remove(ids[1]);
        of_rows.extend(store.take_changes(Scope::Changed, &index).unwrap().deltas);

        let values = |slots: &[_]| Ok(vec![("s".to_owned(), columns[1].slice(0, slots.len()))]);
        let mut of_keys = index.take_changes(Scope::Changed, values).unwrap().deltas;
        index.remove(slots[1]);
        of_keys.extend(index.take_changes(Scope::Changed, values).unwrap().deltas);
        histories.extend([of_rows, of_keys]);
    }
    let files = histories.into_iter().flat_map(FileContents::split).map(|piece| piece.write().unwrap());
    let files = files.map(|file| envelope::open(STATE, &file).unwrap().to_vec());
    keys.encode(&[columns[1].clone(), columns[0].clone()], 1);
    files.chain([keys.get(0).to_vec(), manifest::seed()]).collect()
}
