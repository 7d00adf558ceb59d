//! Completes UPDATE records, which hold only the cells that were written.
//!
//! The rest comes from an earlier record of the batch, or else from the row as it is now. That may be ahead of the
//! record, but only by changes whose own records follow, so each key's last row is exact.

use std::collections::HashMap;

use bytes::Bytes;
use freshet_core::Result;
use tablestore_client::proto::ActionType;
use tablestore_client::tunnel::Record;
use tablestore_client::{Cell, CellOp, Encoder, Key, Row};

use crate::remote::{Remote, fault};

/// Where a record gets the columns that it lacks.
enum Base {
    NotNeeded,
    /// A position in the batch.
    Earlier(usize),
    /// A position in the rows fetched.
    Fetched(usize),
}

pub struct Patches {
    bases: Vec<Base>,
    fetched: Vec<Option<Bytes>>,
}

impl Patches {
    pub async fn fetch(rows: &[(&Record, Row<'_>)], wanted: &[&str], remote: &Remote) -> Result<Self> {
        let (bases, keys) = plan(rows, wanted)?;
        let columns = remote.columns_to_get(wanted.iter().copied()).await?;
        Ok(Self { bases, fetched: remote.rows(&keys, &columns).await? })
    }

    /// Drops a patch whose row has since been deleted: it cannot be completed, and the delete is on its way.
    pub fn complete<'a>(&'a self, rows: Vec<(&'a Record, Row<'a>)>) -> Result<Vec<(&'a Record, Row<'a>)>> {
        let mut whole: Vec<Option<(&Record, Row)>> = Vec::with_capacity(rows.len());
        for ((record, row), base) in rows.into_iter().zip(&self.bases) {
            let row = match *base {
                Base::NotNeeded => Some(row),
                Base::Earlier(at) => whole[at].as_ref().map(|(_, base)| overlay(row, base)),
                Base::Fetched(at) => {
                    let base = self.fetched[at].as_ref().map(|bytes| Row::decode(bytes)).transpose();
                    base.map_err(fault)?.map(|base| overlay(row, &base))
                }
            };
            whole.push(row.map(|row| (record, row)));
        }
        Ok(whole.into_iter().flatten().collect())
    }
}

/// Each record's base, and the keys to fetch.
fn plan(rows: &[(&Record, Row)], wanted: &[&str]) -> Result<(Vec<Base>, Vec<Key>)> {
    let (mut bases, mut to_fetch) = (Vec::with_capacity(rows.len()), Vec::new());
    let (mut encoder, mut latest) = (Encoder::default(), HashMap::with_capacity(rows.len()));
    for (at, (record, row)) in rows.iter().enumerate() {
        let key = encoder.key(&Row::new(row.key.clone(), Vec::new())).map_err(fault)?;
        let earlier = match record.action {
            ActionType::DeleteRow => latest.remove(&key),
            _ => latest.insert(key.clone(), at),
        };
        bases.push(match earlier {
            _ if record.action != ActionType::UpdateRow || is_whole(row, wanted) => Base::NotNeeded,
            Some(earlier) if row.columns.iter().all(settles_column) => Base::Earlier(earlier),
            _ => {
                to_fetch.push(key);
                Base::Fetched(to_fetch.len() - 1)
            }
        });
    }
    Ok((bases, to_fetch))
}

/// A patch that only deletes columns does not show that its row exists.
fn is_whole(patch: &Row, wanted: &[&str]) -> bool {
    let cells = || patch.key.iter().chain(&patch.columns);
    patch.columns.iter().any(|cell| cell.value.is_some())
        && patch.columns.iter().all(settles_column)
        && wanted.iter().all(|name| cells().any(|cell| cell.name == *name))
}

/// What is left when one version is deleted, only the table knows.
fn settles_column(cell: &Cell) -> bool {
    matches!(cell.op, None | Some(CellOp::DeleteAllVersions))
}

fn overlay<'a>(mut patch: Row<'a>, base: &Row<'a>) -> Row<'a> {
    patch.columns.retain(settles_column);
    let written = patch.columns.len();
    for cell in &base.columns {
        if patch.columns[..written].iter().all(|own| own.name != cell.name) {
            patch.columns.push(*cell);
        }
    }
    patch
}
