//! Finding a table's columns in a sample of its files.
//!
//! A column gets a type only if that holds each sampled value without loss, and is `STRING` otherwise. Since later
//! values may differ, the table also gets the option `exact-values`, with which reading refuses what it would round.

mod exact;
mod shape;

use freshet_core::connector::Inferred;
use freshet_core::{Options, Result, TypeKind};

pub(crate) use self::exact::{EXACT_OPTION, inexact_hint, is_exact};
pub(crate) use self::shape::Shape;
use crate::format::FormatOptions;
use crate::{csv, json};

/// The start of one file's text.
pub struct Sample {
    pub url: String,
    pub text: String,
    /// If not, its last record may be cut short.
    pub is_whole: bool,
}

/// `format` is `csv` or `json`.
pub fn infer_from_text(format: &str, options: &Options, samples: &[Sample]) -> Result<Inferred> {
    let name = crate::format::known_name(format, &["csv", "json"])?;
    let options = &FormatOptions { options, prefix: "", name, is_for_files: true };
    let mut inferred =
        if name == "csv" { csv::infer(options, samples) } else { json::infer(options, samples) }?;
    if options.get::<bool>(EXACT_OPTION)?.is_none() {
        inferred.options.push((options.key(EXACT_OPTION), "true".to_owned()));
    }
    Ok(inferred)
}

/// The type of a partition column whose folders have these values.
pub fn infer_partition_type<'a>(values: impl Iterator<Item = &'a str>) -> TypeKind {
    let mut shape = Shape::Unknown;
    values.for_each(|value| shape.join(Shape::of_text(value)));
    Some(shape.kind(b' '))
        .filter(|kind| matches!(kind, TypeKind::BigInt | TypeKind::Date))
        .unwrap_or(TypeKind::STRING)
}
