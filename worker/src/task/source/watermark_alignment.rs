//! Watermark alignment: pauses a source reader that is far ahead of the others in event time.
//!
//! An operator's watermark is that of its slowest input, so everything that a faster reader emits has to wait
//! in state. Pausing the faster reader keeps that state small. Flink's maximum drift is a span of event time,
//! but a span can hold any number of rows, so the limit here is in rows. With a limit of two rows:
//!
//! ```text
//! event               watermarks of A, B    A's rows beyond B    reader A
//! B reads time 10     -   10
//! A reads time 20     20  10                20
//! A reads time 30     30  10                20 30
//! A reads time 40     40  10                20 30 40             pauses
//! B reads time 35     40  35                40                   resumes
//! ```
//!
//! Readers that feed the same operators form a group. They are paused only once those operators hold a lot of
//! state, and the slowest reader is never paused. Each other worker reports only the watermark of its slowest
//! reader, and that report arrives with a delay, so the limit is higher when there are several workers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use freshet_core::{BATCH_ROWS, Watermark};
use freshet_proto::internal::GroupWatermark;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::metrics::Meter;

/// Below this much state, readers run freely: files that follow each other in time can then be read side by side.
const FREE_STATE_BYTES: u64 = 16 << 20;
/// How far a reader may be ahead of the slowest. It is in rows, as a span of event time may hold any number.
const LEAD_ROWS: u64 = 16 * BATCH_ROWS as u64;
/// The same if there are other workers. They get news after each `LEAD_ROWS`, and nobody should wait for it.
const LEAD_ROWS_WITH_PEERS: u64 = 4 * LEAD_ROWS;
/// A reader that has had nothing to read for this long is not waited for, as waiting would not help it along.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct WatermarkGroup(Arc<Mutex<Group>>);

/// One reader's place in its group.
pub struct AlignedReader {
    group: WatermarkGroup,
    index: usize,
    /// The batches that it has read beyond the slowest reader: the watermark after each, and its rows.
    lead: VecDeque<(Watermark, u64)>,
    lead_rows: u64,
}

struct Group {
    readers: Vec<Reader>,
    /// Of the operators downstream.
    meters: Vec<Meter>,
    peers: Vec<GroupWatermark>,
    has_news: Arc<Notify>,
    /// Those read since the peers were last told.
    untold_rows: u64,
}

struct Reader {
    watermark: Watermark,
    /// Since when it has been waiting for its source, rather than for the job.
    starved_since: Option<Instant>,
    /// While it is paused: the watermark that the others must reach, and how to wake it.
    paused: Option<(Watermark, Waker)>,
}

impl WatermarkGroup {
    /// Its operators on this worker have these meters, and it goes on at this many other workers.
    pub fn new(meters: Vec<Meter>, peers: usize, has_news: Arc<Notify>) -> Self {
        let peers = vec![GroupWatermark { slowest: Watermark::START.0, state_bytes: 0 }; peers];
        Self(Arc::new(Mutex::new(Group { readers: Vec::new(), meters, peers, has_news, untold_rows: 0 })))
    }

    pub fn add_reader(&self) -> AlignedReader {
        let readers = &mut self.0.lock().readers;
        readers.push(Reader { watermark: Watermark::START, starved_since: None, paused: None });
        AlignedReader { group: self.clone(), index: readers.len() - 1, lead: VecDeque::new(), lead_rows: 0 }
    }

    /// What to tell the other workers.
    pub fn report(&self) -> GroupWatermark {
        let mut group = self.0.lock();
        group.untold_rows = 0;
        GroupWatermark { slowest: group.slowest_here().0, state_bytes: group.state_bytes_here() }
    }

    pub fn handle_report(&self, peer: usize, report: GroupWatermark) {
        let mut group = self.0.lock();
        group.peers[peer] = report;
        group.wake_due();
    }
}

impl AlignedReader {
    /// Notes that the reader has given some rows, or none, and come this far.
    pub fn moved(&mut self, watermark: Watermark, rows: usize) {
        // Its time goes back when it has been idle, or finds an older file. What it read before is then no lead.
        while let Some((_, rows)) = self.lead.pop_back_if(|(reached, _)| *reached > watermark) {
            self.lead_rows -= rows;
        }
        self.lead.extend((rows > 0).then_some((watermark, rows as u64)));
        self.lead_rows += rows as u64;
        let mut group = self.group.0.lock();
        group.readers[self.index] = Reader { watermark, starved_since: None, paused: None };
        group.wake_due();
        group.untold_rows += rows as u64;
        if group.untold_rows >= LEAD_ROWS || watermark == Watermark::END {
            group.has_news.notify_one();
        }
    }

    pub fn starved(&mut self) {
        self.group.0.lock().readers[self.index].starved_since.get_or_insert_with(Instant::now);
    }

    /// Whether the reader must wait. The slowest never must, so the job always moves.
    pub fn must_pause(&mut self, waker: &Waker) -> bool {
        let mut group = self.group.0.lock();
        let slowest = group.slowest();
        let state_bytes =
            group.state_bytes_here() + group.peers.iter().map(|peer| peer.state_bytes).sum::<u64>();
        let is_free = state_bytes < FREE_STATE_BYTES;
        let most = if group.peers.is_empty() { LEAD_ROWS } else { LEAD_ROWS_WITH_PEERS };
        // While it runs free, only the latest of its lead is remembered.
        while let Some((_, rows)) =
            self.lead.pop_front_if(|(watermark, _)| *watermark <= slowest || is_free && self.lead_rows > most)
        {
            self.lead_rows -= rows;
        }
        let must_pause = self.lead_rows > most;
        let paused = must_pause.then(|| (self.lead[self.lead.len() / 2].0, waker.clone()));
        // A reader on another worker may be waiting for what this one has read.
        if std::mem::replace(&mut group.readers[self.index].paused, paused).is_none() && must_pause {
            group.has_news.notify_one();
        }
        must_pause
    }
}

impl Group {
    fn slowest(&self) -> Watermark {
        self.peers.iter().map(|peer| Watermark(peer.slowest)).fold(self.slowest_here(), Watermark::min)
    }

    fn slowest_here(&self) -> Watermark {
        let is_moving = |reader: &&Reader| reader.starved_since.is_none_or(|since| since.elapsed() < QUIET);
        self.readers.iter().filter(is_moving).map(|reader| reader.watermark).min().unwrap_or(Watermark::END)
    }

    fn state_bytes_here(&self) -> u64 {
        self.meters
            .iter()
            .map(|meter| meter.counts().state)
            .map(|state| state.memory_bytes as u64 + state.disk_bytes)
            .sum()
    }

    fn wake_due(&mut self) {
        let slowest = self.slowest();
        let due = self
            .readers
            .iter_mut()
            .filter_map(|reader| reader.paused.take_if(|(until, _)| *until <= slowest));
        due.for_each(|(_, waker)| waker.wake());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_far_ahead_waits_only_while_state_is_large() {
        let meter = Meter::new(0);
        let group = WatermarkGroup::new(vec![meter.clone()], 0, Arc::default());
        let (mut fast, mut slow) = (group.add_reader(), group.add_reader());
        fast.moved(Watermark(100), 2 * LEAD_ROWS as usize);
        assert!(!fast.must_pause(Waker::noop()));

        meter.counts().state.memory_bytes = FREE_STATE_BYTES as usize;
        fast.moved(Watermark(200), 2 * LEAD_ROWS as usize);
        slow.moved(Watermark(150), 2 * LEAD_ROWS as usize);
        assert!(fast.must_pause(Waker::noop()));
        assert!(!slow.must_pause(Waker::noop()));

        slow.moved(Watermark(200), 1);
        assert!(!fast.must_pause(Waker::noop()));
    }

    #[test]
    fn the_slowest_reader_never_waits_though_it_has_been_idle() {
        let meter = Meter::new(0);
        meter.counts().state.memory_bytes = FREE_STATE_BYTES as usize;
        let group = WatermarkGroup::new(vec![meter], 0, Arc::default());
        let (mut woken, mut other) = (group.add_reader(), group.add_reader());
        other.moved(Watermark(200), 1);
        woken.moved(Watermark::END, 0);
        woken.moved(Watermark(100), 2 * LEAD_ROWS as usize);
        assert!(!woken.must_pause(Waker::noop()));
    }

    #[test]
    fn a_reader_waits_for_another_worker_whose_state_is_large() {
        let meter = Meter::new(0);
        let here = WatermarkGroup::new(Vec::new(), 1, Arc::default());
        let there = WatermarkGroup::new(vec![meter.clone()], 1, Arc::default());
        let (mut fast, mut slow) = (here.add_reader(), there.add_reader());
        meter.counts().state.memory_bytes = FREE_STATE_BYTES as usize;
        fast.moved(Watermark(200), 2 * LEAD_ROWS_WITH_PEERS as usize);
        for (watermark, must_pause) in [(150, true), (200, false)] {
            slow.moved(Watermark(watermark), 1);
            here.handle_report(0, there.report());
            assert_eq!(fast.must_pause(Waker::noop()), must_pause);
        }
    }
}
