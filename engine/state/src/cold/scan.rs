//! Reads several runs together, in order of their hashes.

use std::ops::Range;

use freshet_core::Result;

use super::file::ColdFile;
use super::record::Record;
use super::run::Run;

const BLOCKS_PER_READ: usize = 64;
const BYTES_PER_READ: u64 = 256 << 10;

pub(super) struct Scan {
    /// Those of the runs that have records left, oldest first.
    cursors: Vec<Cursor>,
    /// The hash whose records are being taken. Those that a later record replaces have been skipped.
    current: Option<u64>,
}

struct Cursor {
    run: Run,
    /// The position of the file that `buffer` comes from, and its blocks that are still to be read.
    file: usize,
    blocks: Range<usize>,
    buffer: Vec<u8>,
    /// The next record: its place in `buffer`, its hash, and whether it replaces older ones.
    place: Range<usize>,
    hash: u64,
    replaces: bool,
}

impl Cursor {
    fn start(run: Run) -> Result<Option<Self>> {
        let Some(blocks) = run.files.first().map(|file| file.blocks_with(&run.visible)) else {
            return Ok(None);
        };
        let mut cursor =
            Self { run, file: 0, blocks, buffer: Vec::new(), place: 0..0, hash: 0, replaces: false };
        Ok(cursor.advance()?.then_some(cursor))
    }

    /// Moves to the next visible record, and returns whether there is one.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        while self.place.end < self.buffer.len() || self.refill()? {
            let mut rest = &self.buffer[self.place.end..];
            Record { hash: self.hash, replaces: self.replaces, .. } = Record::take(&mut rest)?;
            self.place = self.place.end..self.buffer.len() - rest.len();
            if self.hash >= *self.run.visible.start() {
                return Ok(self.hash <= *self.run.visible.end());
            }
        }
        Ok(false)
    }

    fn refill(&mut self) -> Result<bool> {
        while self.blocks.is_empty() {
            self.file += 1;
            let Some(file) = self.run.files.get(self.file) else { return Ok(false) };
            self.blocks = file.blocks_with(&self.run.visible);
        }
        let (file, start) = (&self.run.files[self.file], self.blocks.start);
        let fits = |&end: &usize| {
            let span = file.span(&(start..end));
            span.end - span.start <= BYTES_PER_READ
        };
        let end = (start + 1..=self.blocks.end.min(start + BLOCKS_PER_READ)).rfind(fits).unwrap_or(start + 1);
        file.read(&(start..end), &mut self.buffer)?;
        (self.blocks.start, self.place) = (end, 0..0);
        Ok(true)
    }
}

impl Scan {
    /// `runs` are oldest first.
    pub fn new(runs: impl IntoIterator<Item = Run>) -> Result<Self> {
        let cursors = runs.into_iter().filter_map(|run| Cursor::start(run).transpose());
        Ok(Self { cursors: cursors.collect::<Result<_>>()?, current: None })
    }

    /// The hash of the next record.
    #[inline]
    pub fn peek(&self) -> Option<u64> {
        self.cursors.iter().map(|cursor| cursor.hash).min()
    }

    /// Passes the next record to `visit`, with its file. `hash` must be what [`Self::peek`] gave. The records of a
    /// hash come oldest first, beginning with the last one that replaces.
    #[inline]
    pub fn take(&mut self, hash: u64, visit: impl FnOnce(Record, &ColdFile) -> Result<()>) -> Result<()> {
        if self.current.replace(hash) != Some(hash) {
            self.skip_replaced(hash)?;
        }
        let at = self.cursors.iter().position(|cursor| cursor.hash == hash).expect("the hash was peeked");
        let cursor = &mut self.cursors[at];
        let mut record = Record::take(&mut &cursor.buffer[cursor.place.clone()])?;
        record.written_millis = cursor.run.written_millis(&record);
        visit(record, &cursor.run.files[cursor.file])?;
        if !cursor.advance()? {
            self.cursors.remove(at);
        }
        Ok(())
    }

    #[inline]
    fn skip_replaced(&mut self, hash: u64) -> Result<()> {
        let replacing = self.cursors.iter().rposition(|cursor| cursor.hash == hash && cursor.replaces);
        for older in (0..replacing.unwrap_or(0)).rev() {
            while self.cursors[older].hash == hash {
                if !self.cursors[older].advance()? {
                    self.cursors.remove(older);
                    break;
                }
            }
        }
        Ok(())
    }
}
