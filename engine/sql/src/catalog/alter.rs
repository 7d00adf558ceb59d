//! `ALTER TABLE`. The caller checks the result as it would a new table.

use std::collections::BTreeSet;

use freshet_core::{Error, Result};
use sqlparser::ast::Ident;

use crate::errors::unknown;
use crate::syntax::{Alteration, Elements, Located, Placement, TableBody};

pub fn alter(body: &mut TableBody, change: Alteration) -> Result<()> {
    match change {
        Alteration::Add(elements) => put(body, elements, false)?,
        Alteration::Modify(elements) => put(body, elements, true)?,
        Alteration::DropColumns(names) => {
            for name in &names {
                let dropped = position(body, name)?;
                body.columns.remove(dropped);
            }
        }
        Alteration::DropPrimaryKey(constraint) => {
            let key = body.primary_key.take().ok_or_else(|| has_no("primary key"))?;
            if let Some(name) =
                constraint.filter(|name| key.constraint.as_ref().is_none_or(|own| own.value != name.value))
            {
                return Err(unknown(
                    "constraint",
                    &name,
                    key.constraint.iter().map(|own| own.value.as_str()),
                ));
            }
        }
        Alteration::DropWatermark => drop(body.watermark.take().ok_or_else(|| has_no("watermark"))?),
        Alteration::RenameColumn(old, new) => {
            let renamed = position(body, &old)?;
            let key = body.primary_key.iter_mut().flat_map(|key| &mut key.columns);
            for name in key.chain([&mut body.columns[renamed].name]).filter(|name| name.value == old.value) {
                name.clone_from(&new);
            }
        }
        Alteration::Rename(_) => {}
        Alteration::Set(options) => body.options.extend(options),
        Alteration::Reset(keys) => {
            let keys = BTreeSet::from_iter(keys);
            body.options.retain(|option| !keys.contains(&option.key));
        }
    }
    Ok(())
}

/// `ADD`, or with `replaces`, `MODIFY`.
fn put(body: &mut TableBody, elements: Elements, replaces: bool) -> Result<()> {
    for (column, placement) in elements.columns {
        let mut place = body.columns.len();
        if replaces {
            place = position(body, &column.name)?;
            if placement.is_none() {
                body.columns[place] = column;
                continue;
            }
            body.columns.remove(place);
        }
        match placement {
            Some(Placement::First) => place = 0,
            Some(Placement::After(name)) => place = position(body, &name)? + 1,
            None => {}
        }
        body.columns.insert(place, column);
    }
    if let Some(watermark) = elements.watermark {
        let span = watermark.column.bytes();
        put_single(&mut body.watermark, watermark, "watermark", replaces).map_err(|error| error.at(span))?;
    }
    elements.primary_key.map_or(Ok(()), |key| put_single(&mut body.primary_key, key, "primary key", replaces))
}

fn put_single<T>(slot: &mut Option<T>, new: T, what: &str, replaces: bool) -> Result<()> {
    match (slot.replace(new), replaces) {
        (Some(_), false) => {
            Err(Error::user(format!("the table already has a {what}")).with_hint("write MODIFY"))
        }
        (None, true) => Err(has_no(what).with_hint("write ADD")),
        _ => Ok(()),
    }
}

fn position(body: &TableBody, name: &Ident) -> Result<usize> {
    let names = || body.columns.iter().map(|column| column.name.value.as_str());
    names().position(|each| each == name.value).ok_or_else(|| unknown("column", name, names()))
}

fn has_no(what: &str) -> Error {
    Error::user(format!("the table has no {what}"))
}
