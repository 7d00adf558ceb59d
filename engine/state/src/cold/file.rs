//! A cold file: blocks of [records](super::record) in order of their hashes, and then a footer. The footer is an
//! [`envelope`] with each block's place and checksum, a Bloom filter, and the shapes of the entries. It stays in
//! memory, so finding a key takes one read.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use freshet_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::entries::Shapes;
use super::filter::Filter;
use super::record::{Record, UNSTAMPED};
use super::{Disk, DiskFile};
use crate::envelope::{self, Kind};

pub const COLD: Kind = Kind { name: "cold state file", magic: *b"FRCS", version: 1 };

/// A block is closed by the record that takes it past this size. A lookup reads and checks a whole block.
const BLOCK_BYTES: usize = 2 << 10;
const WRITE_BYTES: usize = 256 << 10;

pub(super) struct ColdFile {
    pub content: Arc<dyn DiskFile>,
    pub footer_bytes: u64,
    footer: Footer,
    /// For each shape number in the file, the number that its family now has for that shape.
    pub shape_numbers: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct Footer {
    /// There is at least one.
    blocks: Vec<Block>,
    filter: Filter,
    shapes: Vec<Vec<u8>>,
    /// The latest time of any record.
    written_millis: i64,
    has_unstamped: bool,
}

#[derive(Serialize, Deserialize)]
struct Block {
    first_hash: u64,
    last_hash: u64,
    /// It begins where the block before it ends.
    end: u32,
    checksum: u32,
}

impl ColdFile {
    pub fn open(content: Arc<dyn DiskFile>, sealed_footer: &[u8], shapes: &mut Shapes) -> Result<Self> {
        let footer: Footer =
            postcard::from_bytes(envelope::open(COLD, sealed_footer)?).map_err(|_| COLD.damaged())?;
        let follows = |one: &Block, next: &Block| one.end < next.end && one.last_hash <= next.first_hash;
        if footer.blocks.is_empty() || !footer.blocks.is_sorted_by(follows) {
            return Err(COLD.damaged());
        }
        let shape_numbers =
            footer.shapes.iter().map(|shape| shapes.add_stored(shape)).collect::<Result<_>>()?;
        Ok(Self { content, footer_bytes: sealed_footer.len() as u64, footer, shape_numbers })
    }

    pub fn hashes(&self) -> RangeInclusive<u64> {
        let blocks = &self.footer.blocks;
        blocks[0].first_hash..=blocks[blocks.len() - 1].last_hash
    }

    #[inline]
    pub fn may_contain(&self, hash: u64) -> bool {
        self.footer.filter.may_contain(hash)
    }

    /// The numbers of the blocks that may have some of these hashes.
    pub fn blocks_with(&self, hashes: &RangeInclusive<u64>) -> Range<usize> {
        let blocks = &self.footer.blocks;
        let start = blocks.partition_point(|block| block.last_hash < *hashes.start());
        if hashes.start() == hashes.end() {
            return start
                ..start + blocks[start..].iter().take_while(|it| it.first_hash <= *hashes.end()).count();
        }
        start..blocks.partition_point(|block| block.first_hash <= *hashes.end()).max(start)
    }

    /// Where some blocks lie in the file.
    pub fn span(&self, blocks: &Range<usize>) -> Range<u64> {
        let start = |block: usize| block.checked_sub(1).map_or(0, |before| self.footer.blocks[before].end);
        start(blocks.start).into()..start(blocks.end).into()
    }

    /// Replaces the contents of `buffer` with the records of some blocks.
    pub fn read(&self, blocks: &Range<usize>, buffer: &mut Vec<u8>) -> Result<()> {
        let span = self.span(blocks);
        buffer.resize((span.end - span.start) as usize, 0);
        let mut read_intact = || {
            self.content.read(span.start, buffer)?;
            Ok::<_, Error>(blocks.clone().all(|block| {
                let Range { start, end } = self.span(&(block..block + 1));
                let bytes = &buffer[(start - span.start) as usize..(end - span.start) as usize];
                crc32fast::hash(bytes) == self.footer.blocks[block].checksum
            }))
        };
        if read_intact()? {
            return Ok(());
        }
        self.content.mend()?;
        if read_intact()? { Ok(()) } else { Err(COLD.damaged()) }
    }

    /// The latest time of its records, where those without one count as written at `unstamped_millis`.
    pub fn written_millis(&self, unstamped_millis: i64) -> i64 {
        self.footer.written_millis.max(if self.footer.has_unstamped { unstamped_millis } else { i64::MIN })
    }

    pub fn bytes(&self) -> u64 {
        self.span(&(0..self.footer.blocks.len())).end + self.footer_bytes
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.footer.blocks[..]) + self.footer.filter.memory_bytes()
    }
}

pub(super) struct FileWriter {
    content: Arc<dyn DiskFile>,
    /// The bytes that have not been written yet. They end with the open block.
    pending: Vec<u8>,
    flushed_bytes: usize,
    /// The first hash of the open block, and its place in `pending`.
    open_block: Option<(u64, usize)>,
    blocks: Vec<Block>,
    hashes: Vec<u64>,
    written_millis: i64,
    has_unstamped: bool,
}

impl FileWriter {
    pub fn new(disk: &dyn Disk) -> Result<Self> {
        Ok(Self {
            content: disk.create()?,
            pending: Vec::new(),
            flushed_bytes: 0,
            open_block: None,
            blocks: Vec::new(),
            hashes: Vec::new(),
            written_millis: i64::MIN,
            has_unstamped: false,
        })
    }

    pub fn bytes(&self) -> usize {
        self.flushed_bytes + self.pending.len()
    }

    #[inline]
    pub fn add(&mut self, record: &Record) -> Result<()> {
        let (_, start) = *self.open_block.get_or_insert((record.hash, self.pending.len()));
        record.write(&mut self.pending);
        if self.hashes.last() != Some(&record.hash) {
            self.hashes.push(record.hash);
        }
        self.written_millis = self.written_millis.max(record.written_millis);
        self.has_unstamped |= record.written_millis == UNSTAMPED && !record.entries.is_empty();
        if self.pending.len() - start >= BLOCK_BYTES { self.close_block() } else { Ok(()) }
    }

    fn close_block(&mut self) -> Result<()> {
        let Some(((first_hash, start), &last_hash)) = self.open_block.take().zip(self.hashes.last()) else {
            return Ok(());
        };
        let end = u32::try_from(self.bytes()).map_err(|_| {
            Error::user("one group's state is over 4 GiB, which is too large to go to disk")
                .with_hint("group by more columns, or by a window")
        })?;
        self.blocks.push(Block {
            first_hash,
            last_hash,
            end,
            checksum: crc32fast::hash(&self.pending[start..]),
        });
        if self.pending.len() >= WRITE_BYTES {
            self.content.append(&self.pending)?;
            self.flushed_bytes += self.pending.len();
            self.pending.clear();
        }
        Ok(())
    }

    /// It must have been given a record.
    pub fn finish(mut self, shapes: &Shapes) -> Result<ColdFile> {
        self.close_block()?;
        self.blocks.shrink_to_fit();
        let Self { content, mut pending, blocks, hashes, written_millis, has_unstamped, .. } = self;
        let (filter, shapes) = (Filter::of(&hashes), shapes.to_stored()?);
        let footer = Footer { blocks, filter, shapes, written_millis, has_unstamped };
        let encoded =
            postcard::to_extend(&footer, Vec::new()).map_err(|error| Error::internal(error.to_string()))?;
        let sealed = envelope::seal(COLD, &encoded);
        pending.extend_from_slice(&sealed);
        content.append(&pending)?;
        let shape_numbers = (0..footer.shapes.len()).collect();
        Ok(ColdFile { content, footer_bytes: sealed.len() as u64, footer, shape_numbers })
    }
}
