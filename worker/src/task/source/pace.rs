//! Keeps the readers that feed the same operators level in event time, so that state which waits for the slowest of
//! them stays small. It looks at one worker, which has a reader of every source that it has a slot for.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use freshet_core::{BATCH_ROWS, Watermark};
use parking_lot::Mutex;

use crate::metrics::Meter;

/// Below this much state, readers run freely: files that follow each other in time can then be read side by side.
const FREE_STATE_BYTES: u64 = 16 << 20;
/// How far a reader may be ahead of the slowest. It is in rows, as a span of event time may hold any number.
const LEAD_ROWS: u64 = 16 * BATCH_ROWS as u64;
/// A reader that has had nothing to read for this long is not waited for, as waiting would not help it along.
const QUIET: Duration = Duration::from_secs(1);

/// One reader's place in its group.
pub struct Pace {
    group: Arc<Mutex<Group>>,
    index: usize,
    /// The batches that it has read beyond the slowest reader: the watermark after each, and its rows.
    lead: VecDeque<(Watermark, u64)>,
    lead_rows: u64,
}

#[derive(Default)]
struct Group {
    readers: Vec<Reader>,
    /// Of the operators downstream.
    meters: Vec<Meter>,
}

struct Reader {
    watermark: Watermark,
    /// Since when it has been waiting for its source, rather than for the job.
    starved_since: Option<Instant>,
    /// While it is paused: the watermark that the others must reach, and how to wake it.
    paused: Option<(Watermark, Waker)>,
}

impl Pace {
    /// The paces of a group of `readers`, whose downstream operators have these meters.
    pub fn group(readers: usize, meters: Vec<Meter>) -> Vec<Self> {
        let reader = |_| Reader { watermark: Watermark::START, starved_since: None, paused: None };
        let group = Arc::new(Mutex::new(Group { readers: (0..readers).map(reader).collect(), meters }));
        (0..readers)
            .map(|index| Self { group: group.clone(), index, lead: VecDeque::new(), lead_rows: 0 })
            .collect()
    }

    /// Notes that the reader has given some rows, or none, and come this far.
    pub fn moved(&mut self, watermark: Watermark, rows: usize) {
        self.lead.push_back((watermark, rows as u64));
        self.lead_rows += rows as u64;
        let mut group = self.group.lock();
        group.readers[self.index] = Reader { watermark, starved_since: None, paused: None };
        let slowest = group.slowest();
        let due = group
            .readers
            .iter_mut()
            .filter_map(|reader| reader.paused.take_if(|(until, _)| *until <= slowest));
        due.for_each(|(_, waker)| waker.wake());
    }

    pub fn starved(&mut self) {
        self.group.lock().readers[self.index].starved_since.get_or_insert_with(Instant::now);
    }

    /// Whether the reader must wait. The slowest never must, so the job always moves.
    pub fn must_pause(&mut self, waker: &Waker) -> bool {
        let mut group = self.group.lock();
        let slowest = group.slowest();
        let is_free =
            group.meters.iter().map(|meter| meter.counts().state_bytes).sum::<u64>() < FREE_STATE_BYTES;
        // While it runs free, only the latest of its lead is remembered.
        while let Some((_, rows)) = self
            .lead
            .pop_front_if(|(watermark, _)| *watermark <= slowest || is_free && self.lead_rows > LEAD_ROWS)
        {
            self.lead_rows -= rows;
        }
        let must_pause = self.lead_rows > LEAD_ROWS;
        group.readers[self.index].paused =
            must_pause.then(|| (self.lead[self.lead.len() / 2].0, waker.clone()));
        must_pause
    }
}

impl Group {
    fn slowest(&self) -> Watermark {
        let is_moving = |reader: &&Reader| reader.starved_since.is_none_or(|since| since.elapsed() < QUIET);
        self.readers.iter().filter(is_moving).map(|reader| reader.watermark).min().unwrap_or(Watermark::END)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_far_ahead_waits_only_while_state_is_large() {
        let meter = Meter::default();
        let [mut fast, mut slow] = <[Pace; 2]>::try_from(Pace::group(2, vec![meter.clone()])).ok().unwrap();
        fast.moved(Watermark(100), 2 * LEAD_ROWS as usize);
        assert!(!fast.must_pause(Waker::noop()));

        meter.counts().state_bytes = FREE_STATE_BYTES;
        fast.moved(Watermark(200), 2 * LEAD_ROWS as usize);
        slow.moved(Watermark(150), 2 * LEAD_ROWS as usize);
        assert!(fast.must_pause(Waker::noop()));
        assert!(!slow.must_pause(Waker::noop()));

        slow.moved(Watermark(200), 1);
        assert!(!fast.must_pause(Waker::noop()));
    }
}
