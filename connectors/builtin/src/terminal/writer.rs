//! Decides when a query's rows are shown: as they come, or folded at the end.

use std::collections::HashMap;
use std::mem;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_core::connector::{Barrier, SinkWriter, TableDefinition, Write};
use freshet_core::{Batch, Changelog, Result, Watermark};

use super::grid::{Column, Grid, printable};
use crate::cells::Cells;
use crate::output::Output;

/// How many rows of a bounded result are seen before the columns' widths are chosen.
const SAMPLE_ROWS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Each row, once this many have come.
    Rows { held_back: usize },
    /// Each change, with its kind in an `op` column.
    Changes,
    /// The rows that are left at the end.
    FinalTable,
}

impl Mode {
    pub fn of(write: &Write) -> Self {
        match (write.changelog, write.bounded) {
            (Changelog::InsertOnly, true) => Self::Rows { held_back: SAMPLE_ROWS },
            (Changelog::InsertOnly, false) => Self::Rows { held_back: 0 },
            (_, true) => Self::FinalTable,
            (_, false) => Self::Changes,
        }
    }
}

type Row = Vec<String>;

pub struct TerminalWriter {
    mode: Mode,
    cells: Cells,
    grid: Grid,
    output: Output,
    rows_seen: usize,
    undrawn: Vec<Row>,
    /// Each row of the final table so far, and when each of its copies came.
    live: HashMap<Row, Vec<usize>>,
}

impl TerminalWriter {
    pub fn new(definition: &TableDefinition, mode: Mode, output: Output) -> Result<Self> {
        let op = (mode == Mode::Changes).then(|| Column::new("op", false));
        let columns =
            definition.columns.iter().map(|field| Column::new(&field.name, field.ty.kind.is_numeric()));
        Ok(Self {
            mode,
            cells: Cells::new(definition)?,
            grid: Grid::new(op.into_iter().chain(columns).collect()),
            output,
            rows_seen: 0,
            undrawn: Vec::new(),
            live: HashMap::new(),
        })
    }

    /// A change log that starts midway takes back rows that it never gave, which leaves the table as it is.
    fn retract(&mut self, row: &Row) {
        if let Some(copies) = self.live.get_mut(row) {
            copies.pop();
            if copies.is_empty() {
                self.live.remove(row);
            }
        }
    }

    fn final_table(&mut self) -> Vec<Row> {
        let copies =
            |(row, arrivals): (Row, Vec<usize>)| arrivals.into_iter().map(move |at| (at, row.clone()));
        let mut rows: Vec<_> = self.live.drain().flat_map(copies).collect();
        rows.sort_unstable();
        rows.into_iter().map(|(_, row)| row).collect()
    }

    async fn draw(&mut self) -> Result<()> {
        let text = self.grid.draw(&mem::take(&mut self.undrawn));
        self.output.write(text).await
    }
}

#[async_trait]
impl SinkWriter for TerminalWriter {
    async fn write(&mut self, batch: Batch) -> Result<()> {
        let columns = self.cells.of(&batch)?;
        for (position, kind) in batch.kinds().enumerate() {
            let op = (self.mode == Mode::Changes).then(|| kind.symbol());
            let values = columns.iter().map(|column| column.get(position).unwrap_or("<NULL>"));
            let row = op.into_iter().chain(values).map(printable).collect();
            match self.mode {
                Mode::FinalTable if kind.is_retraction() => self.retract(&row),
                Mode::FinalTable => self.live.entry(row).or_default().push(self.rows_seen),
                Mode::Rows { .. } | Mode::Changes => self.undrawn.push(row),
            }
            self.rows_seen += 1;
        }
        let is_sampling = matches!(self.mode, Mode::Rows { held_back } if self.rows_seen < held_back);
        if is_sampling || self.undrawn.is_empty() { Ok(()) } else { self.draw().await }
    }

    async fn prepare(&mut self, barrier: Barrier, _: Watermark) -> Result<Bytes> {
        if barrier.is_last {
            let rows = self.final_table();
            self.undrawn.extend(rows);
            self.draw().await?;
            self.output.write(self.grid.rule()).await?;
        }
        self.output.flush().await?;
        Ok(Bytes::new())
    }
}

#[cfg(test)]
mod tests {
    use freshet_core::RowKind::{Delete, Insert, UpdateAfter, UpdateBefore};

    use super::*;
    use crate::testing::{changes, people, shown};

    async fn lines(mode: Mode, batches: impl IntoIterator<Item = Batch>) -> Vec<String> {
        let text = shown(|output| TerminalWriter::new(&people(), mode, output).unwrap(), batches).await;
        text.lines().map(str::to_owned).collect()
    }

    #[tokio::test]
    async fn a_bounded_result_fits_its_widest_value() {
        let batches = [changes(&[(Insert, 1, Some("北京"))]), changes(&[(Insert, 100, Some("a\n\x1b"))])];
        let expected = [
            "+-----+-----------+",
            "|  id | name      |",
            "+-----+-----------+",
            "|   1 | 北京      |",
            "| 100 | a\\n\\u{1b} |",
            "+-----+-----------+",
        ];
        assert_eq!(lines(Mode::Rows { held_back: SAMPLE_ROWS }, batches).await, expected);
    }

    #[tokio::test]
    async fn updates_are_folded_or_shown_one_by_one() {
        let batch = changes(&[
            (Insert, 1, Some("a")),
            (Insert, 2, None),
            (Insert, 2, None),
            (UpdateBefore, 1, Some("a")),
            (UpdateAfter, 1, Some("b")),
            (Delete, 2, None),
        ]);
        assert_eq!(
            lines(Mode::FinalTable, [batch.clone()]).await[3..5],
            ["|  2 | <NULL> |", "|  1 | b      |"]
        );
        assert_eq!(
            lines(Mode::Changes, [batch]).await[6..8],
            ["| -U |  1 | a      |", "| +U |  1 | b      |"]
        );
    }

    #[tokio::test]
    async fn an_empty_result_shows_its_columns() {
        assert_eq!(lines(Mode::FinalTable, []).await[1], "| id | name |");
    }
}
