//! Batches of writes and reads. A broken limit refuses the whole batch; any other fault fails only its row.

use std::collections::HashSet;

use bytes::Bytes;
use tablestore_client::limits::{MAX_GET_ROWS, MAX_WRITE_BYTES, MAX_WRITE_ROWS};
use tablestore_client::proto::*;
use tablestore_client::{Result, Row, require};

use super::envelope::to_wire;
use super::instance::{Instance, find, no_capacity, unsupported};
use super::key::sort_key;
use super::reads::{parse_key, selection};
use super::table::Table;
use super::writes::Write;

pub(super) fn write(instance: &mut Instance, request: BatchWriteRowRequest) -> Result<BatchWriteRowResponse> {
    unsupported(request.transaction_id.is_some() || request.is_atomic(), "transactions")?;
    check_shape(request.tables.iter().map(|part| (&part.table_name, part.rows.len())), MAX_WRITE_ROWS)?;
    let mut parts = vec![];
    for part in &request.tables {
        let writes: Vec<_> = part.rows.iter().map(Write::parse).collect::<Result<_>>()?;
        check_distinct(
            instance.table(&part.table_name)?,
            writes.iter().filter(|write| !write.has_auto_key()).map(|write| &write.row),
        )?;
        parts.push((&part.table_name, writes));
    }
    let size: usize = parts.iter().flat_map(|part| &part.1).map(|write| write.row.data_size()).sum();
    require!(size <= MAX_WRITE_BYTES, "a batch of {size} bytes is over the limit of {MAX_WRITE_BYTES}");

    let mut tables = vec![];
    for (name, writes) in parts {
        let table = find(&mut instance.tables, name)?;
        let rows = writes.into_iter().enumerate().map(|(index, write)| {
            row_reply(instance.dice.admit_row().and_then(|()| table.write(write, instance.now_us, index)))
        });
        tables.push(TableInBatchWriteRowResponse { table_name: name.clone(), rows: rows.collect() });
    }
    Ok(BatchWriteRowResponse { tables })
}

pub(super) fn get(instance: &mut Instance, request: BatchGetRowRequest) -> Result<BatchGetRowResponse> {
    check_shape(request.tables.iter().map(|part| (&part.table_name, part.primary_key.len())), MAX_GET_ROWS)?;
    let mut tables = vec![];
    for part in &request.tables {
        let (table, selection) = (find(&mut instance.tables, &part.table_name)?, selection!(part)?);
        let keys: Vec<_> = part.primary_key.iter().map(|key| parse_key(key, &[])).collect::<Result<_>>()?;
        check_distinct(table, keys.iter())?;
        let rows = keys.iter().map(|key| {
            let outcome =
                instance.dice.admit_row().and_then(|()| table.get(key, &selection, instance.now_us));
            let RowInBatchWriteRowResponse { is_ok, error, consumed, row } = row_reply(outcome.map(Some));
            RowInBatchGetRowResponse { is_ok, error, consumed, row, next_token: None }
        });
        tables.push(TableInBatchGetRowResponse { table_name: part.table_name.clone(), rows: rows.collect() });
    }
    Ok(BatchGetRowResponse { tables })
}

/// Takes each table's name and number of rows.
fn check_shape<'a>(parts: impl Iterator<Item = (&'a String, usize)>, max_rows: usize) -> Result<()> {
    let (mut names, mut total) = (HashSet::new(), 0);
    for (name, rows) in parts {
        require!(
            rows > 0 && names.insert(name),
            "table '{name:.300}' must appear once, with at least one row"
        );
        total += rows;
    }
    require!((1..=max_rows).contains(&total), "this batch holds 1 to {max_rows} rows, not {total}");
    Ok(())
}

/// Alibaba's documents forbid a repeated key and its tests allow one. A client that passes here is safe with both.
fn check_distinct<'a>(table: &Table, rows: impl Iterator<Item = &'a Row<'a>>) -> Result<()> {
    let mut keys: Vec<_> = rows.filter_map(|row| sort_key(&table.meta.primary_key, &row.key).ok()).collect();
    keys.sort_unstable();
    require!(keys.is_sorted_by(|a, b| a < b), "a key appears twice in the batch");
    Ok(())
}

fn row_reply(outcome: Result<Option<Bytes>>) -> RowInBatchWriteRowResponse {
    match outcome {
        Ok(row) => {
            RowInBatchWriteRowResponse { is_ok: true, error: None, consumed: Some(no_capacity()), row }
        }
        Err(error) => RowInBatchWriteRowResponse {
            is_ok: false,
            error: Some(to_wire(error).1),
            consumed: None,
            row: None,
        },
    }
}
