//! A node's figures, written by its subtasks once a batch, and read for heartbeats without disturbing them.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_core::Watermark;
use freshet_core::connector::{Gauge, Gauges, bad_record};
use freshet_operators::OperatorSpec;
use freshet_operators::tiered::Usage;
use freshet_proto::internal::NodeMetrics;
use freshet_proto::v1::Subtask;
use freshet_sql::{Dataflow, Node, NodeKind, SourceNode};
use parking_lot::{Mutex, MutexGuard};

/// Rates and shares are taken over this span, and are zero until a task has run for one step of it.
const WINDOW: Duration = Duration::from_secs(3);
const WINDOW_STEP: Duration = Duration::from_millis(250);

/// The counts of one subtask of one node.
#[derive(Clone)]
pub struct Meter(Arc<Mutex<Counts>>);

pub struct Counts {
    pub rows_in: u64,
    pub rows_out: u64,
    pub late_rows: u64,
    /// For a source: the rows that failed after decoding, and became bad records.
    pub failed_rows: u64,
    pub state: Usage,
    pub watermark: Watermark,
    subtask: usize,
    /// For a source: the split that holds its time back, and how much it has read of how much.
    slowest_split: String,
    progress: (f64, f64),
    /// By [`Activity`].
    spent: [Duration; 3],
    /// What is under way counts too, or a sink that has stalled would look idle.
    current: Option<(Activity, Instant)>,
    /// Oldest first. The first is where the window begins.
    readings: VecDeque<Reading>,
}

/// A task does one thing at a time, so the shares of all the nodes in its chain add up to no more than 1.
#[derive(Clone, Copy)]
enum Activity {
    Busy,
    Blocked,
    Idle,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    rows_in: u64,
    rows_out: u64,
    spent: [Duration; 3],
}

impl Meter {
    pub fn new(subtask: usize) -> Self {
        let start = Reading { at: Instant::now(), rows_in: 0, rows_out: 0, spent: Default::default() };
        Self(Arc::new(Mutex::new(Counts {
            rows_in: 0,
            rows_out: 0,
            late_rows: 0,
            failed_rows: 0,
            state: Usage::default(),
            watermark: Watermark::START,
            subtask,
            slowest_split: String::new(),
            progress: (0.0, 0.0),
            spent: start.spent,
            current: None,
            readings: VecDeque::from([start]),
        })))
    }

    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock()
    }

    pub fn note_slowest(&self, split: &str) {
        split.clone_into(&mut self.counts().slowest_split);
    }

    pub fn note_progress(&self, progress: (f64, f64)) {
        self.counts().progress = progress;
    }

    /// The node is busy until the guard is dropped.
    pub fn work(&self) -> ActivityGuard<'_> {
        self.begin(Activity::Busy)
    }

    /// The task waits for input until the guard is dropped.
    pub fn idle(&self) -> ActivityGuard<'_> {
        self.begin(Activity::Idle)
    }

    /// Sends rows to other tasks. Routing them is the node's work, and any wait is one for room.
    pub async fn send<T>(&self, sending: impl Future<Output = T>) -> T {
        let (mut sending, _timing) = (pin!(sending), ActivityGuard(self));
        let poll = poll_fn(|context| {
            self.counts().turn_to(Some(Activity::Busy), Instant::now());
            let sent = sending.as_mut().poll(context);
            if sent.is_pending() {
                self.counts().turn_to(Some(Activity::Blocked), Instant::now());
            }
            sent
        });
        poll.await
    }

    fn begin(&self, activity: Activity) -> ActivityGuard<'_> {
        self.counts().turn_to(Some(activity), Instant::now());
        ActivityGuard(self)
    }
}

pub struct ActivityGuard<'a>(&'a Meter);

impl Drop for ActivityGuard<'_> {
    fn drop(&mut self) {
        self.0.counts().turn_to(None, Instant::now());
    }
}

impl Counts {
    fn turn_to(&mut self, next: Option<Activity>, now: Instant) {
        if let Some((activity, since)) = self.current {
            self.spent[activity as usize] += now - since;
        }
        self.current = next.map(|next| (next, now));
    }

    fn report(&mut self, now: Instant) -> Subtask {
        self.turn_to(self.current.map(|(activity, _)| activity), now);
        let end = Reading { at: now, rows_in: self.rows_in, rows_out: self.rows_out, spent: self.spent };
        if self.readings.back().is_some_and(|last| now - last.at >= WINDOW_STEP) {
            self.readings.push_back(end);
        }
        while self.readings.get(1).is_some_and(|second| now - second.at >= WINDOW) {
            self.readings.pop_front();
        }
        let start = self.readings[0];
        let span = now - start.at;
        let per_second = |amount: f64| if span < WINDOW_STEP { 0.0 } else { amount / span.as_secs_f64() };
        let share = |activity: Activity| {
            per_second((end.spent[activity as usize] - start.spent[activity as usize]).as_secs_f64()).min(1.0)
        };
        Subtask {
            index: self.subtask as u32,
            worker: String::new(),
            rows_in: end.rows_in,
            rows_out: end.rows_out,
            rows_in_per_second: per_second((end.rows_in - start.rows_in) as f64),
            rows_out_per_second: per_second((end.rows_out - start.rows_out) as f64),
            late_rows: self.late_rows,
            state_bytes: self.state.memory_bytes as u64,
            cold_state_bytes: self.state.disk_bytes,
            state_misses: self.state.loaded_keys,
            cold_state_reads: self.state.disk_reads,
            watermark: Some(self.watermark.0),
            slowest_split: self.slowest_split.clone(),
            busy: share(Activity::Busy),
            blocked: share(Activity::Blocked),
            idle: share(Activity::Idle),
            input_read: self.progress.0,
            input_size: self.progress.1,
        }
    }
}

/// The meters of one deployment: by node, those of its subtasks here.
pub struct DeploymentMetrics {
    pub dataflow: Arc<Dataflow>,
    pub meters: Vec<Vec<Meter>>,
}

impl DeploymentMetrics {
    pub fn by_node(&self) -> Vec<NodeMetrics> {
        let report = |(node, meters): (&Node, &Vec<Meter>)| {
            let gauges = match &node.kind {
                NodeKind::Source(source) if !meters.is_empty() => source_gauges(source, meters),
                NodeKind::Sink(sink) if !meters.is_empty() => sink.gauges(),
                NodeKind::Operator(OperatorSpec::Lookup(join)) if !meters.is_empty() => join.table.gauges(),
                _ => Vec::new(),
            };
            NodeMetrics {
                gauges: gauges.into_iter().map(|(name, gauge)| (name.to_owned(), gauge.into())).collect(),
                subtasks: meters.iter().map(|meter| meter.counts().report(Instant::now())).collect(),
            }
        };
        self.dataflow.nodes.iter().zip(&self.meters).map(report).collect()
    }
}

/// The connector counts the records that it could not decode, and the tasks count those that failed afterwards.
fn source_gauges(source: &SourceNode, meters: &[Meter]) -> Gauges {
    let mut gauges = source.source.gauges();
    let failed_rows: u64 = meters.iter().map(|meter| meter.counts().failed_rows).sum();
    match gauges.iter_mut().find(|(name, _)| *name == bad_record::SKIPPED) {
        Some((_, Gauge::Sum(count))) => *count += failed_rows as f64,
        _ if failed_rows > 0 => gauges.push((bad_record::SKIPPED, Gauge::Sum(failed_rows as f64))),
        _ => {}
    }
    gauges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_and_shares_are_of_the_window_and_count_what_is_under_way() {
        let meter = Meter::new(0);
        let mut counts = meter.counts();
        let start = counts.readings[0].at;
        let second = |seconds| start + Duration::from_secs(seconds);
        let shares = |report: Subtask| (report.rows_in_per_second, report.busy, report.blocked);

        counts.rows_in = 600;
        counts.turn_to(Some(Activity::Busy), start);
        assert_eq!(shares(counts.report(start)), (0.0, 0.0, 0.0));
        counts.turn_to(Some(Activity::Blocked), second(1));
        assert_eq!(shares(counts.report(second(2))), (300.0, 0.5, 0.5));
        assert_eq!(shares(counts.report(second(5))), (0.0, 0.0, 1.0));
    }
}
