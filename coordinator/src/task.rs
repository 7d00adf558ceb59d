//! A job's figures by task: the subtasks of one chain's nodes that share an index, and so an actor.

use std::collections::BTreeMap;

use freshet_proto::v1::{Node, Subtask};

#[derive(Default)]
pub struct Task<'a> {
    /// Each with its node's position. The chain's head is first.
    pub stages: Vec<(usize, &'a Subtask)>,
}

impl<'a> Task<'a> {
    pub fn all_in(nodes: &'a [Node]) -> Vec<Self> {
        let mut tasks = BTreeMap::<_, Self>::new();
        for (position, node) in nodes.iter().enumerate() {
            for subtask in &node.subtasks {
                tasks.entry((node.chain, subtask.index)).or_default().stages.push((position, subtask));
            }
        }
        tasks.into_values().collect()
    }

    pub fn busy(&self) -> f64 {
        self.share(|stage| stage.busy)
    }

    pub fn blocked(&self) -> f64 {
        self.share(|stage| stage.blocked)
    }

    pub fn idle(&self) -> f64 {
        self.share(|stage| stage.idle)
    }

    fn share(&self, of_stage: fn(&Subtask) -> f64) -> f64 {
        self.stages.iter().map(|(_, stage)| of_stage(stage)).sum::<f64>().min(1.0)
    }
}
