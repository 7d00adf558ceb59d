//! Encodes points as a FlatBuffer, a group for each as Alibaba's SDKs do.

use bytes::Bytes;
use flatbuffers::{FlatBufferBuilder, Push, UnionWIPOffset, WIPOffset};

use super::{FieldType, Point, checksum, slot};
use crate::Value;
use crate::proto::{RowsSerializeType, TimeseriesRows};

type Offset = WIPOffset<UnionWIPOffset>;

/// Encodes points that pass [`Point::check`].
pub fn encode_points<'a>(points: impl IntoIterator<Item = &'a Point<'a>>) -> TimeseriesRows {
    let mut writer = Writer { builder: FlatBufferBuilder::with_capacity(16 << 10), children: vec![] };
    let groups = writer.vector(points, Writer::group);
    let root = writer.table([(slot::GROUPS, Some(groups))]);
    writer.builder.finish_minimal(root);
    let (buffer, start) = writer.builder.collapse();
    let rows_data = Bytes::from(buffer).slice(start..);
    TimeseriesRows {
        r#type: RowsSerializeType::RstFlatBuffer.into(),
        flatbuffer_crc32c: Some(checksum(&rows_data)),
        rows_data,
    }
}

struct Writer {
    builder: FlatBufferBuilder<'static>,
    /// A stack of the elements of the vectors being built.
    children: Vec<Offset>,
}

impl Writer {
    fn group(&mut self, point: &Point) -> Offset {
        let measurement = self.text(point.series.measurement);
        let names = self.vector(point.fields(), |writer, field| writer.text(field.0));
        let types = self.scalars(point, |value| FieldType::of(value).map(|field_type| field_type as i8));
        let rows = self.vector([point], Self::row);
        self.table([
            (slot::GROUP_MEASUREMENT, Some(measurement)),
            (slot::GROUP_FIELD_NAMES, Some(names)),
            (slot::GROUP_FIELD_TYPES, types),
            (slot::GROUP_ROWS, Some(rows)),
        ])
    }

    fn row(&mut self, point: &Point) -> Offset {
        let tags = self.vector(point.series.tags(), |writer, (name, value)| {
            let slots =
                [(slot::TAG_NAME, Some(writer.text(name))), (slot::TAG_VALUE, Some(writer.text(value)))];
            writer.table(slots)
        });
        let slots = [
            (slot::ROW_SOURCE, self.text(point.series.source)),
            (slot::ROW_TAG_TEXT, self.text("")),
            (slot::ROW_VALUES, self.values(point)),
            (slot::ROW_TAGS, tags),
        ];
        let start = self.builder.start_table();
        self.builder.push_slot_always(slot::ROW_TIME, point.time_us);
        slots.into_iter().for_each(|(slot, offset)| self.builder.push_slot_always(slot, offset));
        self.builder.end_table(start).as_union_value()
    }

    fn values(&mut self, point: &Point) -> Offset {
        /// Picks out the values of one variant.
        macro_rules! only {
            ($variant:ident) => {
                |value| if let Value::$variant(inner) = value { Some(inner) } else { None }
            };
        }
        let values = || point.fields().iter().map(|field| field.1);
        let (strings, binaries) = (values().filter_map(only!(String)), values().filter_map(only!(Binary)));
        let slots = [
            (slot::LONGS, self.scalars(point, only!(Integer))),
            (slot::BOOLEANS, self.scalars(point, only!(Boolean))),
            (slot::DOUBLES, self.scalars(point, only!(Double))),
            (slot::STRINGS, strings.clone().next().map(|_| self.vector(strings, Self::text))),
            (slot::BINARIES, binaries.clone().next().map(|_| self.vector(binaries, Self::binary))),
        ];
        self.table(slots)
    }

    fn text(&mut self, text: &str) -> Offset {
        self.builder.create_string(text).as_union_value()
    }

    fn binary(&mut self, bytes: &[u8]) -> Offset {
        let bytes = self.builder.create_vector(bytes).as_union_value();
        self.table([(slot::BYTES, Some(bytes))])
    }

    /// The vector of what `pick` finds in the fields, unless it finds nothing.
    fn scalars<'a, T: Push + 'static>(
        &mut self,
        point: &Point<'a>,
        pick: impl Fn(Value<'a>) -> Option<T>,
    ) -> Option<Offset> {
        let picked = || point.fields().iter().filter_map(|field| pick(field.1));
        let count = Some(picked().count()).filter(|&count| count > 0)?;
        self.builder.start_vector::<T>(count);
        for item in picked().rev() {
            self.builder.push(item);
        }
        Some(self.builder.end_vector::<T>(count).as_union_value())
    }

    fn vector<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> Offset,
    ) -> Offset {
        let first = self.children.len();
        for item in items {
            let child = write(self, item);
            self.children.push(child);
        }
        self.builder.create_vector_from_iter(self.children.drain(first..)).as_union_value()
    }

    fn table<const N: usize>(&mut self, slots: [(u16, Option<Offset>); N]) -> Offset {
        let start = self.builder.start_table();
        for (slot, offset) in slots {
            if let Some(offset) = offset {
                self.builder.push_slot_always(slot, offset);
            }
        }
        self.builder.end_table(start).as_union_value()
    }
}
