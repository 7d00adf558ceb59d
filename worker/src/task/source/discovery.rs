//! Watches a source for new splits. Each reader looks for itself, and takes those whose ids fall to it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use freshet_core::{Result, Subtask};
use freshet_proto::internal::{SourceState, SplitState};
use freshet_sql::SourceNode;
use futures::FutureExt;
use futures::future::BoxFuture;
use xxhash_rust::xxh3::xxh3_64;

use super::splits::peek_all;

pub struct Discovery {
    watch: Watch,
    /// Shared with the scan under way, and changed only between scans.
    seen: Arc<BTreeSet<String>>,
    scan: BoxFuture<'static, Result<Vec<SplitState>>>,
}

#[derive(Clone)]
struct Watch {
    source: SourceNode,
    interval: Duration,
    reader: Subtask,
}

impl Discovery {
    pub fn new(source: &SourceNode, stored: &[SourceState], reader: Subtask) -> Option<Self> {
        let watch = Watch { source: source.clone(), interval: source.source.watch_interval()?, reader };
        if watch.is_for_first_reader() && reader.index > 0 {
            return None;
        }
        let known = stored
            .iter()
            .flat_map(|state| state.seen.iter().chain(state.splits.iter().map(|split| &split.id)));
        let seen = Arc::new(known.filter(|id| watch.owns(id)).cloned().collect::<BTreeSet<_>>());
        Some(Self { scan: watch.clone().scan(seen.clone()).boxed(), watch, seen })
    }

    pub fn poll(&mut self, context: &mut Context) -> Poll<Result<Vec<SplitState>>> {
        let found = ready!(self.scan.poll_unpin(context))?;
        Arc::make_mut(&mut self.seen).extend(found.iter().map(|split| split.id.clone()));
        self.scan = self.watch.clone().scan(self.seen.clone()).boxed();
        Poll::Ready(Ok(found))
    }

    pub fn seen(&self) -> Vec<String> {
        self.seen.iter().cloned().collect()
    }
}

impl Watch {
    /// Readers look at different moments. Were splits with event time shared out, the first reader to look could
    /// move time past the rows that another has yet to find.
    fn is_for_first_reader(&self) -> bool {
        self.source.watermark.is_some() || self.source.source.is_ordered()
    }

    fn owns(&self, id: &str) -> bool {
        self.is_for_first_reader()
            || xxh3_64(id.as_bytes()) % self.reader.count as u64 == self.reader.index as u64
    }

    async fn scan(self, seen: Arc<BTreeSet<String>>) -> Result<Vec<SplitState>> {
        tokio::time::sleep(self.interval).await;
        let splits = self.source.source.later_splits(self.reader.count).await?;
        let new = splits.into_iter().filter(|split| self.owns(&split.id) && !seen.contains(&split.id));
        let new = new.map(SplitState::from).collect();
        peek_all(self.source, new).await
    }
}
