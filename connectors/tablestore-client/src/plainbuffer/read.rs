//! Decodes rows, checking every length and checksum.

use super::checksum::{self, crc8};
use super::{Cell, CellOp, HEADER, Row, Sequence, Value, tag, value_type};
use crate::{Error, Result};

/// Reads the rows of a buffer. [`read_into`](Self::read_into) reuses one row; iterating makes a new one each time.
#[derive(Debug)]
pub struct RowReader<'a> {
    input: Input<'a>,
    at_header: bool,
}

impl<'a> RowReader<'a> {
    pub fn new(buffer: &'a [u8]) -> Self {
        Self { input: Input(buffer), at_header: true }
    }

    /// Replaces `row` with the next one; false at the end. An error ends the buffer.
    pub fn read_into(&mut self, row: &mut Row<'a>) -> Result<bool> {
        row.clear();
        if self.input.0.is_empty() {
            return Ok(false);
        }
        self.read(row).map(|()| true).map_err(|why| {
            self.input.0 = &[];
            damaged(why)
        })
    }

    fn read(&mut self, row: &mut Row<'a>) -> Parsed<()> {
        if std::mem::take(&mut self.at_header) && self.input.array()? != HEADER {
            return Err("wrong header");
        }
        self.input.row(row)
    }
}

impl<'a> Iterator for RowReader<'a> {
    type Item = Result<Row<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut row = Row::default();
        self.read_into(&mut row).map(|found| found.then_some(row)).transpose()
    }
}

impl<'a> Row<'a> {
    /// Decodes a buffer of exactly one row.
    pub fn decode(buffer: &'a [u8]) -> Result<Self> {
        let mut row = Self::default();
        row.refill(buffer)?;
        Ok(row)
    }

    /// As [`decode`](Self::decode), in this row's memory.
    pub fn refill(&mut self, buffer: &'a [u8]) -> Result<()> {
        let mut reader = RowReader::new(buffer);
        if reader.read_into(self)? && reader.input.0.is_empty() {
            Ok(())
        } else {
            Err(damaged("not exactly one row"))
        }
    }
}

impl<'a> Value<'a> {
    /// Decodes a bare value, as filters hold it.
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        Input(bytes).value().map_err(damaged)
    }
}

type Parsed<T> = Result<T, &'static str>;

fn damaged(why: &str) -> Error {
    Error::Malformed(format!("PlainBuffer: {why}"))
}

/// The bytes not yet read.
#[derive(Debug)]
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn row(&mut self, row: &mut Row<'a>) -> Parsed<()> {
        let mut crc = 0;
        // A record's before-image may lack even the key's tag.
        for (tag, cells) in [(tag::KEY, &mut row.key), (tag::COLUMNS, &mut row.columns)] {
            if self.skip(tag) {
                while self.skip(tag::CELL) {
                    let (cell, cell_crc) = self.cell()?;
                    cells.push(cell);
                    crc = crc8(crc, &[cell_crc]);
                }
            }
        }
        row.delete_marker = self.skip(tag::DELETE_MARKER);
        if self.skip(tag::EXTENSION) {
            row.sequence = Input(self.sized()?).extension()?;
        }
        if self.field(tag::ROW_CHECKSUM)? != [crc8(crc, &[row.delete_marker.into()])] {
            return Err("wrong row checksum");
        }
        Ok(())
    }

    fn cell(&mut self) -> Parsed<(Cell<'a>, u8)> {
        self.field::<0>(tag::NAME)?;
        let mut cell = Cell { name: self.text()?, value: None, op: None, version_ms: None };
        let mut encoded_value = &[][..];
        if self.skip(tag::VALUE) {
            encoded_value = self.sized()?;
            cell.value = Some(Input(encoded_value).value()?);
        }
        if self.skip(tag::OP) {
            let [byte] = self.array()?;
            let ops = [CellOp::DeleteAllVersions, CellOp::DeleteOneVersion, CellOp::Increment];
            cell.op = Some(ops.into_iter().find(|&op| op as u8 == byte).ok_or("unknown cell operation")?);
        }
        if self.skip(tag::VERSION) {
            cell.version_ms = Some(i64::from_le_bytes(self.array()?));
        }
        let crc = checksum::of_cell(&cell, encoded_value);
        if self.field(tag::CELL_CHECKSUM)? == [crc] { Ok((cell, crc)) } else { Err("wrong cell checksum") }
    }

    fn value(mut self) -> Parsed<Value<'a>> {
        let value = match self.array::<1>()?[0] {
            value_type::INTEGER => Value::Integer(i64::from_le_bytes(self.array()?)),
            value_type::DOUBLE => Value::Double(f64::from_le_bytes(self.array()?)),
            value_type::BOOLEAN => Value::Boolean(self.array()? != [0]),
            value_type::STRING => Value::String(self.text()?),
            value_type::BINARY => Value::Binary(self.sized()?),
            value_type::INF_MIN => Value::InfMin,
            value_type::INF_MAX => Value::InfMax,
            value_type::AUTO_INCREMENT => Value::AutoIncrement,
            _ => return Err("unknown value type"),
        };
        if self.0.is_empty() { Ok(value) } else { Err("bytes after a value") }
    }

    /// Entries other than the sequence are passed over.
    fn extension(mut self) -> Parsed<Option<Sequence>> {
        let mut sequence = None;
        while !self.0.is_empty() {
            let ([tag], mut entry) = (self.array()?, Input(self.sized()?));
            if tag == tag::SEQUENCE {
                sequence = Some(Sequence {
                    epoch: i32::from_le_bytes(entry.field(tag::EPOCH)?),
                    time_us: i64::from_le_bytes(entry.field(tag::TIME)?),
                    row_index: i32::from_le_bytes(entry.field(tag::ROW_INDEX)?),
                });
            }
        }
        Ok(sequence)
    }

    /// Consumes `tag` if it comes next.
    fn skip(&mut self, tag: u8) -> bool {
        match self.0 {
            [first, rest @ ..] if *first == tag => self.0 = rest,
            _ => return false,
        }
        true
    }

    fn field<const N: usize>(&mut self, tag: u8) -> Parsed<[u8; N]> {
        if self.skip(tag) { self.array() } else { Err("a tag is missing or misplaced") }
    }

    fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or("cut short")?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn sized(&mut self) -> Parsed<&'a [u8]> {
        let length = u32::from_le_bytes(self.array()?) as usize;
        self.0.split_off(..length).ok_or("cut short")
    }

    fn text(&mut self) -> Parsed<&'a str> {
        str::from_utf8(self.sized()?).map_err(|_| "a string is not UTF-8")
    }
}
