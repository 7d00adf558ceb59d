//! The `json` format: a line is an object, or an array of them.

use freshet_core::connector::ScanColumn;
use freshet_core::{Batch, Error, Field, Result};

use super::cursor::Cursor;
use super::lockstep::Lockstep;
use super::members::Members;
use super::reader::ObjectReader;
use super::{Common, RecordReader};
use crate::column::Rows;
use crate::decoder::physical;
use crate::infer::EXACT_OPTION;
use crate::lines::{LineFormat, Parser};
use crate::options::FormatOptions;

pub(crate) struct Json(Common);

impl Json {
    pub fn new(options: &FormatOptions, columns: &[Field]) -> Result<Self> {
        let mut common = Common::new(options, columns)?;
        common.rules.needs_every_field = options.get_or("fail-on-missing-field", false)?;
        common.rules.wants_exact_values = options.get_or(EXACT_OPTION, false)?;
        if common.rules.needs_every_field && common.rules.ignores_errors {
            let error = Error::user("it cannot be combined with 'json.ignore-parse-errors'")
                .with_hint("remove one of them");
            return Err(options.blame("fail-on-missing-field", error));
        }
        // Chooses between two of Flink's parsers, which read the same values.
        options.get::<bool>("decode.json-parser.enabled")?;
        Ok(Self(common))
    }
}

impl LineFormat for Json {
    fn columns(&self) -> &[Field] {
        &self.0.columns
    }

    fn ignores_errors(&self) -> bool {
        self.0.rules.ignores_errors
    }

    fn parser(&self, columns: &[ScanColumn], starts_file: bool) -> Box<dyn Parser> {
        let Common { columns: all, rules, .. } = &self.0;
        let wanted: Vec<_> = physical(columns).map(|position| &all[position]).collect();
        let unwanted = all.iter().filter(|column| rules.needs_every_field && !wanted.contains(column));
        let required: Vec<_> = unwanted.map(|column| column.name.clone()).collect();
        let reader = Reader {
            object: ObjectReader::new(wanted.into_iter(), *rules, "column"),
            members: Members::new(required.iter().map(String::as_str)),
            required,
            lockstep: Lockstep::default(),
        };
        self.0.parser(reader, starts_file)
    }

    fn write(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        self.0.writer.write(&self.0.columns, batch, [[""; 2]; 2], out)
    }
}

struct Reader {
    object: ObjectReader,
    /// The columns that must be present although the query does not read them.
    required: Vec<String>,
    members: Members,
    lockstep: Lockstep,
}

impl Reader {
    #[inline]
    fn read_row(&mut self, json: &mut Cursor, rows: &mut Rows) -> Result<()> {
        if !self.required.is_empty() {
            self.check_required(*json)?;
        }
        self.object.read(json, &mut rows.columns)?;
        rows.count += 1;
        Ok(())
    }

    fn check_required(&mut self, mut json: Cursor) -> Result<()> {
        let mut missing: Vec<_> = self.required.iter().map(Some).collect();
        self.members.read(&mut json, |position, json| {
            missing[position] = None;
            json.skip(&mut String::new())
        })?;
        missing
            .into_iter()
            .flatten()
            .next()
            .map_or(Ok(()), |name| Err(super::reader::missing("column", name)))
    }
}

impl RecordReader for Reader {
    #[inline]
    fn read(&mut self, json: &mut Cursor, rows: &mut Rows) -> Result<()> {
        if json.peek() != Some(b'[') {
            return self.read_row(json, rows);
        }
        let mut is_first = true;
        while json.next_item(std::mem::take(&mut is_first), b']')? {
            self.read_row(json, rows)?;
        }
        Ok(())
    }

    fn read_together(&mut self, lines: &str, rows: &mut Rows) -> bool {
        self.lockstep.read(lines, &mut self.object, rows)
    }
}
