//! Writing rows as CSV, with quotes where Flink puts them.

use freshet_core::text::{write_decimal, write_decimal_scientific};
use freshet_core::{Batch, Error, Result};
use memchr::memmem;

use super::Csv;
use super::syntax::Class;
use crate::cells::{Cells, Style, Typed};
use crate::scalar::excerpt;
use crate::simd::find;

/// Flink quotes any longer text without looking at it.
const LONGEST_UNQUOTED: usize = 24;

pub(super) fn write(csv: &Csv, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
    let columns = Cells::of_columns(&csv.columns, batch.columns());
    let writer = Writer::new(csv);
    let mut text = Vec::new();
    for row in 0..batch.rows() {
        let start = out.len();
        for (cells, column) in columns.iter().zip(csv.columns.iter()) {
            let written = writer.field(cells, row, &mut text, out);
            written.map_err(|error| error.within(format_args!("column `{}`", column.name)))?;
            out.push(csv.syntax.delimiter);
        }
        out.truncate(out.len() - usize::from(!columns.is_empty()));
        // A blank line would be skipped when it is read.
        if let Some(quote) = csv.syntax.quote.filter(|_| out.len() == start) {
            out.extend([quote; 2]);
        }
        out.push(b'\n');
    }
    Ok(())
}

struct Writer<'a> {
    csv: &'a Csv,
    style: Style,
    null: &'a [u8],
    /// Short text with no byte up to this one needs no quotes.
    last_unsafe_byte: u8,
    /// False where a mark such as `.` could be part of a number or a boolean.
    numbers_are_safe: bool,
    /// Set where it is known that a timestamp needs quotes, for its space, and nothing escaped.
    timestamp_quote: Option<u8>,
}

impl<'a> Writer<'a> {
    fn new(csv: &'a Csv) -> Self {
        let syntax = &csv.syntax;
        let mut marks = [Some(syntax.delimiter), syntax.quote, syntax.escape].into_iter().flatten();
        Self {
            csv,
            style: Style {
                separator: b' ',
                write_decimal: if csv.scientific_decimals {
                    write_decimal_scientific
                } else {
                    write_decimal_trimmed
                },
            },
            timestamp_quote: syntax.quote.filter(|&quote| quote == b'"' && syntax.escape.is_none()),
            null: csv.null_literal.as_deref().unwrap_or_default().as_bytes(),
            last_unsafe_byte: syntax.delimiter.max(syntax.quote.unwrap_or(0)).max(b'\r'),
            numbers_are_safe: !marks.any(|mark| mark.is_ascii_alphanumeric() || b"+-.".contains(&mark)),
        }
    }

    #[inline]
    fn field(&self, cells: &Cells, row: usize, text: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        text.clear();
        match &cells.values {
            _ if cells.is_null(row) => out.extend_from_slice(self.null),
            Typed::Text(values) => self.text(values.value(row).as_bytes(), out)?,
            _ if self.numbers_are_safe && cells.is_bare(row) => cells.write_text(row, self.style, out),
            Typed::Timestamp { .. } if let Some(quote) = self.timestamp_quote => {
                out.push(quote);
                cells.write_text(row, self.style, out);
                out.push(quote);
            }
            values => {
                match values {
                    Typed::Array(offsets, items) => {
                        self.items(offsets.items(row).map(|item| (&**items, item)), text)?
                    }
                    Typed::Row(fields) => self.items(fields.iter().map(|field| (field, row)), text)?,
                    _ => cells.write_text(row, self.style, text),
                }
                self.text(text, out)?;
            }
        }
        Ok(())
    }

    fn items<'c>(
        &self,
        items: impl Iterator<Item = (&'c Cells<'c>, usize)>,
        text: &mut Vec<u8>,
    ) -> Result<()> {
        let delimiter = self.csv.item_delimiter.as_bytes();
        for (position, (cells, row)) in items.enumerate() {
            text.extend_from_slice(if position > 0 { delimiter } else { b"" });
            let start = text.len();
            if cells.is_null(row) {
                text.extend_from_slice(self.null)
            } else {
                cells.write_text(row, self.style, text)
            }
            if memmem::find(&text[start..], delimiter).is_some() {
                return Err(unreadable(&text[start..], "choose another 'csv.array-element-delimiter'"));
            }
        }
        Ok(())
    }

    #[inline]
    fn text(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let Some(quote) = self.csv.syntax.quote else { return self.text_without_quotes(text, out) };
        let escape = self.csv.syntax.escape.unwrap_or(quote);
        let is_unsafe = |&byte: &u8| byte <= self.last_unsafe_byte || byte == escape;
        let is_long = text.len() > LONGEST_UNQUOTED
            && (text.len() > 3 * LONGEST_UNQUOTED || utf16_length(text) > LONGEST_UNQUOTED);
        if !is_long && !text.iter().any(is_unsafe) && !self.looks_like_comment(text) {
            out.extend_from_slice(text);
            return Ok(());
        }
        out.push(quote);
        let mut start = 0;
        while let Some(mark) = find(text, start, [quote, escape]) {
            out.extend_from_slice(&text[start..=mark]);
            out.push(text[mark]);
            start = mark + 1;
        }
        out.extend_from_slice(&text[start..]);
        out.push(quote);
        Ok(())
    }

    fn text_without_quotes(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let syntax = &self.csv.syntax;
        for (position, &byte) in text.iter().enumerate() {
            let class = syntax.class(byte);
            if matches!(class, Class::Delimiter | Class::LineBreak | Class::Escape)
                || (class, position) == (Class::Hash, 0)
            {
                let hint = "set 'csv.escape-character', or remove 'csv.disable-quote-character'";
                out.push(syntax.escape.ok_or_else(|| unreadable(text, hint))?);
            }
            out.push(byte);
        }
        Ok(())
    }

    fn looks_like_comment(&self, text: &[u8]) -> bool {
        self.csv.syntax.allows_comments && text.starts_with(b"#")
    }
}

fn write_decimal_trimmed(out: &mut Vec<u8>, mut units: i128, mut scale: u8) {
    while scale > 0 && units % 10 == 0 {
        (units, scale) = (units / 10, scale - 1);
    }
    write_decimal(out, units, scale);
}

fn utf16_length(text: &[u8]) -> usize {
    text.iter().map(|byte| usize::from(byte & 0xc0 != 0x80) + usize::from(*byte >= 0xf0)).sum()
}

#[cold]
fn unreadable(text: &[u8], hint: &str) -> Error {
    let text = excerpt(&String::from_utf8_lossy(text));
    Error::user(format!("{text} holds a delimiter, so it could not be read back")).with_hint(hint)
}
