//! `MIN` and `MAX`. Over inserts, a group needs only its best value; over retractions, all of them in order.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, PrimitiveArray};
use arrow_schema::DataType;
use freshet_core::{Changelog, Error, Result, TypeKind};
use freshet_state::encoding::{self, Encoder};
use freshet_state::{Key, Slot};

use super::{Accumulator, Cells, Rows, keeps_cells};

/// `better` is how a value compares with one that it replaces.
pub fn extreme(better: Ordering, kind: &TypeKind, changelog: Changelog) -> Box<dyn Accumulator> {
    let ty = kind.arrow();
    match (changelog, &ty) {
        (Changelog::Retract, _) => Box::new(Ordered { cells: Cells::default(), better, ty, values: 0 }),
        (_, DataType::Int32) => BestNumber::<Int32Type>::boxed(better, ty),
        (_, DataType::Int64) => BestNumber::<Int64Type>::boxed(better, ty),
        (_, DataType::Float64) => BestNumber::<Float64Type>::boxed(better, ty),
        (_, DataType::Decimal128(..)) => BestNumber::<Decimal128Type>::boxed(better, ty),
        _ => Box::new(BestEncoded { cells: Cells::default(), better, ty }),
    }
}

/// The best value is its own partial result, so merging is updating.
macro_rules! merges_by_updating {
    () => {
        fn partials(&self, slots: &[Slot]) -> Result<Vec<(&'static str, ArrayRef)>> {
            Ok(vec![("best", self.values(slots)?)])
        }

        fn merge(&mut self, slots: &[Slot], partials: &[ArrayRef]) -> Result<()> {
            let counted = partials[0].logical_nulls().map(|nulls| nulls.into_inner());
            self.update(&Rows { counted, ..Rows::inserts(slots) }, partials)
        }
    };
}

struct BestNumber<T: ArrowPrimitiveType> {
    cells: Cells<Option<T::Native>>,
    better: Ordering,
    ty: DataType,
}

impl<T: ArrowPrimitiveType> BestNumber<T> {
    fn boxed(better: Ordering, ty: DataType) -> Box<dyn Accumulator> {
        Box::new(Self { cells: Cells::default(), better, ty })
    }
}

impl<T: ArrowPrimitiveType> Accumulator for BestNumber<T> {
    keeps_cells!();
    merges_by_updating!();

    fn update(&mut self, rows: &Rows, arguments: &[ArrayRef]) -> Result<()> {
        let (cells, values) = (&mut self.cells.0[..], &arguments[0].as_primitive::<T>().values()[..]);
        rows.for_each(|row, cell, _| {
            let value = values[row];
            cells[cell] =
                Some(cells[cell].filter(|&best| value.compare(best) != self.better).unwrap_or(value));
        });
        Ok(())
    }

    fn values(&self, slots: &[Slot]) -> Result<ArrayRef> {
        Ok(Arc::new(
            self.cells.at(slots).copied().collect::<PrimitiveArray<T>>().with_data_type(self.ty.clone()),
        ))
    }
}

/// For any type, by way of the key encoding. An empty key decodes as NULL.
struct BestEncoded {
    cells: Cells<Key>,
    better: Ordering,
    ty: DataType,
}

impl Accumulator for BestEncoded {
    keeps_cells!();
    merges_by_updating!();

    fn update(&mut self, rows: &Rows, arguments: &[ArrayRef]) -> Result<()> {
        for_each_encoded(rows, arguments, |value, cell, _| {
            let best = &mut self.cells.0[cell];
            if best.is_empty() || value.cmp(best) == self.better {
                *best = value.into();
            }
        });
        Ok(())
    }

    fn values(&self, slots: &[Slot]) -> Result<ArrayRef> {
        decode(&self.ty, self.cells.at(slots).map(|best| &**best))
    }
}

/// Is given each distinct value once. Those are stored by the call, which gives them again after a restore.
struct Ordered {
    cells: Cells<BTreeSet<Key>>,
    better: Ordering,
    ty: DataType,
    values: usize,
}

impl Accumulator for Ordered {
    fn resize(&mut self, bound: usize) {
        self.cells.resize(bound);
    }

    fn clear(&mut self, slots: &[Slot]) {
        self.values -= self.cells.at(slots).map(BTreeSet::len).sum::<usize>();
        self.cells.clear(slots);
    }

    fn update(&mut self, rows: &Rows, arguments: &[ArrayRef]) -> Result<()> {
        for_each_encoded(rows, arguments, |value, cell, weight| {
            if weight > 0 {
                self.values += usize::from(self.cells.0[cell].insert(value.into()));
            } else {
                self.values -= usize::from(self.cells.0[cell].remove(value));
            }
        });
        Ok(())
    }

    fn partials(&self, _slots: &[Slot]) -> Result<Vec<(&'static str, ArrayRef)>> {
        Ok(Vec::new())
    }

    fn merge(&mut self, _slots: &[Slot], _partials: &[ArrayRef]) -> Result<()> {
        Err(Error::internal("an ordered set of values has no partial result"))
    }

    fn values(&self, slots: &[Slot]) -> Result<ArrayRef> {
        let best = self.cells.at(slots).map(|all| if self.better.is_lt() { all.first() } else { all.last() });
        decode(&self.ty, best.map(|best| best.map_or(&[][..], |best| best)))
    }

    fn memory_bytes(&self) -> usize {
        self.cells.memory_bytes() + self.values * size_of::<Key>()
    }
}

fn for_each_encoded(rows: &Rows, arguments: &[ArrayRef], mut visit: impl FnMut(&[u8], usize, i64)) {
    let (encoder, mut value) = (Encoder::new(arguments), Vec::new());
    rows.for_each(|row, cell, weight| {
        value.clear();
        encoder.append(row, &mut value);
        visit(&value, cell, weight);
    });
}

fn decode<'a>(ty: &DataType, values: impl Iterator<Item = &'a [u8]>) -> Result<ArrayRef> {
    Ok(encoding::decode(std::slice::from_ref(ty), values)?.remove(0))
}
