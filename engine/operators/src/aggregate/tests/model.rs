//! Calls on the second of three `BIGINT` columns, and their naive answers.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::BooleanArray;
use freshet_core::{Batch, Changelog, RowKind, TypeKind};

use crate::AggregateFunction::{Avg, Count, Max, Min, Sum, Sum0, VarSamp};
use crate::testing::{Change, batch};
use crate::{AggregateCall, AggregatePhase, AggregateSpec};

pub type Row = Vec<Option<i64>>;

/// Groups by the first of three columns.
pub fn spec(changelog: Changelog) -> AggregateSpec {
    let call = |function, distinct, filter| AggregateCall {
        meaning: format!("{function:?} {distinct} {filter:?}"),
        function,
        arguments: vec![1],
        distinct,
        filter,
    };
    let mut calls =
        [Count, Sum, Sum0, Avg, Min, Max, VarSamp].map(|function| call(function, false, None)).to_vec();
    calls.extend([call(Count, true, None), call(Sum, true, Some(3)), call(Min, false, Some(3))]);
    let mut input = vec![TypeKind::BigInt.nullable(); 3];
    input.push(TypeKind::Boolean.nullable());
    AggregateSpec {
        input,
        changelog,
        keys: vec![0],
        calls,
        window_time: None,
        phase: AggregatePhase::OnePhase,
        ttl: None,
    }
}

/// The filter passes the rows whose third column is even.
pub fn input(changes: &[Change]) -> Batch {
    let passes: BooleanArray = changes.iter().map(|(_, row)| row[2].map(|third| third % 2 == 0)).collect();
    let batch = batch(changes);
    batch.with_columns([batch.columns(), &[Arc::new(passes)]].concat())
}

/// The key and results of one group.
pub fn answer(rows: &[Row]) -> Row {
    let values: Vec<_> = rows.iter().filter_map(|row| row[1]).collect();
    let passing: BTreeSet<_> = rows
        .iter()
        .filter(|row| row[2].is_some_and(|third| third % 2 == 0))
        .filter_map(|row| row[1])
        .collect();
    let (count, sum) = (values.len() as i64, values.iter().sum::<i64>());
    let squares: i64 = values.iter().map(|value| value * value).sum();
    vec![
        rows[0][0],
        Some(count),
        (count > 0).then_some(sum),
        Some(sum),
        sum.checked_div(count),
        values.iter().copied().min(),
        values.iter().copied().max(),
        (count * squares - sum * sum).checked_div(count * (count - 1)),
        Some(values.iter().collect::<BTreeSet<_>>().len() as i64),
        passing.iter().copied().reduce(|a, b| a + b),
        passing.first().copied(),
    ]
}

/// A few changes to `held`. A new row's third column lies in `thirds`.
pub fn random_changes(
    random: &mut fastrand::Rng,
    changelog: Changelog,
    held: &mut Vec<Row>,
    thirds: std::ops::Range<i64>,
) -> Vec<Change> {
    let rows = random.usize(1..8);
    let change = |_| {
        if changelog == Changelog::Retract && !held.is_empty() && random.u8(..5) < 2 {
            return (RowKind::Delete, held.swap_remove(random.usize(..held.len())));
        }
        let mut row = [0..3, -4..5].map(|range| (random.u8(..8) > 0).then(|| random.i64(range))).to_vec();
        row.push(Some(random.i64(thirds.clone())));
        held.push(row.clone());
        (RowKind::Insert, row)
    };
    (0..rows).map(change).collect()
}
