//! Encodes rows.

use bytes::Bytes;

use super::checksum::{self, crc8};
use super::{Cell, HEADER, Row, Sequence, Value, tag, value_type};

/// The most that tags, lengths and checksums add to a cell's data.
const CELL_FRAMING_BYTES: usize = 21;
/// The same for a row, with its header and sequence.
const ROW_FRAMING_BYTES: usize = 38;

impl Row<'_> {
    /// A buffer of this row alone.
    pub fn to_bytes(&self) -> Bytes {
        let cells = self.key.len() + self.columns.len();
        let mut out = Vec::with_capacity(self.data_size() + cells * CELL_FRAMING_BYTES + ROW_FRAMING_BYTES);
        self.append_to(&mut out);
        out.into()
    }

    /// Adds this row to a buffer, which is given its header if it is empty.
    pub fn append_to(&self, out: &mut Vec<u8>) {
        self.append_marked(self.delete_marker, out);
    }

    /// Returns the offset at which the key ends.
    pub(crate) fn append_marked(&self, delete_marker: bool, out: &mut Vec<u8>) -> usize {
        if out.is_empty() {
            out.extend_from_slice(&HEADER);
        }
        out.push(tag::KEY);
        let mut crc = write_cells(&self.key, 0, out);
        let key_end = out.len();
        if !self.columns.is_empty() {
            out.push(tag::COLUMNS);
            crc = write_cells(&self.columns, crc, out);
        }
        if delete_marker {
            out.push(tag::DELETE_MARKER);
        }
        if let Some(sequence) = self.sequence {
            write_sequence(sequence, out);
        }
        out.extend_from_slice(&[tag::ROW_CHECKSUM, crc8(crc, &[delete_marker.into()])]);
        key_end
    }
}

impl Value<'_> {
    /// Writes the bare value, as cells and filters hold it.
    pub fn append_to(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Integer(number) => tagged(value_type::INTEGER, &number.to_le_bytes(), out),
            Self::Double(number) => tagged(value_type::DOUBLE, &number.to_le_bytes(), out),
            Self::Boolean(flag) => tagged(value_type::BOOLEAN, &[flag.into()], out),
            Self::String(text) => sized(value_type::STRING, text.as_bytes(), out),
            Self::Binary(bytes) => sized(value_type::BINARY, bytes, out),
            Self::InfMin => out.push(value_type::INF_MIN),
            Self::InfMax => out.push(value_type::INF_MAX),
            Self::AutoIncrement => out.push(value_type::AUTO_INCREMENT),
        }
    }
}

/// Returns the row's checksum, carried on from `row_crc`.
fn write_cells(cells: &[Cell], mut row_crc: u8, out: &mut Vec<u8>) -> u8 {
    for cell in cells {
        out.push(tag::CELL);
        sized(tag::NAME, cell.name.as_bytes(), out);
        let value_start = cell.value.map(|value| nested(tag::VALUE, out, |out| value.append_to(out)));
        let crc = checksum::of_cell(cell, &out[value_start.unwrap_or(out.len())..]);
        if let Some(op) = cell.op {
            tagged(tag::OP, &[op as u8], out);
        }
        if let Some(version) = cell.version_ms {
            tagged(tag::VERSION, &version.to_le_bytes(), out);
        }
        tagged(tag::CELL_CHECKSUM, &[crc], out);
        row_crc = crc8(row_crc, &[crc]);
    }
    row_crc
}

fn write_sequence(sequence: Sequence, out: &mut Vec<u8>) {
    nested(tag::EXTENSION, out, |out| {
        nested(tag::SEQUENCE, out, |out| {
            tagged(tag::EPOCH, &sequence.epoch.to_le_bytes(), out);
            tagged(tag::TIME, &sequence.time_us.to_le_bytes(), out);
            tagged(tag::ROW_INDEX, &sequence.row_index.to_le_bytes(), out);
        });
    });
}

fn tagged(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(bytes);
}

fn sized(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    tagged(tag, &(bytes.len() as u32).to_le_bytes(), out);
    out.extend_from_slice(bytes);
}

/// Writes a tag, a length and whatever `content` adds. Returns where the content starts.
fn nested(tag: u8, out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) -> usize {
    tagged(tag, &[0; 4], out);
    let start = out.len();
    content(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    start
}
