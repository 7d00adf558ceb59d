//! Opens the tables of a statement's lookup joins, and keeps their caches up to date.
//!
//! Loading a cache may take minutes. Rows that reached the join meanwhile would fill the channels before it, and every
//! barrier would be stuck behind them. So the tasks only take checkpoints, until the coordinator says that the tables
//! are open on every worker.

use std::future::pending;
use std::sync::Arc;

use freshet_core::Result;
use freshet_core::connector::Lookup;
use freshet_operators::OperatorSpec;
use freshet_sql::NodeKind;
use futures::future::try_join_all;

use crate::budget::Claim;
use crate::metrics::DeploymentMetrics;
use crate::task::{Context, TaskEvent};

struct Table {
    lookup: Arc<dyn Lookup>,
    label: String,
    memory: Claim,
}

/// The future runs until something fails, or until it is dropped.
pub fn run(metrics: &DeploymentMetrics, context: Context) -> impl Future<Output = Result<()>> + use<> {
    let (mut tables, mut has_lookups) = (Vec::new(), false);
    for (node, subtasks_here) in metrics.dataflow.nodes.iter().zip(&metrics.meters) {
        if let NodeKind::Operator(OperatorSpec::Lookup(join)) = &node.kind {
            has_lookups = true;
            if !subtasks_here.is_empty() {
                let (label, memory) = (node.label.clone(), context.memory.claim(&node.label));
                tables.push(Table { lookup: join.table.clone(), label, memory });
            }
        }
    }
    if !has_lookups {
        context.lookups_open.cancel();
    }
    async move {
        if has_lookups {
            try_join_all(tables.iter().map(Table::open)).await?;
            _ = context.events.send(TaskEvent::LookupsOpen);
            try_join_all(tables.iter().map(Table::maintain)).await?;
        }
        // A cache that is never reloaded still holds its memory.
        pending().await
    }
}

impl Table {
    async fn open(&self) -> Result<()> {
        self.lookup.open(&|bytes| self.memory.pin(bytes)).await.map_err(|error| error.within(&self.label))
    }

    async fn maintain(&self) -> Result<()> {
        self.lookup.maintain(&|bytes| self.memory.pin(bytes)).await.map_err(|error| error.within(&self.label))
    }
}
