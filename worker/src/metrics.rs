//! A node's figures, written by its subtasks and read for heartbeats without disturbing them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_core::Watermark;
use freshet_operators::OperatorSpec;
use freshet_proto::internal::NodeMetrics;
use freshet_sql::{Dataflow, Node, NodeKind};
use parking_lot::{Mutex, MutexGuard};

/// The span over which the busy share is taken.
const BUSY_WINDOW: Duration = Duration::from_secs(1);

/// The counts of one subtask of one node.
#[derive(Clone)]
pub struct Meter(Arc<Mutex<Counts>>);

pub struct Counts {
    pub rows_in: u64,
    pub rows_out: u64,
    pub late_rows: u64,
    pub state_bytes: u64,
    pub watermark: Watermark,
    /// For a source, the split that holds its time back.
    slowest_split: String,
    busy: Duration,
    /// Work under way counts too, or a sink that has stalled would look idle.
    busy_since: Option<Instant>,
    window_start: Instant,
    busy_share: f64,
}

impl Default for Meter {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Counts {
            rows_in: 0,
            rows_out: 0,
            late_rows: 0,
            state_bytes: 0,
            watermark: Watermark::START,
            slowest_split: String::new(),
            busy: Duration::ZERO,
            busy_since: None,
            window_start: Instant::now(),
            busy_share: 0.0,
        })))
    }
}

impl Meter {
    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock()
    }

    pub fn note_slowest(&self, split: &str) {
        split.clone_into(&mut self.counts().slowest_split);
    }

    /// The node is busy until the guard is dropped.
    pub fn work(&self) -> Working<'_> {
        self.counts().busy_since = Some(Instant::now());
        Working(self)
    }

    /// Adds this subtask's counts to its node's.
    fn add_to(&self, total: &mut NodeMetrics) {
        let mut counts = self.counts();
        counts.roll_window();
        total.rows_in += counts.rows_in;
        total.rows_out += counts.rows_out;
        total.late_rows += counts.late_rows;
        total.state_bytes += counts.state_bytes;
        total.busy += counts.busy_share;
        // A reader with no split holds nothing back, so it is the slowest only if none has one.
        let rank = |watermark: i64, split: &str| (split.is_empty(), watermark);
        if total.watermark.is_none_or(|slowest| {
            rank(counts.watermark.0, &counts.slowest_split) < rank(slowest, &total.slowest_split)
        }) {
            total.watermark = Some(counts.watermark.0);
            total.slowest_split.clone_from(&counts.slowest_split);
        }
    }
}

impl Counts {
    fn roll_window(&mut self) {
        let now = Instant::now();
        if now - self.window_start < BUSY_WINDOW {
            return;
        }
        if let Some(since) = &mut self.busy_since {
            self.busy += now - std::mem::replace(since, now);
        }
        self.busy_share = std::mem::take(&mut self.busy).div_duration_f64(now - self.window_start).min(1.0);
        self.window_start = now;
    }
}

/// The meters of one deployment: by node, those of its subtasks here.
pub struct Figures {
    pub dataflow: Arc<Dataflow>,
    pub meters: Vec<Vec<Meter>>,
}

impl Figures {
    pub fn by_node(&self) -> Vec<NodeMetrics> {
        let total = |(node, meters): (&Node, &Vec<Meter>)| {
            let gauges = match &node.kind {
                NodeKind::Source(source) if !meters.is_empty() => source.source.gauges(),
                NodeKind::Sink(sink) if !meters.is_empty() => sink.gauges(),
                NodeKind::Operator(OperatorSpec::Lookup(join)) if !meters.is_empty() => join.table.gauges(),
                _ => Vec::new(),
            };
            let gauges = gauges.into_iter().map(|(name, gauge)| (name.to_owned(), gauge.into())).collect();
            let mut total = NodeMetrics { gauges, ..NodeMetrics::default() };
            meters.iter().for_each(|meter| meter.add_to(&mut total));
            total
        };
        self.dataflow.nodes.iter().zip(&self.meters).map(total).collect()
    }
}

pub struct Working<'a>(&'a Meter);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        let mut counts = self.0.counts();
        let worked = counts.busy_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        counts.busy += worked;
    }
}
