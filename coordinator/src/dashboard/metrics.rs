//! The cluster's figures for Prometheus, so that dashboards and alerts made for Flink go on working.
//!
//! Where Flink has a metric, this follows its Prometheus reporter: the name is in camel case, the type is a gauge even
//! for a count, and a label's value has `_` for each character outside `[a-zA-Z0-9:_]`. The rest begin with `freshet_`.

use std::collections::BTreeMap;
use std::fmt;

use freshet_proto::v1::{Job, Node, Subtask, Worker};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::Overview;
use crate::task::Task;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const CLUSTER: &str = "flink_jobmanager_";
const JOB: &str = "flink_jobmanager_job_";
const TASK: &str = "flink_taskmanager_job_task_";
const OPERATOR: &str = "flink_taskmanager_job_task_operator_";
const OWN: &str = "freshet_";

/// Connectors' figures that Flink's connectors have too.
const FLINK_DETAILS: [(&str, &str); 4] = [
    ("pendingRecords", "Records that the source has yet to fetch"),
    ("numBytesOut", "Bytes that the sink has written"),
    ("numBytesOutPerSecond", "Bytes that the sink writes a second"),
    ("currentSendTime", "Milliseconds that the sink's last request took"),
];

type Labels = Vec<(&'static str, String)>;
type Series = (Labels, f64);

/// By name: the help, and each series.
#[derive(Debug, Default)]
struct Gauges(BTreeMap<String, (&'static str, Vec<Series>)>);

pub fn encode(leads: bool, cluster: Option<&Overview>) -> Result<String, fmt::Error> {
    let mut gauges = Gauges::default();
    gauges.add(
        OWN,
        &Labels::new(),
        [("coordinator_leader", "1 if this coordinator leads", f64::from(leads))],
    );
    if let Some(cluster) = cluster {
        gauges.add_cluster(cluster);
    }
    let (mut registry, mut exposition) = (Registry::default(), String::new());
    registry.register_collector(Box::new(gauges));
    text::encode(&mut exposition, &registry).map(|()| exposition)
}

impl Gauges {
    fn add<'a>(
        &mut self,
        scope: &str,
        labels: &Labels,
        metrics: impl IntoIterator<Item = (&'a str, &'static str, f64)>,
    ) {
        for (name, help, value) in metrics {
            self.0
                .entry(format!("{scope}{name}"))
                .or_insert((help, Vec::new()))
                .1
                .push((labels.clone(), value));
        }
    }

    fn add_cluster(&mut self, Overview { now, jobs, workers }: &Overview) {
        let live = || jobs.iter().filter(|job| !job.state().has_ended());
        let slots = |count: fn(&Worker) -> u32| {
            workers.iter().map(|worker| u64::from(count(worker))).sum::<u64>() as f64
        };
        let metrics = [
            ("numRegisteredTaskManagers", "Workers in session", workers.len() as f64),
            ("numRunningJobs", "Jobs that have not ended", live().count() as f64),
            ("taskSlotsAvailable", "Free slots", slots(|worker| worker.free_slots)),
            ("taskSlotsTotal", "All slots", slots(|worker| worker.slots)),
        ];
        self.add(CLUSTER, &Labels::new(), metrics);
        for job in jobs {
            let labels = with(&job_labels(job), [("state", &job.state().word())]);
            self.add(OWN, &labels, [("job_state", "1 for the state that a job is in, ended jobs too", 1.0)]);
        }
        for job in live() {
            self.add_job(job, *now);
            for task in Task::all_in(&job.nodes) {
                self.add_task(job, &task, workers);
            }
        }
    }

    fn add_job(&mut self, job: &Job, now: i64) {
        let labels = job_labels(job);
        let running = job.running_since.map_or(0, |since| (now - since).max(0)) as f64;
        let metrics = [
            ("uptime", "Milliseconds that the running attempt has lasted", running),
            ("runningTime", "Milliseconds that the running attempt has lasted", running),
            ("numRestarts", "Restarts after a failure", job.restarts.into()),
            (
                "numberOfCompletedCheckpoints",
                "Checkpoints completed under this leader",
                job.checkpoints as f64,
            ),
            (
                "numberOfFailedCheckpoints",
                "Checkpoints cut short by a failure under this leader",
                job.failed_checkpoints as f64,
            ),
        ];
        self.add(JOB, &labels, metrics);
        if let Some(last) = &job.checkpoint {
            let metrics = [
                (
                    "lastCheckpointDuration",
                    "Milliseconds that the last checkpoint took",
                    last.duration_millis as f64,
                ),
                (
                    "lastCheckpointFullSize",
                    "Bytes in all the files of the last checkpoint",
                    last.bytes as f64,
                ),
                ("lastCompletedCheckpointId", "The number of the last checkpoint", last.id as f64),
                (
                    "lastCheckpointCompletedTimestamp",
                    "When the last checkpoint completed",
                    last.completed_at as f64,
                ),
            ];
            self.add(JOB, &labels, metrics);
        }
        self.add(
            OWN,
            &labels,
            job.share_done
                .map(|share| ("job_done_ratio", "The share of a bounded input that has been read", share)),
        );
        for (position, node) in (0..).zip(&job.nodes) {
            let labels = operator_labels(&labels, node);
            let is_bottleneck = job.bottleneck.as_ref().is_some_and(|found| found.node == position);
            let metrics = [
                ("operator_bottleneck", "1 if the operator sets its job's pace", f64::from(is_bottleneck)),
                (
                    "operator_backpressure_ratio",
                    "The share of its time that it waits for those after it",
                    node.backpressure,
                ),
            ];
            self.add(OWN, &labels, metrics);
            self.add_details(node, &labels);
        }
    }

    /// A connector counts for all its subtasks together.
    fn add_details(&mut self, node: &Node, labels: &Labels) {
        for (name, value) in node.details.iter().filter_map(|(name, value)| Some((name, value.parse().ok()?)))
        {
            match FLINK_DETAILS.iter().find(|(known, _)| known == name) {
                Some(&(name, help)) => self.add(OPERATOR, labels, [(name, help, value)]),
                None => self.add(
                    OWN,
                    &with(labels, [("figure", name)]),
                    [("connector_figure", "A connector's own figure", value)],
                ),
            }
        }
    }

    fn add_task(&mut self, job: &Job, task: &Task, workers: &[Worker]) {
        let (head, first) = (&job.nodes[task.stages[0].0], task.stages[0].1);
        let chain: Vec<_> =
            task.stages.iter().map(|&(position, _)| job.nodes[position].label.as_str()).collect();
        let address = workers.iter().find(|worker| worker.id == first.worker).map(|worker| &worker.address);
        let host = address.and_then(|address| address.rsplit_once(':')).map_or("localhost", |(host, _)| host);
        let labels = with(
            &job_labels(job),
            [
                ("host", host),
                ("tm_id", &first.worker),
                ("task_id", &head.id),
                ("task_name", &chain.join(" -> ")),
                ("task_attempt_num", &job.attempts.saturating_sub(1).to_string()),
                ("subtask_index", &first.index.to_string()),
            ],
        );
        // As in Flink, a task's output is what leaves it for other tasks.
        let leaves_chain = |position: usize| {
            job.nodes.iter().any(|next| next.chain != head.chain && next.inputs.contains(&(position as u32)))
        };
        let mut whole = Subtask { rows_out: 0, rows_out_per_second: 0.0, ..first.clone() };
        for (_, stage) in task.stages.iter().filter(|&&(position, _)| leaves_chain(position)) {
            whole.rows_out += stage.rows_out;
            whole.rows_out_per_second += stage.rows_out_per_second;
        }
        self.add(TASK, &labels, records(&whole));
        let metrics = [
            ("busyTimeMsPerSecond", "Milliseconds a second that it works", task.busy() * 1000.0),
            (
                "backPressuredTimeMsPerSecond",
                "Milliseconds a second that it waits for room",
                task.blocked() * 1000.0,
            ),
            ("idleTimeMsPerSecond", "Milliseconds a second that it waits for input", task.idle() * 1000.0),
            (
                "isBackPressured",
                "1 if it waits for room more than half the time",
                f64::from(task.blocked() > 0.5),
            ),
        ];
        self.add(TASK, &labels, metrics);
        self.add(TASK, &labels, first.watermark.filter(|_| !head.inputs.is_empty()).map(input_watermark));
        for &(position, stage) in &task.stages {
            self.add_operator(&job.nodes[position], stage, &labels);
        }
    }

    fn add_operator(&mut self, node: &Node, subtask: &Subtask, task: &Labels) {
        let labels = operator_labels(task, node);
        if node.inputs.is_empty() {
            // Flink's sources count what they read as their input.
            let read = Subtask {
                rows_in: subtask.rows_out,
                rows_in_per_second: subtask.rows_out_per_second,
                ..subtask.clone()
            };
            self.add(OPERATOR, &labels, records(&read));
            let watermark = |at| ("currentOutputWatermark", "The last watermark that it gave", at as f64);
            self.add(OPERATOR, &labels, subtask.watermark.map(watermark));
        } else {
            self.add(OPERATOR, &labels, records(subtask));
            self.add(OPERATOR, &labels, subtask.watermark.map(input_watermark));
            self.add(
                OPERATOR,
                &labels,
                [("numLateRecordsDropped", "Rows dropped as late", subtask.late_rows as f64)],
            );
        }
        let metrics = [
            (
                "operator_busy_ratio",
                "The share of its time that it works or waits for its table",
                subtask.busy,
            ),
            ("operator_state_bytes", "The memory that its state takes", subtask.state_bytes as f64),
            (
                "operator_cold_state_bytes",
                "The local disk that its state takes",
                subtask.cold_state_bytes as f64,
            ),
            (
                "operator_state_misses",
                "Keys that rows of this attempt have had to load from disk",
                subtask.state_misses as f64,
            ),
            (
                "operator_cold_state_reads",
                "Reads of its state from disk in this attempt",
                subtask.cold_state_reads as f64,
            ),
        ];
        self.add(OWN, &labels, metrics);
    }
}

fn records(subtask: &Subtask) -> [(&'static str, &'static str, f64); 4] {
    [
        ("numRecordsIn", "Rows taken in this attempt", subtask.rows_in as f64),
        ("numRecordsOut", "Rows given in this attempt", subtask.rows_out as f64),
        ("numRecordsInPerSecond", "Rows taken a second", subtask.rows_in_per_second),
        ("numRecordsOutPerSecond", "Rows given a second", subtask.rows_out_per_second),
    ]
}

fn input_watermark(millis: i64) -> (&'static str, &'static str, f64) {
    ("currentInputWatermark", "The last watermark that it took", millis as f64)
}

fn job_labels(job: &Job) -> Labels {
    with(&Labels::new(), [("job_id", &job.id), ("job_name", &job.name)])
}

fn operator_labels(outer: &Labels, node: &Node) -> Labels {
    with(outer, [("operator_id", &node.id), ("operator_name", &node.label)])
}

fn with<const N: usize>(labels: &Labels, more: [(&'static str, &str); N]) -> Labels {
    let as_flink_does =
        |value: &str| value.replace(|char: char| !char.is_ascii_alphanumeric() && char != ':', "_");
    labels.iter().cloned().chain(more.map(|(name, value)| (name, as_flink_does(value)))).collect()
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, (help, all_series)) in &self.0 {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in all_series {
                if labels.is_empty() {
                    family.encode_gauge(value)?
                } else {
                    family.encode_family(labels)?.encode_gauge(value)?
                }
            }
        }
        Ok(())
    }
}
