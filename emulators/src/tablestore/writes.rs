//! Applies a put, update or delete to a table, and logs it.

use std::cmp::Reverse;

use bytes::Bytes;
use tablestore_client::proto::{self, ActionType, ReturnType, RowExistenceExpectation as Expectation};
use tablestore_client::{
    Cell, CellOp, Error, Operation, Result, Row, Sequence, Value, code, limits, require,
};

use super::filter::Filter;
use super::instance::{Instance, no_capacity, unsupported};
use super::key::{partition_hash, sort_key};
use super::table::{StoredRow, Table};

/// A write that has passed the checks that need no table.
pub(super) struct Write<'a> {
    operation: Operation,
    pub row: Row<'a>,
    request: &'a proto::RowInBatchWriteRowRequest,
    filter: Option<Filter>,
}

impl<'a> Write<'a> {
    pub fn parse(request: &'a proto::RowInBatchWriteRowRequest) -> Result<Self> {
        require!(Operation::try_from(request.r#type).is_ok(), "unknown operation");
        require!(
            Expectation::try_from(request.condition.row_existence).is_ok(),
            "unknown row existence expectation"
        );
        let (operation, row) = (request.r#type(), Row::decode(&request.row_change)?);
        require!(
            row.delete_marker == (operation == Operation::Delete),
            "deletes, and only deletes, carry the delete marker"
        );
        limits::check_change(operation, &row)?;
        let write =
            Self { operation, row, request, filter: Filter::parse(&request.condition.column_condition)? };
        require!(
            !(write.has_auto_key() && write.is_conditional()),
            "an auto-increment write takes no condition"
        );
        Ok(write)
    }

    pub fn has_auto_key(&self) -> bool {
        self.row.key.iter().any(|cell| cell.value == Some(Value::AutoIncrement))
    }

    fn is_conditional(&self) -> bool {
        self.filter.is_some() || self.request.condition.row_existence() != Expectation::Ignore
    }

    fn check_condition(&self, old: Option<&Row>) -> Result<()> {
        let is_as_expected = match self.request.condition.row_existence() {
            Expectation::Ignore => true,
            Expectation::ExpectExist => old.is_some(),
            Expectation::ExpectNotExist => old.is_none(),
        };
        if is_as_expected
            && self.filter.as_ref().is_none_or(|filter| filter.passes(old.unwrap_or(&Row::default())))
        {
            return Ok(());
        }
        Err(Error::service(403, code::CONDITION_CHECK_FAIL, "Condition check failed."))
    }

    /// The part of the new row that the request asks to have back.
    fn returned(&self, new: &Row) -> Option<Bytes> {
        let content = self.request.return_content.as_ref()?;
        let names = match content.return_type() {
            ReturnType::RtNone => return None,
            ReturnType::RtPk => &[][..],
            ReturnType::RtAfterModify => &content.return_column_names,
        };
        Some(newest_of(new, names).to_bytes())
    }
}

impl Table {
    /// `row_index` orders the writes of one request.
    pub fn write(&mut self, mut write: Write, now_us: i64, row_index: usize) -> Result<Option<Bytes>> {
        require!(
            write.operation != Operation::Update || self.options.allow_update(),
            "the table does not allow updates"
        );
        self.assign_auto_key(&mut write.row, now_us);
        let key = sort_key(&self.meta.primary_key, &write.row.key)?;
        self.stamp_versions(&mut write.row, now_us)?;

        let has_origin = self.stream.as_ref().is_some_and(|stream| !stream.column_to_get.is_empty());
        let needs_old = write.operation == Operation::Update || write.is_conditional() || has_origin;
        let stored = needs_old.then(|| self.rows.get(&key)).flatten().map(|row| row.bytes.clone());
        let mut old = Row::default();
        let exists = stored.as_ref().map_or(Ok(false), |bytes| self.load(bytes, now_us, &mut old))?;
        let old = exists.then_some(&old);
        write.check_condition(old)?;

        let kept = old.filter(|_| write.operation == Operation::Update).map_or(&[][..], |old| &old.columns);
        let columns = patch(kept, &mut write.row.columns, self.options.max_versions() as usize)?;
        let new = Row::new(write.row.key.clone(), columns);
        let (hash, returned) = (partition_hash(&new.key), write.returned(&new));
        match write.operation {
            Operation::Delete => drop(self.rows.remove(&key)),
            Operation::Update if !exists && new.columns.is_empty() => return Ok(returned),
            _ => drop(self.rows.insert(key, StoredRow { hash, bytes: new.to_bytes() })),
        }
        write.row.sequence = Some(Sequence { epoch: 0, time_us: now_us, row_index: row_index as i32 });
        self.log(&write, old, hash, now_us);
        Ok(returned)
    }

    fn assign_auto_key(&mut self, row: &mut Row, now_us: i64) {
        for (column, cell) in self.meta.primary_key.iter().zip(&mut row.key) {
            if column.is_auto_increment() && cell.value == Some(Value::AutoIncrement) {
                self.last_auto_key = now_us.max(self.last_auto_key + 1);
                cell.value = Some(Value::Integer(self.last_auto_key));
            }
        }
    }

    /// Checks the versions that were given, and gives the other values the present time.
    fn stamp_versions(&self, row: &mut Row, now_us: i64) -> Result<()> {
        let (now_ms, deviation_ms) =
            (now_us / 1000, self.options.deviation_cell_version_in_sec().saturating_mul(1000));
        let allowed =
            (now_ms - deviation_ms).max(self.oldest_version_ms(now_us))..now_ms.saturating_add(deviation_ms);
        for cell in row.columns.iter_mut().filter(|cell| cell.value.is_some()) {
            let version = *cell.version_ms.get_or_insert(now_ms);
            require!(
                allowed.contains(&version),
                "the version {version} of column '{}' is outside {allowed:?}",
                cell.name
            );
        }
        Ok(())
    }

    fn log(&mut self, write: &Write, old: Option<&Row>, hash: u32, now_us: i64) {
        let Some(stream) = &self.stream else { return };
        let action = match write.operation {
            Operation::Put => ActionType::PutRow,
            Operation::Update => ActionType::UpdateRow,
            Operation::Delete => ActionType::DeleteRow,
        };
        let origin =
            old.map(|old| newest_of(old, &stream.column_to_get)).filter(|origin| !origin.columns.is_empty());
        let record = proto::Record {
            action_type: action.into(),
            record: write.row.to_bytes(),
            origin_record: origin.map(|row| row.to_bytes()),
        };
        let log_start_us = self.log_start_us(now_us);
        let partition = self.partitions.holding(hash);
        partition.trim(log_start_us);
        partition.log.push_back((now_us, record));
    }
}

/// The columns that result from applying `changes` to `old`. An increment becomes a put of its sum.
fn patch<'a, 'b: 'a>(
    old: &[Cell<'a>],
    changes: &mut [Cell<'b>],
    max_versions: usize,
) -> Result<Vec<Cell<'a>>> {
    let place = |cell: &Cell<'a>| (cell.name, Reverse(cell.version_ms));
    let mut columns = old.to_vec();
    for change in changes {
        let first = columns.partition_point(|cell| cell.name < change.name);
        let count = columns[first..].partition_point(|cell| cell.name == change.name);
        if change.op == Some(CellOp::Increment) {
            let sum = match (columns[first..first + count].first().and_then(|cell| cell.value), change.value)
            {
                (None, Some(Value::Integer(step))) => Some(step),
                (Some(Value::Integer(base)), Some(Value::Integer(step))) => base.checked_add(step),
                _ => None,
            };
            require!(sum.is_some(), "column '{}' is not an INTEGER, or would overflow", change.name);
            (change.op, change.value) = (None, sum.map(Value::Integer));
        }
        match (change.op, columns.binary_search_by_key(&place(change), place)) {
            (Some(CellOp::DeleteAllVersions), _) => drop(columns.drain(first..first + count)),
            (Some(_), found) => drop(found.map(|at| columns.remove(at))),
            (None, Ok(at)) => columns[at] = *change,
            (None, Err(at)) => {
                columns.insert(at, *change);
                if count >= max_versions {
                    columns.drain(first + max_versions..=first + count);
                }
            }
        }
    }
    Ok(columns)
}

fn newest_of<'a>(row: &Row<'a>, names: &[String]) -> Row<'a> {
    let columns = names.iter().filter_map(|name| row.columns.iter().find(|cell| cell.name == name));
    Row::new(row.key.clone(), columns.copied().collect())
}

/// The three single-row calls differ only in their names.
macro_rules! single_write {
    ($name:ident, $operation:ident, $request:ident.$row:ident, $response:ident) => {
        pub(super) fn $name(instance: &mut Instance, request: proto::$request) -> Result<proto::$response> {
            unsupported(request.transaction_id.is_some(), "transactions")?;
            let item = proto::RowInBatchWriteRowRequest {
                r#type: Operation::$operation.into(),
                row_change: request.$row,
                condition: request.condition,
                return_content: request.return_content,
            };
            let now_us = instance.now_us;
            let row = instance.table(&request.table_name)?.write(Write::parse(&item)?, now_us, 0)?;
            Ok(proto::$response { consumed: no_capacity(), row })
        }
    };
}
single_write!(put, Put, PutRowRequest.row, PutRowResponse);
single_write!(update, Update, UpdateRowRequest.row_change, UpdateRowResponse);
single_write!(delete, Delete, DeleteRowRequest.primary_key, DeleteRowResponse);
