use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use arrow_ord::ord::make_comparator;
use freshet_core::TypeKind;

use super::decode;
use crate::{KeyGroup, Keys};

const ROWS: usize = 60;

fn random_columns(random: &mut fastrand::Rng) -> Vec<ArrayRef> {
    fn some<T>(random: &mut fastrand::Rng, mut value: impl FnMut(&mut fastrand::Rng) -> T) -> Vec<Option<T>> {
        (0..ROWS).map(|_| (random.u8(..5) > 0).then(|| value(random))).collect()
    }
    let text = |r: &mut fastrand::Rng| {
        (0..r.usize(..20)).map(|_| ['\0', 'a', '流'][r.usize(..3)]).collect::<String>()
    };
    let bytes =
        |r: &mut fastrand::Rng| (0..r.usize(..4)).map(|_| [0, 1, 0xFF][r.usize(..3)]).collect::<Vec<u8>>();
    let list =
        |r: &mut fastrand::Rng| (0..r.usize(..3)).map(|_| r.bool().then(|| r.i32(-1..2))).collect::<Vec<_>>();
    let mut columns: Vec<ArrayRef> = vec![
        Arc::new(BooleanArray::from(some(random, fastrand::Rng::bool))),
        Arc::new(Int8Array::from(some(random, |r| r.i8(..)))),
        Arc::new(Int16Array::from(some(random, |r| r.i16(..)))),
        Arc::new(Int64Array::from(some(random, |r| r.i64(..)))),
        Arc::new(
            Decimal128Array::from(some(random, |r| r.i128(-999..999)))
                .with_precision_and_scale(5, 2)
                .unwrap(),
        ),
        Arc::new(Float32Array::from(some(random, |r| r.f32() - 0.5))),
        Arc::new(Float64Array::from(some(random, |r| {
            [f64::NAN, f64::NEG_INFINITY, -r.f64(), 1.0][r.usize(..4)]
        }))),
        Arc::new(StringViewArray::from(some(random, text))),
        Arc::new(BinaryViewArray::from_iter(some(random, bytes))),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(some(random, list))),
    ];
    let fields = TypeKind::row_fields(columns.iter().map(|column| column.data_type().clone()));
    let present = (0..ROWS).map(|_| random.u8(..5) > 0).collect();
    columns.insert(3, Arc::new(StructArray::new(fields, columns.clone(), Some(present))));
    columns
}

fn encode(columns: &[ArrayRef]) -> Keys {
    let mut keys = Keys::default();
    keys.encode(columns, columns[0].len());
    keys
}

#[test]
fn rows_come_back_as_they_were() {
    for seed in 0..20 {
        let columns = random_columns(&mut fastrand::Rng::with_seed(seed));
        let keys = encode(&columns);
        let types: Vec<_> = columns.iter().map(|column| column.data_type().clone()).collect();
        assert_eq!(decode(&types, (0..ROWS).map(|row| keys.get(row))).unwrap(), columns, "seed {seed}");
    }
}

#[test]
fn bytes_compare_as_values_do() {
    for seed in 0..5 {
        for column in random_columns(&mut fastrand::Rng::with_seed(seed)) {
            let keys = encode(std::slice::from_ref(&column));
            let compare = make_comparator(&column, &column, Default::default()).unwrap();
            for (a, b) in (0..ROWS).flat_map(|a| (0..ROWS).map(move |b| (a, b))) {
                assert_eq!(
                    keys.get(a).cmp(keys.get(b)),
                    compare(a, b),
                    "seed {seed}, {}",
                    column.data_type()
                );
            }
        }
    }
}

#[test]
fn numbers_with_no_null_are_written_as_they_are_beside_one() {
    let columns = random_columns(&mut fastrand::Rng::with_seed(1));
    let numbers: Vec<_> = columns.into_iter().filter(|column| column.data_type().is_numeric()).collect();
    let all = encode(&numbers);
    for row in 0..ROWS - 1 {
        let two = encode(&numbers.iter().map(|column| column.slice(row, 2)).collect::<Vec<_>>());
        assert_eq!((two.get(1), two.group(1)), (all.get(row + 1), all.group(row + 1)));
    }
}

/// Stored checkpoints rest on these bytes and this hash.
#[test]
fn the_stored_form_is_fixed() {
    let keys = encode(&[Arc::new(Int32Array::from(vec![7])), Arc::new(StringViewArray::from(vec!["a\0"]))]);
    assert_eq!(keys.get(0), [1, 0x80, 0, 0, 7, 1, b'a', 0, 0xFF, 0, 0]);
    assert_eq!(keys.group(0), KeyGroup(425));
}
