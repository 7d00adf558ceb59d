//! How much of a split may have reached the job, which decides whether a changed file can be read on.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

/// A line added or removed earlier in the file would shift these bytes, and so change their hash.
const MARK_BYTES: u64 = 4 << 10;
/// Bounds what a trail holds through a long stretch with no row.
const MAX_TRAIL_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Given {
    Nothing,
    /// The lines before the byte `end`, with the hash of their last bytes.
    Lines {
        end: u64,
        hash: u64,
    },
    /// Rows that could not be told again in a changed file.
    Unmarked,
}

impl Given {
    /// A resumed reader first goes over rows that were given before, perhaps in shorter chunks.
    pub fn extended_by(self, next: Self) -> Self {
        match (self, next) {
            (Self::Lines { end: old, .. }, Self::Lines { end, .. }) if end < old => self,
            (Self::Unmarked, _) => self,
            _ => next,
        }
    }
}

/// The bytes whose hash marks the lines before `end`.
pub fn marked_bytes(end: u64) -> Range<u64> {
    end.saturating_sub(MARK_BYTES)..end
}

/// The latest blocks of a text.
pub struct Trail {
    blocks: VecDeque<Bytes>,
    held: Range<u64>,
}

impl Trail {
    pub fn starting_at(offset: u64) -> Self {
        Self { blocks: VecDeque::new(), held: offset..offset }
    }

    /// The offset of the next block.
    pub fn end(&self) -> u64 {
        self.held.end
    }

    pub fn push(&mut self, block: Bytes) {
        self.forget_before(self.held.end.saturating_sub(MAX_TRAIL_BYTES));
        self.held.end += block.len() as u64;
        self.blocks.push_back(block);
    }

    /// Marks the lines before `end`, which never goes back. A last line with no line break could yet grow.
    pub fn mark(&mut self, end: u64) -> Given {
        let wanted = marked_bytes(end);
        self.forget_before(wanted.start);
        if wanted.start < self.held.start || end > self.held.end {
            return Given::Unmarked;
        }
        let (mut hasher, mut offset, mut last) = (Xxh3Default::new(), self.held.start, None);
        for block in &self.blocks {
            let within = |at: u64| at.saturating_sub(offset).min(block.len() as u64) as usize;
            let part = &block[within(wanted.start)..within(end)];
            hasher.update(part);
            last = part.last().or(last);
            offset += block.len() as u64;
        }
        if last == Some(&b'\n') { Given::Lines { end, hash: hasher.digest() } } else { Given::Unmarked }
    }

    fn forget_before(&mut self, offset: u64) {
        while let Some(block) =
            self.blocks.pop_front_if(|block| self.held.start + block.len() as u64 <= offset)
        {
            self.held.start += block.len() as u64;
        }
    }
}
