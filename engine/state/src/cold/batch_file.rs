//! A temporary file of batches, for the sorted runs of an external sort. No checkpoint names it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use freshet_core::{Batch, Error, Result};

use super::file::COLD;
use super::{Disk, DiskFile};
use crate::{envelope, trim};

pub struct BatchFile {
    content: Arc<dyn DiskFile>,
    /// Where the batches lie that have not been read yet.
    unread: VecDeque<Range<u64>>,
    bytes: u64,
}

impl BatchFile {
    pub fn new(disk: &dyn Disk) -> Result<Self> {
        Ok(Self { content: disk.create()?, unread: VecDeque::new(), bytes: 0 })
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        let batch = batch.with_columns(trim(batch.columns())?).into_arrow()?;
        let sealed = envelope::seal_with(COLD, |out| {
            let mut writer = StreamWriter::try_new(out, batch.schema_ref())?;
            writer.write(&batch)?;
            Ok(writer.finish()?)
        })?;
        self.content.append(&sealed)?;
        self.unread.push_back(self.bytes..self.bytes + sealed.len() as u64);
        self.bytes += sealed.len() as u64;
        Ok(())
    }

    pub fn pop(&mut self) -> Result<Option<Batch>> {
        let Some(span) = self.unread.pop_front() else { return Ok(None) };
        let mut sealed = vec![0; (span.end - span.start) as usize];
        self.content.read(span.start, &mut sealed)?;
        let stream = envelope::open(COLD, &sealed).or_else(|damage| self.content.mend().and(Err(damage)))?;
        let batch = StreamReader::try_new(stream, None)?.next();
        Ok(Some(Batch::from_arrow(batch.ok_or_else(|| Error::internal("a sorted run lacks a batch"))??)))
    }
}
