//! One subtask's writer: buffers upserts if asked to, picks partitions, and hands records to a producer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_core::connector::{Barrier, SinkWriter};
use freshet_core::{Batch, Result, Subtask, Watermark};

use super::encode::{Encoded, Encoder, Record};
use super::options::Partitioner;
use super::pool::Pool;
use super::producer::Producer;
use crate::table::Declared;

pub(super) enum Outlet {
    Plain(Arc<Producer>),
    Transactions(Arc<Pool>),
}

pub(super) struct Writer {
    table: Arc<Declared>,
    encoder: Arc<Encoder>,
    outlet: Outlet,
    buffer: Vec<Encoded>,
    buffered_rows: usize,
    /// When the oldest rows in the buffer must leave.
    due: Option<Instant>,
    /// By topic: how many partitions it has, and whose turn it is.
    rotations: HashMap<String, (usize, usize)>,
    subtask: Subtask,
}

impl Writer {
    pub fn new(table: Arc<Declared>, encoder: Arc<Encoder>, outlet: Outlet, subtask: Subtask) -> Self {
        let (buffer, rotations) = Default::default();
        Self { table, encoder, outlet, buffer, buffered_rows: 0, due: None, rotations, subtask }
    }

    async fn send_buffer(&mut self) -> Result<()> {
        if self.buffered_rows == 0 {
            return Ok(());
        }
        let buffer = std::mem::take(&mut self.buffer);
        (self.buffered_rows, self.due) = (0, None);
        let producer = match &self.outlet {
            Outlet::Plain(producer) => producer.clone(),
            Outlet::Transactions(pool) => pool.current().await?,
        };
        let mut rows: Vec<_> =
            buffer.iter().flat_map(|each| (0..each.len()).map(move |row| (each, row))).collect();
        if self.table.sink.buffer.is_some() {
            keep_last_of_each_key(&mut rows);
        }
        for (encoded, row) in rows {
            let partition = self.partition(encoded.topic(row), &producer).await?;
            while !producer.try_send(Record { partition, ..encoded.record(row) })? {
                producer.room().await?;
            }
        }
        producer.check()
    }

    /// `None` leaves it to the client.
    async fn partition(&mut self, topic: &str, producer: &Arc<Producer>) -> Result<Option<i32>> {
        let step = match self.table.sink.partitioner {
            Partitioner::Default => return Ok(None),
            Partitioner::Fixed => 0,
            Partitioner::RoundRobin => 1,
        };
        let (partitions, turn) = match self.rotations.get_mut(topic) {
            Some(rotation) => rotation,
            None => {
                let first = (producer.partitions(topic).await?, self.subtask.index);
                self.rotations.entry(topic.to_owned()).or_insert(first)
            }
        };
        *turn += step;
        Ok(Some((*turn % *partitions) as i32))
    }
}

fn keep_last_of_each_key(rows: &mut Vec<(&Encoded, usize)>) {
    let mut seen = HashSet::new();
    rows.reverse();
    rows.retain(|&(encoded, row)| seen.insert((encoded.topic(row), encoded.key(row))));
    rows.reverse();
}

#[async_trait]
impl SinkWriter for Writer {
    async fn write(&mut self, batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        self.buffer.push(self.encoder.encode(&batch).await?);
        self.buffered_rows += batch.rows();
        match self.table.sink.buffer {
            Some(buffering) if self.buffered_rows < buffering.rows => {
                self.due = self.due.or(Instant::now().checked_add(buffering.interval));
                Ok(())
            }
            _ => self.send_buffer().await,
        }
    }

    async fn prepare(&mut self, barrier: Barrier, _watermark: Watermark) -> Result<Bytes> {
        self.send_buffer().await?;
        match &self.outlet {
            Outlet::Plain(producer) => producer.flush().await.map(|()| Bytes::new()),
            Outlet::Transactions(pool) => pool.prepare(barrier.checkpoint).await?.encode(),
        }
    }

    fn checkpoint_due(&self) -> Option<Instant> {
        self.due
    }
}
