//! `PERCENTILE`. A group's values are kept in order with their weights, so a result reads only the two values
//! that it lies between, however many there are.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use freshet_core::{Error, Result, Type};
use freshet_state::{CountedTree, Key, Weighted, encoding};

use super::Accumulator;
use super::collection::{Contents, collection};
use super::lists::{self, Lists, offsets};

const NUMBER: usize = 0;
const FRACTION: usize = 1;
const FREQUENCY: usize = 2;

/// The operands are the number, then a fraction or an array of fractions, and optionally a frequency.
pub fn percentile(input: &[Type]) -> Box<dyn Accumulator> {
    if input.len() > FREQUENCY {
        collection(input, false, results::<true>)
    } else {
        collection(input, false, results::<false>)
    }
}

#[derive(Default)]
struct Distribution<const HAS_FREQUENCY: bool>(CountedTree<Entry<HAS_FREQUENCY>>);

struct Entry<const HAS_FREQUENCY: bool> {
    /// The encoding of all the operands, which sorts as the number does.
    operands: Key,
    copies: i64,
}

impl<const HAS_FREQUENCY: bool> Weighted for Entry<HAS_FREQUENCY> {
    fn weight(&self) -> i128 {
        let frequency = if HAS_FREQUENCY { encoding::last_int64(&self.operands) } else { 1 };
        i128::from(self.copies) * i128::from(frequency.max(0))
    }
}

impl<const HAS_FREQUENCY: bool> Contents for Distribution<HAS_FREQUENCY> {
    const FIRST_ENTRY_BYTES: usize = 0;

    fn add(&mut self, operands: &[u8], mut copies: i64) {
        let place = self.0.partition_point(|entry| *entry.operands < *operands);
        // A weight must not change within the tree, so a known value is taken out and put back.
        if self.0.get(place).is_some_and(|entry| *entry.operands == *operands) {
            copies += self.0.remove(place).map_or(0, |known| known.copies);
        }
        if copies > 0 {
            self.0.insert(place, Entry { operands: operands.into(), copies });
        }
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], i64)> {
        self.0.iter().map(|entry| (&*entry.operands, entry.copies))
    }

    fn last(&self) -> Option<(&[u8], i64)> {
        self.0.last().map(|entry| (&*entry.operands, entry.copies))
    }
}

fn results<const HAS_FREQUENCY: bool>(
    groups: &[&Distribution<HAS_FREQUENCY>],
    types: &[DataType],
) -> Result<ArrayRef> {
    let decode = |entries: Vec<&Entry<HAS_FREQUENCY>>, operand: usize| -> Result<ArrayRef> {
        Ok(encoding::decode(types, entries.into_iter().map(|entry| &*entry.operands))?.swap_remove(operand))
    };
    // A group's fractions are those of its first entry.
    let fractions = decode(groups.iter().filter_map(|group| group.0.first()).collect(), FRACTION)?;
    let (mut ranks, mut neighbours, mut ends, mut group) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for Distribution(entries) in groups {
        let total = entries.weight();
        if total > 0 {
            let wanted = match fractions.as_list_opt::<i32>() {
                Some(arrays) => arrays.value(group),
                None => fractions.slice(group, 1),
            };
            for fraction in wanted.as_primitive::<Float64Type>() {
                let rank = rank(fraction, total)?;
                let at = |rank: f64| entries.at_weight((rank as i128).min(total) - 1);
                neighbours.extend([rank.floor(), rank.ceil()].into_iter().filter_map(at));
                ranks.push(rank);
            }
        }
        group += usize::from(!entries.is_empty());
        ends.push(ranks.len());
    }
    let neighbours = decode(neighbours, NUMBER)?;
    let pairs = neighbours.as_primitive::<Float64Type>().values().chunks(2);
    let results = ranks.iter().zip(pairs).map(|(&rank, pair)| interpolate(rank, pair[0], pair[1]));
    let columns: Vec<ArrayRef> = vec![Arc::new(Float64Array::from_iter_values(results))];
    let lists = Lists { offsets: offsets(ends)?, counts: vec![1; ranks.len()], columns };
    if fractions.data_type().is_nested() { lists::array(lists) } else { lists::only_value(lists) }
}

/// Ranks count from 1, so that they round as Flink's do.
fn rank(fraction: Option<f64>, total: i128) -> Result<f64> {
    let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
    let fraction = fraction
        .ok_or_else(|| Error::user("a fraction must lie between 0 and 1").with_hint("write 0.9 for 90%"))?;
    Ok(fraction * (total - 1) as f64 + 1.0)
}

fn interpolate(rank: f64, below: f64, above: f64) -> f64 {
    if below == above { below } else { (rank.ceil() - rank) * below + (rank - rank.floor()) * above }
}
