//! Draws a table a few rows at a time, without knowing the rows to come.

use std::iter::repeat_n;

use freshet_core::printable;
use unicode_width::UnicodeWidthStr;

/// No column is padded beyond this, so that one long value does not make every line long.
const MAX_PADDED_WIDTH: usize = 80;

pub struct Column {
    name: String,
    is_right_aligned: bool,
    width: usize,
}

impl Column {
    pub fn new(name: &str, is_right_aligned: bool) -> Self {
        let name = printable(name);
        Self { width: name.width(), name, is_right_aligned }
    }
}

/// Columns widen to fit later rows, and never cut a value short.
pub struct Grid {
    columns: Vec<Column>,
    has_header: bool,
}

impl Grid {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, has_header: false }
    }

    /// The lines of `rows`, whose cells are [`printable`]; the first time, with the header above them.
    pub fn draw(&mut self, rows: &[Vec<String>]) -> String {
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            let width = &mut self.columns[column].width;
            *width = cell.width().min(MAX_PADDED_WIDTH).max(*width);
        }
        let mut text = String::new();
        if !std::mem::replace(&mut self.has_header, true) {
            text += &self.rule();
            self.draw_row(self.columns.iter().map(|column| &column.name), &mut text);
            text += &self.rule();
        }
        rows.iter().for_each(|row| self.draw_row(row.iter(), &mut text));
        text
    }

    pub fn rule(&self) -> String {
        self.columns.iter().map(|column| format!("+{}", "-".repeat(column.width + 2))).collect::<String>()
            + "+\n"
    }

    fn draw_row<'a>(&self, cells: impl Iterator<Item = &'a String>, text: &mut String) {
        for (column, cell) in self.columns.iter().zip(cells) {
            let padding = column.width.saturating_sub(cell.width());
            let before = if column.is_right_aligned { padding } else { 0 };
            text.push('|');
            text.extend(repeat_n(' ', before + 1));
            text.push_str(cell);
            text.extend(repeat_n(' ', padding - before + 1));
        }
        text.push_str("|\n");
    }
}
