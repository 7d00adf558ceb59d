//! A job as users see it.

use std::collections::BTreeMap;

use freshet_core::Watermark;
use freshet_core::connector::bad_record;
use freshet_proto::internal::gauge::Value;
use freshet_proto::internal::{NodeMetrics, savepoint_order};
use freshet_proto::v1::{self, JobState};
use freshet_sql::Node;

use super::{Job, Phase};
use crate::scheduler::{Context, Version};

impl Job {
    pub fn view(&self, context: &Context) -> v1::Job {
        let progress = &self.progress;
        // Until it has moved, an outdated attempt runs the definition before.
        let running = self.versions.iter().nth_back(usize::from(progress.outdated));
        let dataflow = running.and_then(|version| version.dataflow(progress.statement).ok());
        let plan = running.and_then(|version| Version::plan(version).ok());
        let slots = dataflow.map_or(progress.parallelism as usize, |dataflow| dataflow.slots());
        let (state, detail) = self.state(slots, context);
        let saved = progress
            .savepoint
            .as_ref()
            .filter(|order| order.result == Some(savepoint_order::Result::Stored(true)));
        let mut workers: Vec<_> =
            self.placements().iter().map(|placement| placement.address.clone()).collect();
        workers.sort();
        workers.dedup();
        let nodes = dataflow.iter().flat_map(|dataflow| dataflow.nodes.iter().enumerate());
        v1::Job {
            id: self.run().to_string(),
            name: progress.name.clone(),
            state: state.into(),
            detail,
            error: progress.error.clone(),
            settled: progress.settled,
            changing: self.versions.len() > 1 && !self.has_ended(),
            reverted: progress.reverted,
            submitted_at: progress.submitted_at,
            parallelism: slots as u32,
            statement: progress.statement + 1,
            statements: plan.map_or(progress.statement + 1, |plan| plan.statements.len() as u32),
            attempts: progress.attempt,
            restarts: progress.restarts,
            checkpoint: progress.checkpoint.clone(),
            savepoint: saved.map(|order| order.path.clone()).unwrap_or_default(),
            workers,
            nodes: nodes.map(|(position, node)| self.node_view(position, node)).collect(),
            late_rows: progress.late_rows + self.late_rows(),
            skipped_records: progress.skipped_records + self.skipped_records(),
            notices: plan.map(|plan| plan.notices.clone()).unwrap_or_default(),
        }
    }

    /// Of the statement that is running.
    pub(super) fn late_rows(&self) -> u64 {
        self.statuses.values().flat_map(|status| &status.nodes).map(|node| node.late_rows).sum()
    }

    /// Of the attempt that is running.
    pub(super) fn skipped_records(&self) -> u64 {
        let nodes = self.statuses.values().flat_map(|status| &status.nodes);
        let counts = nodes.filter_map(|node| node.gauges.get(bad_record::SKIPPED)?.value.as_ref());
        counts.map(|count| if let Value::Sum(count) = count { *count as u64 } else { 0 }).sum()
    }

    fn state(&self, slots: usize, context: &Context) -> (JobState, String) {
        let waiting = |why| (JobState::Waiting, why);
        match self.phase {
            _ if self.has_ended() => (self.progress.outcome(), String::new()),
            Phase::Running(_) | Phase::Adopting { .. } => (JobState::Running, String::new()),
            Phase::Placed => waiting("starting".to_owned()),
            Phase::Stopping { .. } => waiting("stopping the last attempt".to_owned()),
            Phase::Waiting { until } if until > context.now.instant => {
                waiting(format!("restarting in {:.1} s", (until - context.now.instant).as_secs_f64()))
            }
            Phase::Waiting { .. } => match context.workers.free_slots() {
                free if free < slots => {
                    waiting(format!("needs {slots} slots, and {free} are free; start another worker"))
                }
                _ => waiting("starting".to_owned()),
            },
        }
    }

    fn node_view(&self, position: usize, node: &Node) -> v1::Node {
        let parts: Vec<_> = self.statuses.values().filter_map(|status| status.nodes.get(position)).collect();
        let sum = |figure: fn(&NodeMetrics) -> u64| parts.iter().copied().map(figure).sum();
        let timed = parts.iter().filter(|part| part.watermark.is_some());
        let slowest = timed.min_by_key(|part| (part.slowest_split.is_empty(), part.watermark));
        let watermark = slowest.and_then(|part| part.watermark);
        let mut details = details(&parts);
        let holder = slowest.map(|part| part.slowest_split.clone()).filter(|split| !split.is_empty());
        details.extend(holder.map(|split| ("time is held by".to_owned(), split)));
        v1::Node {
            label: node.label.clone(),
            parallelism: node.parallelism as u32,
            inputs: node.inputs.iter().map(|input| input.from as u32).collect(),
            rows_in: sum(|part| part.rows_in),
            rows_out: sum(|part| part.rows_out),
            late_rows: sum(|part| part.late_rows),
            state_bytes: sum(|part| part.state_bytes),
            watermark: watermark.filter(|millis| ![Watermark::START.0, Watermark::END.0].contains(millis)),
            busy: parts.iter().map(|part| part.busy).sum::<f64>() / node.parallelism as f64,
            details,
        }
    }
}

/// Combines the connector's gauges over the workers.
fn details(parts: &[&NodeMetrics]) -> BTreeMap<String, String> {
    let mut combined = BTreeMap::<String, Value>::new();
    for (name, gauge) in parts.iter().flat_map(|part| &part.gauges) {
        let value = match (combined.remove(name), gauge.value.clone()) {
            (Some(Value::Sum(a)), Some(Value::Sum(b))) => Some(Value::Sum(a + b)),
            (Some(Value::Max(a)), Some(Value::Max(b))) => Some(Value::Max(a.max(b))),
            (Some(Value::Text(a)), Some(Value::Text(b))) if a != b => Some(Value::Text(format!("{a}; {b}"))),
            (earlier, later) => earlier.or(later),
        };
        combined.extend(value.map(|value| (name.clone(), value)));
    }
    let show = |value| match value {
        Value::Sum(number) | Value::Max(number) => ((number * 100.0).round() / 100.0).to_string(),
        Value::Text(text) => text,
    };
    combined.into_iter().map(|(name, value)| (name, show(value))).collect()
}
