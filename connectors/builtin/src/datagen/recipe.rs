//! What a random column's type and options ask for.

use std::ops::RangeInclusive;
use std::time::Duration;

use freshet_core::text::power_of_ten;
use freshet_core::{MAX_LENGTH, Result, Type, TypeKind};

use super::field_options::{FieldOptions, whole_numbers};

pub const SCALAR_BYTES: u64 = 16;
const DEFAULT_STRING_LENGTH: u32 = 100;
const DEFAULT_COLLECTION_LENGTH: u32 = 3;
const DEFAULT_MOST_MONTHS: i64 = 120_000;
/// Keeps a timestamp within what nanoseconds can count.
const LONGEST_PAST: Duration = Duration::from_hours(36_500 * 24);

pub struct Random {
    pub kind: TypeKind,
    pub null_rate: f64,
    pub recipe: Recipe,
}

pub enum Recipe {
    Null,
    Boolean,
    Integer(RangeInclusive<i64>),
    Float(RangeInclusive<f64>),
    /// Unscaled.
    Decimal(RangeInclusive<i128>),
    /// Text or bytes.
    String {
        lengths: RangeInclusive<u32>,
    },
    Today,
    TimeOfDay {
        precision: u8,
    },
    Timestamp {
        precision: u8,
        max_past_millis: i64,
    },
    Array {
        item: Box<Random>,
        length: u32,
    },
    /// A map, or a multiset with its counts.
    Map {
        key: Box<Random>,
        value: Box<Random>,
        length: u32,
    },
    Row(Vec<Random>),
}

impl Random {
    pub fn new(ty: &Type, options: &FieldOptions) -> Result<Self> {
        let null_rate = options.within("null-rate", Some(0.0), &(0.0..=1.0))?;
        if null_rate > 0.0 && !ty.nullable {
            return Err(options.refuse("null-rate", "the column is NOT NULL"));
        }
        Ok(Self { kind: ty.kind.clone(), null_rate, recipe: Recipe::new(&ty.kind, options)? })
    }

    /// Roughly the most memory that a value takes.
    pub fn value_bytes(&self) -> u64 {
        SCALAR_BYTES.saturating_add(match &self.recipe {
            Recipe::String { lengths } => (*lengths.end()).into(),
            Recipe::Array { item, length } => item.value_bytes().saturating_mul((*length).into()),
            Recipe::Map { key, value, length } => {
                key.value_bytes().saturating_add(value.value_bytes()).saturating_mul((*length).into())
            }
            Recipe::Row(fields) => fields.iter().map(Self::value_bytes).fold(0, u64::saturating_add),
            _ => 0,
        })
    }
}

impl Recipe {
    fn new(kind: &TypeKind, options: &FieldOptions) -> Result<Self> {
        use TypeKind as K;
        let part = |ty: &Type, name: &str| Random::new(ty, &options.part(name));
        let length = || options.get_or("length", DEFAULT_COLLECTION_LENGTH);
        Ok(match kind {
            K::Null => Self::Null,
            K::Boolean => Self::Boolean,
            K::TinyInt | K::SmallInt | K::Int | K::BigInt | K::IntervalMillis => {
                Self::Integer(options.min_to_max(whole_numbers(kind), whole_numbers(kind))?)
            }
            K::IntervalMonths => {
                Self::Integer(options.min_to_max(0..=DEFAULT_MOST_MONTHS, whole_numbers(kind))?)
            }
            K::Float | K::Double => {
                let most = if *kind == K::Float { f32::MAX.into() } else { f64::MAX };
                Self::Float(options.min_to_max(0.0..=most, -most..=most)?)
            }
            K::Decimal { precision, scale } => {
                let range = options.min_to_max(0.0..=f64::MAX, f64::MIN..=f64::MAX)?;
                let most = power_of_ten(*precision) - 1;
                let unscaled =
                    |bound: &f64| ((bound * 10_f64.powi((*scale).into())).round() as i128).clamp(-most, most);
                Self::Decimal(unscaled(range.start())..=unscaled(range.end()))
            }
            K::Char(length) | K::Binary(length) => Self::String { lengths: *length..=*length },
            K::VarChar(most) | K::VarBinary(most) => {
                let default = if *most == MAX_LENGTH { DEFAULT_STRING_LENGTH } else { *most };
                let length = options.within("length", Some(default), &(0..=*most))?;
                let shortest = if options.get_or("var-len", false)? { length.min(1) } else { length };
                Self::String { lengths: shortest..=length }
            }
            K::Date => Self::Today,
            K::Time(precision) => Self::TimeOfDay { precision: *precision },
            K::Timestamp(precision) | K::TimestampLtz(precision) => {
                let max_past =
                    options.within("max-past", Some(Duration::ZERO), &(Duration::ZERO..=LONGEST_PAST))?;
                Self::Timestamp { precision: *precision, max_past_millis: max_past.as_millis() as i64 }
            }
            K::Array(item) => Self::Array { item: part(item, "element")?.into(), length: length()? },
            K::Map(key, value) => Self::Map {
                key: part(key, "key")?.into(),
                value: part(value, "value")?.into(),
                length: length()?,
            },
            K::Multiset(item) => {
                let counts = Random { kind: K::Int, null_rate: 0.0, recipe: Self::Integer(1..=10) };
                Self::Map { key: part(item, "element")?.into(), value: counts.into(), length: length()? }
            }
            K::Row(fields) => {
                Self::Row(fields.iter().map(|field| part(&field.ty, &field.name)).collect::<Result<_>>()?)
            }
        })
    }
}
