//! One reader's splits, each with its own watermark.
//!
//! The split that is furthest behind in event time is read first, and one that waits its turn holds time at its
//! first rows. So reading many files makes no row late, and windows close as early as they can.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use arrow_arith::aggregate::{max, min};
use freshet_core::connector::{ChunkStream, Split};
use freshet_core::{Batch, Result, Watermark};
use freshet_proto::internal::SplitState;
use freshet_sql::SourceNode;
use futures::{StreamExt, TryStreamExt, stream};

use super::watermarks;

/// Several splits are open when reads are slow or their times overlap, as far as these limits allow.
const MAX_OPEN: usize = 32;
const READ_AHEAD_BYTES: u64 = 64 << 20;
/// What a large split is taken to hold in memory.
const BYTES_PER_OPEN_SPLIT: u64 = 16 << 20;

pub struct Splits {
    source: SourceNode,
    /// By watermark, and then in the order found.
    waiting: VecDeque<SplitState>,
    open: Vec<Open>,
    /// Since the last snapshot.
    finished: Vec<SplitState>,
    /// The furthest that any split has come.
    furthest: Watermark,
}

struct Open {
    state: SplitState,
    chunks: ChunkStream,
}

fn watermark_of(split: &SplitState) -> Watermark {
    split.watermark.map_or(Watermark::START, Watermark)
}

/// Gives each split that has no watermark yet that of its first rows.
pub async fn peek_all(source: SourceNode, splits: Vec<SplitState>) -> Result<Vec<SplitState>> {
    let Some(expression) = &source.watermark else { return Ok(splits) };
    let peek = |mut split: SplitState| async {
        if split.watermark.is_none()
            && let Some(first_rows) = source.source.peek(&Split::from(&split)).await?
        {
            split.watermark = min(&watermarks(expression, &first_rows)?);
        }
        Ok(split)
    };
    stream::iter(splits).map(peek).buffered(MAX_OPEN).try_collect().await
}

impl Splits {
    pub fn new(source: &SourceNode, finished: Vec<SplitState>) -> Self {
        Self {
            source: source.clone(),
            waiting: VecDeque::new(),
            open: Vec::new(),
            finished,
            furthest: Watermark::START,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.waiting.is_empty()
    }

    pub fn add(&mut self, splits: Vec<SplitState>) {
        for split in splits {
            if split.size.is_none() { self.start(split) } else { self.waiting.push_back(split) }
        }
        let waiting = self.waiting.make_contiguous();
        if self.source.source.is_ordered() {
            // The order stays, so each split holds time for those behind it too.
            (1..waiting.len()).rev().for_each(|at| {
                waiting[at - 1].watermark = waiting[at - 1].watermark.min(waiting[at].watermark)
            });
        }
        waiting.sort_by_key(watermark_of);
    }

    fn start(&mut self, state: SplitState) {
        self.open.push(Open { chunks: self.source.source.read(&Split::from(&state)), state });
    }

    /// Opens the next waiting split, if there is room.
    fn start_next(&mut self) -> bool {
        let sizes = || self.open.iter().filter_map(|open| open.state.size);
        let held: u64 = sizes().map(|size| size.min(BYTES_PER_OPEN_SPLIT)).sum();
        let most = if self.source.source.is_ordered() { 1 } else { MAX_OPEN };
        let has_room = sizes().count() < most && held < READ_AHEAD_BYTES;
        self.waiting.pop_front_if(|_| has_room).map(|split| self.start(split)).is_some()
    }

    /// The next rows, or `None` if there is no split left.
    pub fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Option<Batch>>> {
        self.line_up();
        let mut next = 0;
        while next < self.open.len() || self.start_next() {
            match self.open[next].chunks.poll_next_unpin(context)? {
                Poll::Pending => next += 1,
                Poll::Ready(None) => {
                    self.finished.push(self.open.remove(next).state);
                    self.line_up();
                    next = 0;
                }
                Poll::Ready(Some(chunk)) => {
                    // To the back, so that splits at the same time take turns.
                    let mut open = self.open.remove(next);
                    open.state.position = chunk.position;
                    if let Some(expression) = &self.source.watermark {
                        open.state.watermark =
                            open.state.watermark.max(max(&watermarks(expression, &chunk.batch)?));
                        self.furthest = self.furthest.max(watermark_of(&open.state));
                    }
                    self.open.push(open);
                    return Poll::Ready(Ok(Some(chunk.batch)));
                }
            }
        }
        if self.is_empty() { Poll::Ready(Ok(None)) } else { Poll::Pending }
    }

    /// Puts the open splits in the order in which to ask them, with the earliest of all among them.
    fn line_up(&mut self) {
        let earliest_open = self.open.iter().map(|open| watermark_of(&open.state)).min();
        if self
            .waiting
            .front()
            .is_some_and(|first| earliest_open.is_none_or(|open| watermark_of(first) < open))
        {
            self.start_next();
        }
        self.open.sort_by_key(|open| watermark_of(&open.state));
    }

    /// That of the slowest split. Nothing passes before some rows have, so a peek alone makes no row late.
    pub fn watermark(&self) -> Watermark {
        let held = self.open.iter().map(|open| &open.state).chain(self.waiting.front()).map(watermark_of);
        held.fold(self.furthest, Ord::min)
    }

    /// The splits still to be read, and those finished since the last call.
    pub fn snapshot(&mut self) -> (Vec<SplitState>, Vec<SplitState>) {
        let unfinished = self.open.iter().map(|open| &open.state).chain(&self.waiting).cloned().collect();
        (unfinished, std::mem::take(&mut self.finished))
    }
}
