//! Decodes a FlatBuffer of points. The `flatbuffers` crate reads only through generated, unsafe code.

use super::{Point, Series, checksum, slot};
use crate::proto::{RowsSerializeType, TimeseriesRows};
use crate::{Error, Result, Value, require};

/// Offsets may share their targets, so a small buffer could describe a vast one. This bounds what is read.
const MAX_BYTES_READ: usize = 16 * crate::limits::MAX_BODY_BYTES;

pub fn decode_points(rows: &TimeseriesRows) -> Result<Vec<Point<'_>>> {
    require!(rows.r#type == RowsSerializeType::RstFlatBuffer as i32, "points must be a FlatBuffer");
    require!(
        rows.flatbuffer_crc32c == Some(checksum(&rows.rows_data)),
        "the points do not match their CRC-32C"
    );
    let mut reader = Reader { buffer: &rows.rows_data, budget: MAX_BYTES_READ };
    reader.points().ok_or_else(|| Error::malformed("the FlatBuffer of points is damaged"))
}

/// Every `usize` here is a position in the buffer, and `None` means damage.
struct Reader<'a> {
    buffer: &'a [u8],
    budget: usize,
}

impl<'a> Reader<'a> {
    fn points(&mut self) -> Option<Vec<Point<'a>>> {
        let root = self.follow(0)?;
        let mut points = vec![];
        for group in self.children(root, slot::GROUPS)? {
            for row in self.children(group, slot::GROUP_ROWS)? {
                points.push(self.point(group, row)?);
            }
        }
        Some(points)
    }

    fn point(&mut self, group: usize, row: usize) -> Option<Point<'a>> {
        let mut tags = Series::parse_tags(self.text(row, slot::ROW_TAG_TEXT)?).ok()?;
        for tag in self.children(row, slot::ROW_TAGS)? {
            tags.push((self.text(tag, slot::TAG_NAME)?, self.text(tag, slot::TAG_VALUE)?));
        }
        let series =
            Series::new(self.text(group, slot::GROUP_MEASUREMENT)?, self.text(row, slot::ROW_SOURCE)?, tags);
        let time_us = match self.field(row, slot::ROW_TIME)? {
            Some(at) => i64::from_le_bytes(self.array(at)?),
            None => 0,
        };
        let values = self.field(row, slot::ROW_VALUES)??;
        let values = self.follow(values)?;
        Some(Point::new(series, time_us, self.fields(group, values)?))
    }

    /// The k-th field of a type is the k-th element of that type's vector.
    fn fields(&mut self, group: usize, values: usize) -> Option<Vec<(&'a str, Value<'a>)>> {
        let mut longs = self.vector(values, slot::LONGS, 8)?.1.as_chunks().0.iter();
        let mut booleans = self.vector(values, slot::BOOLEANS, 1)?.1.iter();
        let mut doubles = self.vector(values, slot::DOUBLES, 8)?.1.as_chunks().0.iter();
        let mut strings = self.children(values, slot::STRINGS)?.into_iter();
        let mut binaries = self.children(values, slot::BINARIES)?.into_iter();
        let mut types = self.vector(group, slot::GROUP_FIELD_TYPES, 1)?.1.iter();
        let mut fields = vec![];
        for name in self.children(group, slot::GROUP_FIELD_NAMES)? {
            let value = match types.next()? {
                1 => Value::Integer(i64::from_le_bytes(*longs.next()?)),
                2 => Value::Boolean(*booleans.next()? != 0),
                3 => Value::Double(f64::from_le_bytes(*doubles.next()?)),
                4 => Value::String(self.text_at(strings.next()?)?),
                5 => Value::Binary(self.vector(binaries.next()?, slot::BYTES, 1)?.1),
                _ => return None,
            };
            fields.push((self.text_at(name)?, value));
        }
        Some(fields)
    }

    /// The inner `None` is a field that the table leaves out.
    fn field(&mut self, table: usize, slot: u16) -> Option<Option<usize>> {
        let vtable =
            usize::try_from(table as i64 - i64::from(i32::from_le_bytes(self.array(table)?))).ok()?;
        if slot >= u16::from_le_bytes(self.array(vtable)?) {
            return Some(None);
        }
        let offset = u16::from_le_bytes(self.array(vtable + usize::from(slot))?);
        Some((offset != 0).then_some(table + usize::from(offset)))
    }

    /// Where the elements start, and their bytes. An absent vector is empty.
    fn vector(&mut self, table: usize, slot: u16, width: usize) -> Option<(usize, &'a [u8])> {
        let Some(field) = self.field(table, slot)? else { return Some((0, &[])) };
        let at = self.follow(field)?;
        Some((at + 4, self.elements(at, width)?))
    }

    fn children(&mut self, table: usize, slot: u16) -> Option<Vec<usize>> {
        let (start, offsets) = self.vector(table, slot, 4)?;
        (start..start + offsets.len()).step_by(4).map(|at| self.follow(at)).collect()
    }

    fn text(&mut self, table: usize, slot: u16) -> Option<&'a str> {
        str::from_utf8(self.vector(table, slot, 1)?.1).ok()
    }

    fn text_at(&mut self, at: usize) -> Option<&'a str> {
        str::from_utf8(self.elements(at, 1)?).ok()
    }

    fn elements(&mut self, at: usize, width: usize) -> Option<&'a [u8]> {
        let count = u32::from_le_bytes(self.array(at)?) as usize;
        self.bytes(at + 4, count.checked_mul(width)?)
    }

    fn follow(&mut self, at: usize) -> Option<usize> {
        at.checked_add(u32::from_le_bytes(self.array(at)?) as usize)
    }

    fn array<const N: usize>(&mut self, at: usize) -> Option<[u8; N]> {
        self.bytes(at, N)?.try_into().ok()
    }

    fn bytes(&mut self, at: usize, length: usize) -> Option<&'a [u8]> {
        self.budget = self.budget.checked_sub(length)?;
        self.buffer.get(at..)?.get(..length)
    }
}
