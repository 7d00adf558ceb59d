//! Finds the node that sets a job's pace. `status`, the dashboard and the metrics all show this one verdict.
//!
//! A task that hardly ever waits for input is either working or held back by one that is. So if there is such a task,
//! the task that works most sets the pace, and within its chain the node that takes most of that time.

use freshet_proto::v1::{Bottleneck, Node, Subtask};

use crate::task::Task;

/// A task that is idle for less of its time cannot take much more input.
const SPARE_SHARE: f64 = 0.2;
/// A task that is starting, or restoring its state, is neither idle nor at work.
const LEAST_BUSY_SHARE: f64 = 0.1;
/// The load is skewed if a subtask is this many times as busy as the others are on average.
const SKEW: f64 = 3.0;

pub fn find(nodes: &[Node]) -> Option<Bottleneck> {
    let tasks = Task::all_in(nodes);
    let busiest = tasks.iter().max_by(|a, b| a.busy().total_cmp(&b.busy()))?;
    let is_pressed =
        |task: &Task| task.idle() < SPARE_SHARE && task.busy() + task.blocked() >= LEAST_BUSY_SHARE;
    if busiest.busy() < LEAST_BUSY_SHARE || !tasks.iter().any(is_pressed) {
        return None;
    }
    let &(position, subtask) = busiest.stages.iter().max_by(|(_, a), (_, b)| a.busy.total_cmp(&b.busy))?;
    let (evidence, advice) = explain(&nodes[position], subtask);
    Some(Bottleneck { node: position as u32, evidence, advice: advice.to_owned() })
}

fn explain(node: &Node, busiest: &Subtask) -> (String, &'static str) {
    let others = node.subtasks.iter().filter(|other| other.index != busiest.index).map(|other| other.busy);
    let others = others.sum::<f64>() / (node.subtasks.len() - 1).max(1) as f64;
    let busy = format!("busy {:.0}% of the time", busiest.busy * 100.0);
    if node.subtasks.len() > 1 && busiest.busy > SKEW * others {
        let evidence =
            format!("subtask {} is {busy}, the others {:.0}%", busiest.index, others.abs() * 100.0);
        return (evidence, "the load is uneven: look for a key or a split that has most of the rows");
    }
    let advice = match node.kind.as_str() {
        "source" => "reading sets the pace: raise the parallelism if cores are free, or read fewer columns",
        "sink" => "its table takes rows no faster: check that system, or write with more subtasks",
        _ => "raise the parallelism if cores are free, or give it fewer rows",
    };
    (busy, advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A node of a chain, from each subtask's busy, blocked and idle shares.
    fn node(chain: u32, shares: &[[f64; 3]]) -> Node {
        let subtask = |(index, &[busy, blocked, idle]): (u32, &[f64; 3])| Subtask {
            index,
            busy,
            blocked,
            idle,
            ..Subtask::default()
        };
        Node { chain, subtasks: (0..).zip(shares).map(subtask).collect(), ..Node::default() }
    }

    #[test]
    fn the_node_that_does_most_in_the_busiest_task_is_named() {
        for (case, nodes, expected) in [
            ("chained", vec![node(0, &[[0.1, 0.0, 0.0]]), node(0, &[[0.8, 0.0, 0.0]])], Some(1)),
            ("behind an exchange", vec![node(0, &[[0.1, 0.9, 0.0]]), node(1, &[[1.0, 0.0, 0.0]])], Some(1)),
            (
                "a full chain of light nodes",
                vec![node(0, &[[0.4, 0.0, 0.0]]), node(0, &[[0.3, 0.0, 0.0]]), node(1, &[[0.5, 0.0, 0.5]])],
                Some(0),
            ),
            ("keeping up", vec![node(0, &[[0.1, 0.0, 0.4]]), node(0, &[[0.5, 0.0, 0.0]])], None),
            ("one task starting", vec![node(0, &[[0.3, 0.0, 0.7]]), node(1, &[[0.0, 0.0, 0.0]])], None),
            ("not yet heard from", vec![node(0, &[])], None),
        ] {
            assert_eq!(find(&nodes).map(|found| found.node), expected, "{case}");
        }
    }

    #[test]
    fn one_hot_subtask_is_not_hidden_by_the_mean() {
        let quiet = [0.1, 0.0, 0.9];
        let nodes = [node(0, &[[0.3, 0.7, 0.0]; 3]), node(1, &[quiet, [0.9, 0.0, 0.0], quiet])];
        assert_eq!(find(&nodes).unwrap().evidence, "subtask 1 is busy 90% of the time, the others 10%");
    }
}
