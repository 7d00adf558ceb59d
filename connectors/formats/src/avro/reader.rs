//! Following a plan's steps from bytes into columns.

use apache_avro::Schema;
use apache_avro::schema::{DecimalSchema, InnerDecimalSchema, UuidSchema};
use freshet_core::text::rescale_decimal;
use freshet_core::{Error, TypeKind};

use super::damaged;
use super::plan::{FieldStep, Named, Plan, Record, Step};
use super::wire::{Input, Result};
use crate::column::{Column, Rows, Values};
use crate::decoder::MAX_DEPTH;
use crate::scalar::integer_range;
use crate::units::{Moment, out_of_range};

impl Plan {
    pub(super) fn read(&self, input: &mut Input, rows: &mut Rows) -> Result<()> {
        match self.branch {
            Some(branch) if input.length()? != branch => Err(Error::user("a record is null").into()),
            _ => self.record.read(input, rows, &self.named),
        }
    }
}

impl Record {
    fn read(&self, input: &mut Input, rows: &mut Rows, named: &Named) -> Result<()> {
        for field in &self.fields {
            match field {
                FieldStep::Read { position, place, step } => {
                    step.read(input, &mut rows.columns[*position], named)
                        .map_err(|flaw| flaw.into_error().within(place))?;
                }
                FieldStep::Skip(schema) => skip(schema, input, named, 0)?,
            }
        }
        self.missing.iter().for_each(|&position| rows.columns[position].push_null());
        rows.count += 1;
        Ok(())
    }
}

impl Step {
    fn read(&self, input: &mut Input, column: &mut Column, named: &Named) -> Result<()> {
        match (self, &mut column.values) {
            (Self::Union(branches), _) => input.choice(branches)?.read(input, column, named)?,
            (Self::Null, _) => column.push_null(),
            (Self::Boolean, Values::Integers(values)) => values.push(input.fixed(1)?[0].into()),
            (Self::Float, Values::Floats(values)) => values.push(f32::from_le_bytes(input.array()?).into()),
            (Self::Double, Values::Floats(values)) => values.push(f64::from_le_bytes(input.array()?)),
            (Self::Bytes(size), Values::Binary(views)) => views.push(sized(input, *size)?),
            (Self::Bytes(size), Values::Text(views)) => views.push(utf8(sized(input, *size)?)?),
            (Self::Symbol(symbols), Values::Text(views)) => views.push(input.choice(symbols)?),
            (Self::Record(record), Values::Rows(rows)) => record.read(input, rows, named)?,
            (Self::Array(item), Values::Lists(ends, items)) => {
                input.items(|input| item.read(input, items, named))?;
                ends.push(items.len());
            }
            (Self::Map(value), Values::Lists(ends, entries)) => {
                let Values::Rows(entries) = &mut entries.values else {
                    unreachable!("a map's entries are rows")
                };
                input.items(|input| {
                    entries.count += 1;
                    Self::Bytes(None).read(input, &mut entries.columns[0], named)?;
                    value.read(input, &mut entries.columns[1], named)
                })?;
                ends.push(entries.count);
            }
            _ => self.read_number(input, column)?.ok_or_else(|| out_of_range(&column.kind))?,
        }
        Ok(())
    }

    /// `None` if it does not fit.
    fn read_number(&self, input: &mut Input, column: &mut Column) -> Result<Option<()>> {
        Ok(match (self, &mut column.values, &column.kind) {
            (Self::Integer, Values::Integers(values), kind) => {
                let fits = integer_range(kind).unwrap_or(i32::MIN.into()..=i32::MAX.into());
                Some(input.long()?).filter(|value| fits.contains(value)).map(|value| values.push(value))
            }
            (Self::Integer, Values::Floats(values), _) => {
                i32::try_from(input.long()?).ok().map(|value| values.push(value.into()))
            }
            (Self::Ticks { per_second }, Values::Integers(values), kind) => {
                let moment = Moment::from_ticks(input.long()?, *per_second);
                let ticks = match *kind {
                    TypeKind::Time(precision) => moment.to_time(precision).map(i64::from),
                    TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision) => {
                        moment.to_ticks(precision)
                    }
                    _ => None,
                };
                ticks.map(|ticks| values.push(ticks))
            }
            (
                Self::Ticks { per_second },
                Values::Decimals(values),
                &(TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision)),
            ) => Moment::from_ticks(input.long()?, *per_second)
                .to_ticks(precision)
                .map(|ticks| values.push(ticks)),
            (_, Values::Decimals(values), &TypeKind::Decimal { precision, scale }) => {
                let (units, their_scale) = match *self {
                    Self::Decimal { size, scale } => (twos_complement(sized(input, size)?), scale),
                    _ => (Some(input.long()?.into()), 0),
                };
                units
                    .and_then(|units| rescale_decimal(units, their_scale, precision, scale))
                    .map(|units| values.push(units))
            }
            _ => unreachable!("a step is planned from its column's type"),
        })
    }
}

fn sized<'a>(input: &mut Input<'a>, size: Option<usize>) -> Result<&'a [u8]> {
    match size {
        Some(size) => input.fixed(size),
        None => input.bytes(),
    }
}

fn utf8(bytes: &[u8]) -> freshet_core::Result<&str> {
    simdutf8::basic::from_utf8(bytes)
        .map_err(|_| Error::user("a value is not valid UTF-8").with_hint("declare the column as BYTES"))
}

fn twos_complement(big_endian: &[u8]) -> Option<i128> {
    let sign = -i128::from(big_endian.first().is_some_and(|first| *first >= 0x80));
    big_endian.iter().try_fold(sign, |value, &byte| Some(value.checked_mul(256)? | i128::from(byte)))
}

fn skip(schema: &Schema, input: &mut Input, named: &Named, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::user(format!("values nest more than {MAX_DEPTH} deep")).into());
    }
    let skip = |schema, input: &mut Input| skip(schema, input, named, depth + 1);
    match schema {
        Schema::Null => Ok(()),
        Schema::Boolean => input.fixed(1).map(drop),
        Schema::Float => input.fixed(4).map(drop),
        Schema::Double => input.fixed(8).map(drop),
        Schema::Fixed(fixed)
        | Schema::Duration(fixed)
        | Schema::Uuid(UuidSchema::Fixed(fixed))
        | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Fixed(fixed), .. }) => {
            input.fixed(fixed.size).map(drop)
        }
        Schema::Bytes | Schema::String | Schema::Uuid(_) | Schema::Decimal(_) | Schema::BigDecimal => {
            input.bytes().map(drop)
        }
        Schema::Array(array) => input.items(|input| skip(&array.items, input)),
        Schema::Map(map) => input.items(|input| input.bytes().and_then(|_| skip(&map.types, input))),
        Schema::Union(union) => skip(input.choice(union.variants())?, input),
        Schema::Record(record) => {
            // Records of records can double at each level, and take no bytes.
            input.spend(1)?;
            record.fields.iter().try_for_each(|field| skip(&field.schema, input))
        }
        Schema::Ref { name } => {
            skip(named.get(name).ok_or_else(|| damaged(format_args!("its schema lacks {name}")))?, input)
        }
        _ => input.long().map(drop),
    }
}
