//! `CREATE TABLE ... LIKE`.

use freshet_core::{Error, Result};

use crate::syntax::{ColumnKind, Feature, Like, Located, Merge, Property, TableBody};

/// The table that has `base`'s parts and then its `own`.
pub fn inherit(base: &TableBody, like: &Like, own: TableBody) -> Result<TableBody> {
    let mut merged = TableBody::default();
    let is_kept = |feature| rule(like, feature) != Merge::Excluding;
    merged
        .columns
        .extend(base.columns.iter().filter(|column| feature_of(&column.kind).is_none_or(is_kept)).cloned());
    for column in own.columns {
        let feature = feature_of(&column.kind);
        let may_overwrite = feature.is_some_and(|feature| rule(like, feature) == Merge::Overwriting);
        let overwritten = merged
            .columns
            .iter_mut()
            .find(|old| old.name.value == column.name.value && feature_of(&old.kind) == feature);
        match overwritten {
            Some(old) if may_overwrite => *old = column,
            _ => merged.columns.push(column),
        }
    }
    if is_kept(Feature::Options) {
        let repeated = own.options.iter().find(|option| base.options.iter().any(|old| old.key == option.key));
        if let Some(option) = repeated.filter(|_| rule(like, Feature::Options) == Merge::Including) {
            return Err(conflict(&format!("the option '{}'", option.key)).at(option.span.clone()));
        }
        let is_inherited = |old: &&Property| own.options.iter().all(|option| option.key != old.key);
        merged.options = base.options.iter().filter(is_inherited).cloned().collect();
    }
    merged.options.extend(own.options);
    merged.watermark =
        single(like, Feature::Watermarks, "a watermark", base.watermark.clone(), own.watermark)?;
    merged.primary_key =
        single(like, Feature::Constraints, "a primary key", base.primary_key.clone(), own.primary_key)?;
    let [inherited, given] =
        [base.partition_by.clone(), own.partition_by].map(|by| (!by.is_empty()).then_some(by));
    merged.partition_by =
        single(like, Feature::Partitions, "partitions", inherited, given)?.unwrap_or_default();
    Ok(merged)
}

/// A rule that names the feature beats one for `ALL`, wherever it stands.
fn rule(like: &Like, feature: Feature) -> Merge {
    let given = |wanted| like.rules.iter().rev().find(|(_, named)| *named == wanted).map(|(merge, _)| *merge);
    let default = if feature == Feature::Options { Merge::Overwriting } else { Merge::Including };
    given(Some(feature)).or_else(|| given(None)).unwrap_or(default)
}

/// Physical columns belong to no feature: they are always inherited.
fn feature_of(kind: &ColumnKind) -> Option<Feature> {
    match kind {
        ColumnKind::Physical(_) => None,
        ColumnKind::Metadata { .. } => Some(Feature::Metadata),
        ColumnKind::Computed(..) => Some(Feature::Generated),
    }
}

/// A part of which a table has at most one.
fn single<T>(
    like: &Like,
    feature: Feature,
    what: &str,
    base: Option<T>,
    own: Option<T>,
) -> Result<Option<T>> {
    match rule(like, feature) {
        Merge::Excluding => Ok(own),
        Merge::Including if base.is_some() && own.is_some() => Err(conflict(what).at(like.table.bytes())),
        _ => Ok(own.or(base)),
    }
}

fn conflict(what: &str) -> Error {
    Error::user(format!("both this table and the one that it is LIKE have {what}"))
        .with_hint("name the part after LIKE, as in (EXCLUDING WATERMARKS) or (OVERWRITING OPTIONS)")
}
