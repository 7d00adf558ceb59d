//! The `ALL` cache: loads the table before the first answer, and reloads it beside the join.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use freshet_core::connector::{Checked, Gauge, Gauges, Lookup, Matches, counted};
use freshet_core::{Batch, Error, Result};
use jiff::Timestamp;
use tablestore_client::Scan;
use tokio::sync::watch;
use tokio::time::sleep;

use super::packing::Packing;
use super::snapshot::{Snapshot, SnapshotBuilder};
use crate::remote::{Remote, fault};
use crate::table::Declared;

const SAMPLED_ROWS: i32 = 100;

pub struct WholeTable {
    declared: Arc<Declared>,
    packing: Packing,
    remote: Remote,
    current: watch::Sender<Option<Loaded>>,
}

struct Loaded {
    snapshot: Arc<Snapshot>,
    began: Instant,
    /// Why the reload that should have replaced it failed.
    failure: Option<String>,
}

impl WholeTable {
    pub fn new(declared: Arc<Declared>, packing: Packing) -> Self {
        Self { remote: declared.address.remote(), declared, packing, current: watch::Sender::new(None) }
    }

    async fn scan(&self, remote: &Remote) -> Result<Scan> {
        let table = remote.meta().await?;
        self.packing.check_against(table)?;
        let mut scan = Scan::whole(table);
        scan.columns = remote.columns_to_get(self.packing.names()).await?;
        Ok(scan)
    }

    async fn load(&self, holds: &(dyn Fn(usize) + Sync)) -> Result<()> {
        let (began, client) = (Instant::now(), self.remote.client().await?);
        let (mut scan, mut builder) = (self.scan(&self.remote).await?, SnapshotBuilder::default());
        while let Some(page) = client.next_page(&mut scan).await.map_err(fault)? {
            builder.add_page(&page, &self.packing)?;
            holds(self.memory_bytes() + builder.memory_bytes());
        }
        self.current.send_replace(Some(Loaded {
            snapshot: Arc::new(builder.finish()),
            began,
            failure: None,
        }));
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        self.current.borrow().as_ref().map_or(0, |loaded| loaded.snapshot.memory_bytes())
    }

    /// What is left of the span without reloads that the present lies in.
    fn barred_for(&self) -> Option<Duration> {
        let now = Timestamp::now();
        let span = self.declared.lookup.no_reloads.iter().find(|span| span.contains(&now))?;
        Some(span.end.duration_since(now).unsigned_abs())
    }
}

#[async_trait]
impl Lookup for WholeTable {
    fn describe(&self) -> String {
        format!("{}, cached whole", self.declared.address.describe())
    }

    fn may_reorder(&self) -> bool {
        self.declared.lookup.may_reorder
    }

    async fn fetch(&self, keys: Batch) -> Result<Matches> {
        let mut current = self.current.subscribe();
        let loaded = current.wait_for(Option::is_some).await;
        let snapshot = loaded.ok().and_then(|loaded| Some(loaded.as_ref()?.snapshot.clone()));
        let snapshot = snapshot.ok_or_else(|| Error::internal("the cache is gone"))?;
        let keys = self.packing.pack_keys(&keys)?;
        let found =
            keys.iter().enumerate().flat_map(|(at, key)| snapshot.find(key).map(move |row| (at, row)));
        self.packing.matches(found)
    }

    async fn check(&self) -> Result<Checked> {
        let remote = self.declared.address.impatient_remote();
        let (mut scan, mut builder) = (self.scan(&remote).await?, SnapshotBuilder::default());
        scan.page_rows = Some(SAMPLED_ROWS);
        if let Some(page) = remote.client().await?.next_page(&mut scan).await.map_err(fault)? {
            builder.add_page(&page, &self.packing)?;
        }
        Ok(Checked::passed(format!("read a sample of {}", counted(builder.finish().rows(), "row"))))
    }

    async fn serve(&self, holds: &(dyn Fn(usize) + Sync)) -> Result<()> {
        self.load(holds).await?;
        let Some(life) = self.declared.lookup.life else { return Ok(()) };
        loop {
            holds(self.memory_bytes());
            sleep(life).await;
            while let Some(wait) = self.barred_for() {
                sleep(wait).await;
            }
            if let Err(error) = self.load(holds).await {
                tracing::warn!(
                    "{}: the old cache stays, as a reload failed: {error}",
                    self.declared.address.describe()
                );
                self.current.send_modify(|loaded| {
                    loaded.iter_mut().for_each(|loaded| loaded.failure = Some(error.message().to_owned()));
                });
            }
        }
    }

    fn gauges(&self) -> Gauges {
        let Some(Loaded { snapshot, began, failure }) = &*self.current.borrow() else { return Gauges::new() };
        let mut gauges = vec![
            ("cacheAgeSeconds", Gauge::Max(began.elapsed().as_secs_f64())),
            ("cacheRows", Gauge::Max(snapshot.rows() as f64)),
            ("cacheBytes", Gauge::Max(snapshot.memory_bytes() as f64)),
        ];
        gauges.extend(failure.clone().map(|failure| ("reloadFailure", Gauge::Text(failure))));
        gauges
    }
}
