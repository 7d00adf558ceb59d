//! State files: deltas as an Arrow IPC stream, in an [`envelope`].

use std::collections::HashSet;
use std::ops::Range;

use arrow_array::BooleanArray;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use freshet_core::Result;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use crate::envelope::{self, Kind};
use crate::{Delta, KeyGroup};

const STATE: Kind = Kind { name: "state file", magic: *b"FRST", version: 1 };

/// The file for one table's deltas, or `None` if they have no rows.
pub fn write(deltas: &[Delta]) -> Result<Option<Vec<u8>>> {
    let mut deltas = deltas.iter().filter(|delta| delta.rows() > 0).peekable();
    let Some(first) = deltas.peek() else { return Ok(None) };
    let schema = first.0.schema();
    let file = envelope::seal_with(STATE, |out| {
        let mut writer = StreamWriter::try_new(out, &schema)?;
        for delta in deltas {
            writer.write(&delta.trimmed()?)?;
        }
        Ok(writer.finish()?)
    });
    file.map(Some)
}

/// A file's deltas, in order, cut down to some key groups.
pub fn read(file: &[u8], groups: &Range<KeyGroup>) -> Result<Vec<Delta>> {
    let reader = StreamReader::try_new(envelope::open(STATE, file)?, None)?;
    reader.map(|batch| Delta(batch?).within(groups)).collect()
}

/// Keeps the last word on each key. If the deltas begin the table's history, a removal has nothing left to hide.
pub fn merge(deltas: &[Delta], begins_history: bool) -> Result<Vec<Delta>> {
    let mut seen = HashSet::with_hasher(Xxh3DefaultBuilder);
    let mut merged = Vec::new();
    for delta in deltas.iter().rev() {
        let newest = deltas[deltas.len() - 1].0.schema();
        let is_last_word: BooleanArray = delta.keys().map(|(_, key)| Some(seen.insert(key))).collect();
        if !(begins_history && delta.is_removals()) {
            merged.push(delta.conform(newest)?.filter(&is_last_word)?);
        }
    }
    compact(merged)
}

/// Joins small deltas, so that a file merged many times does not become a heap of tiny batches. No key stands
/// twice, so their order no longer matters.
fn compact(deltas: Vec<Delta>) -> Result<Vec<Delta>> {
    let mut compacted = Vec::new();
    for removals in [true, false] {
        let mut alike =
            deltas.iter().filter(|delta| delta.rows() > 0 && delta.is_removals() == removals).peekable();
        while let Some(schema) = alike.peek().map(|delta| delta.0.schema()) {
            let mut rows = 0;
            let run = std::iter::from_fn(|| {
                alike.next_if(|_| rows < Delta::MAX_ROWS).inspect(|d| rows += d.rows())
            });
            compacted.push(Delta(arrow_select::concat::concat_batches(&schema, run.map(|delta| &delta.0))?));
        }
    }
    Ok(compacted)
}
