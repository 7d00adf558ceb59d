//! The `debezium-json` format: a line holds a row `before` and `after` an operation.

use std::sync::Arc;

use freshet_core::connector::{MetadataColumn, ScanColumn};
use freshet_core::{Batch, Changelog, Error, Field, Result, RowKind, TypeKind};

use super::changes::{ChangeReader, metadata_columns, text_at};
use super::cursor::Cursor;
use super::members::Locator;
use super::{Common, RecordReader};
use crate::column::Rows;
use crate::lines::{LineFormat, Parser};
use crate::options::FormatOptions;
use crate::scalar::excerpt;

pub(crate) struct Debezium {
    common: Common,
    includes_schema: bool,
}

impl Debezium {
    pub fn new(options: &FormatOptions, columns: &[Field]) -> Result<Self> {
        Ok(Self {
            common: Common::new(options, columns)?,
            includes_schema: options.get_or("schema-include", false)?,
        })
    }
}

impl LineFormat for Debezium {
    fn columns(&self) -> &[Field] {
        &self.common.columns
    }

    fn changelog(&self) -> Changelog {
        Changelog::Retract
    }

    fn metadata(&self) -> Vec<MetadataColumn> {
        let string = Arc::new(TypeKind::STRING.nullable());
        metadata_columns([
            ("schema", TypeKind::STRING),
            ("ingestion-timestamp", TypeKind::TimestampLtz(3)),
            ("source.timestamp", TypeKind::TimestampLtz(3)),
            ("source.database", TypeKind::STRING),
            ("source.schema", TypeKind::STRING),
            ("source.table", TypeKind::STRING),
            ("source.properties", TypeKind::Map(string.clone(), string)),
        ])
    }

    fn ignores_errors(&self) -> bool {
        self.common.rules.ignores_errors
    }

    fn parser(&self, columns: &[ScanColumn], starts_file: bool) -> Box<dyn Parser> {
        let reader = Reader {
            wrapper: self.includes_schema.then(|| Locator::new(["schema", "payload"])),
            envelope: Locator::new(["before", "after", "op", "ts_ms", "source"]),
            source: Locator::new(["ts_ms", "db", "schema", "table"]),
            changes: ChangeReader::new(&self.common, &self.metadata(), columns),
        };
        self.common.parser(reader, starts_file)
    }

    fn check_writable(&self) -> Result<()> {
        if !self.includes_schema {
            return Ok(());
        }
        Err(Error::user("'debezium-json.schema-include' serves only for reading")
            .with_hint("remove it from this table"))
    }

    fn write(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let envelope = if self.common.writer.omits_nulls {
            [[r#"{"after":"#, r#","op":"c"}"#], [r#"{"before":"#, r#","op":"d"}"#]]
        } else {
            [[r#"{"before":null,"after":"#, r#","op":"c"}"#], [r#"{"before":"#, r#","after":null,"op":"d"}"#]]
        };
        self.common.writer.write(&self.common.columns, batch, envelope, out)
    }
}

struct Reader {
    wrapper: Option<Locator<2>>,
    envelope: Locator<5>,
    source: Locator<4>,
    changes: ChangeReader,
}

impl RecordReader for Reader {
    fn read(&mut self, json: &mut Cursor, rows: &mut Rows) -> Result<()> {
        let (schema, [before, after, op, ingested, source]) = match &mut self.wrapper {
            Some(wrapper) => {
                let [schema, payload] = wrapper.locate(json)?;
                (schema, self.envelope.locate(&mut payload.ok_or_else(|| lacks("payload"))?)?)
            }
            None => (None, self.envelope.locate(json)?),
        };
        let [changed, database, source_schema, table] = match source.filter(|_| self.changes.wants_metadata())
        {
            Some(mut source) => self.source.locate(&mut source)?,
            None => [None; 4],
        };
        let metadata = [schema, ingested, changed, database, source_schema, table, source];
        let mut push = |kind: RowKind| {
            let values = if kind.is_retraction() {
                before.ok_or_else(|| lacks("before"))
            } else {
                after.ok_or_else(|| lacks("after"))
            };
            self.changes.push(kind, values?, None, &metadata, rows)
        };
        match text_at(op, &mut String::new())? {
            "c" | "r" => push(RowKind::Insert),
            "u" => push(RowKind::UpdateBefore).and_then(|()| push(RowKind::UpdateAfter)),
            "d" => push(RowKind::Delete),
            "" => Err(lacks("op")),
            other => Err(Error::user(format!("the operation {} is not c, r, u or d", excerpt(other)))),
        }
    }
}

fn lacks(member: &str) -> Error {
    let hint = match member {
        "before" => Some("for PostgreSQL, set the table's REPLICA IDENTITY to FULL"),
        "op" | "payload" => Some(
            "'debezium-json.schema-include' must be 'true' just when records have `schema` and `payload`",
        ),
        _ => None,
    };
    Error::user(format!("the record has no `{member}`")).with_hint(hint.map(str::to_owned))
}
