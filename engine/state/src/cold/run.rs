//! A run: the files of one spill or one merge, which follow each other in order of their hashes.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use freshet_core::Result;

use super::disk::MemoryFile;
use super::entries::Shapes;
use super::file::{COLD, ColdFile, FileWriter};
use super::record::{NEVER_EXPIRES, Record, UNSTAMPED};
use super::{Disk, DiskFile};
use crate::KeyGroup;
use crate::file::FULL_BYTES;

#[derive(Clone)]
pub(super) struct Run {
    pub files: Vec<Arc<ColdFile>>,
    /// The key groups for which it counts. After a rescale, its files may also have keys of other groups.
    pub groups: Range<KeyGroup>,
    /// The hashes of the records that count.
    pub visible: RangeInclusive<u64>,
    /// When a job with a TTL first had the run. The TTL of records that have no time of their own counts from then.
    pub ttl_since_millis: Option<i64>,
}

/// A run as a checkpoint names it.
pub struct StoredRun {
    pub groups: Range<KeyGroup>,
    pub ttl_since_millis: Option<i64>,
    pub files: Vec<StoredColdFile>,
}

pub struct StoredColdFile {
    pub content: Arc<dyn DiskFile>,
    pub bytes: u64,
    /// The footer is the end of the file.
    pub footer_bytes: u64,
    /// No subtask needs the file unless it owns one of these.
    pub groups: Range<KeyGroup>,
}

/// A run of a checkpoint, cut down to the groups and the files that concern one subtask.
pub struct RunToOpen {
    pub groups: Range<KeyGroup>,
    pub ttl_since_millis: Option<i64>,
    pub files: Vec<FileToOpen>,
}

pub struct FileToOpen {
    pub content: Arc<dyn DiskFile>,
    pub footer: Vec<u8>,
}

impl FileToOpen {
    pub fn in_memory(file: &[u8], footer_bytes: u64) -> Result<Self> {
        let footer_start = file.len().checked_sub(footer_bytes as usize).ok_or_else(|| COLD.damaged())?;
        Ok(Self {
            content: Arc::new(MemoryFile(file.to_vec().into())),
            footer: file[footer_start..].to_vec(),
        })
    }
}

/// Some neighbouring blocks of a file, and the positions of the wanted hashes that they may have.
struct Read<'a> {
    file: &'a ColdFile,
    blocks: Range<usize>,
    wanted: Range<usize>,
}

/// Neighbouring blocks are read together up to this size.
const READ_BYTES: u64 = 64 << 10;

impl Run {
    /// A new run, unless there are no files.
    pub fn of(files: Vec<Arc<ColdFile>>, groups: &Range<KeyGroup>) -> Option<Self> {
        (!files.is_empty()).then(|| Self {
            files,
            groups: groups.clone(),
            visible: 0..=u64::MAX,
            ttl_since_millis: None,
        })
    }

    pub fn open(stored: RunToOpen, visible: RangeInclusive<u64>, shapes: &mut Shapes) -> Result<Self> {
        let open = |file: FileToOpen| ColdFile::open(file.content, &file.footer, shapes).map(Arc::new);
        let files = stored.files.into_iter().map(open).collect::<Result<_>>()?;
        Ok(Self { files, groups: stored.groups, visible, ttl_since_millis: stored.ttl_since_millis })
    }

    pub fn to_stored(&self, groups_of: impl Fn(&ColdFile) -> Range<KeyGroup>) -> StoredRun {
        let stored = |file: &Arc<ColdFile>| StoredColdFile {
            content: file.content.clone(),
            bytes: file.bytes(),
            footer_bytes: file.footer_bytes,
            groups: groups_of(file),
        };
        let (groups, files) = (self.groups.clone(), self.files.iter().map(stored).collect());
        StoredRun { groups, ttl_since_millis: self.ttl_since_millis, files }
    }

    /// The size of the blocks that count.
    pub fn bytes(&self) -> u64 {
        let visible = |file: &Arc<ColdFile>| {
            let span = file.span(&file.blocks_with(&self.visible));
            span.end - span.start
        };
        self.files.iter().map(visible).sum()
    }

    /// The time from which a record's TTL counts.
    #[inline]
    pub fn written_millis(&self, record: &Record) -> i64 {
        match record.written_millis {
            UNSTAMPED => self.ttl_since_millis.unwrap_or(UNSTAMPED),
            stamped => stamped,
        }
    }

    pub fn last_written_millis(&self) -> i64 {
        let unstamped = self.ttl_since_millis.unwrap_or(NEVER_EXPIRES);
        self.files.iter().map(|file| file.written_millis(unstamped)).max().unwrap_or(i64::MIN)
    }

    /// Looks up hashes, which must be sorted and distinct. Each record that it finds is passed to `visit`, in order,
    /// until that returns false. Returns the hashes that the filters let through, and the number of reads.
    pub fn find(
        &self,
        disk: &dyn Disk,
        hashes: &[u64],
        mut visit: impl FnMut(&Record, &ColdFile) -> Result<bool>,
    ) -> Result<(Vec<u64>, usize)> {
        let (wanted, reads) = self.plan_reads(hashes);
        let spans = reads.iter().map(|read| (&*read.file.content, read.file.span(&read.blocks)));
        disk.prefetch(&spans.collect::<Vec<_>>())?;
        let mut buffer = Vec::new();
        'reads: for read in &reads {
            read.file.read(&read.blocks, &mut buffer)?;
            let (mut rest, mut wanted) = (&buffer[..], &wanted[read.wanted.clone()]);
            while !rest.is_empty() && !wanted.is_empty() {
                let record = Record::take(&mut rest)?;
                while wanted.first().is_some_and(|&hash| hash < record.hash) {
                    wanted = &wanted[1..];
                }
                if wanted.first() == Some(&record.hash) && !visit(&record, read.file)? {
                    break 'reads;
                }
            }
        }
        Ok((wanted, reads.len()))
    }

    fn plan_reads(&self, hashes: &[u64]) -> (Vec<u64>, Vec<Read<'_>>) {
        let (hashes, mut wanted, mut reads) = (within(hashes, &self.visible), Vec::new(), Vec::<Read>::new());
        for file in &self.files {
            // The filter is asked in a loop without branches, so that the processor can overlap its cache misses.
            let (candidates, first) = (within(hashes, &file.hashes()), wanted.len());
            let mut count = first;
            wanted.resize(first + candidates.len(), 0);
            for &hash in candidates {
                wanted[count] = hash;
                count += usize::from(file.may_contain(hash));
            }
            wanted.truncate(count);

            let first_read = reads.len();
            for (position, &hash) in wanted.iter().enumerate().skip(first) {
                for block in file.blocks_with(&(hash..=hash)) {
                    let extends = |last: &&mut Read| {
                        let span = file.span(&last.blocks);
                        block < last.blocks.end
                            || block == last.blocks.end && span.end - span.start < READ_BYTES
                    };
                    match reads[first_read..].last_mut().filter(extends) {
                        Some(last) => (last.blocks.end, last.wanted.end) = (block + 1, position + 1),
                        None => reads.push(Read {
                            file,
                            blocks: block..block + 1,
                            wanted: position..position + 1,
                        }),
                    }
                }
            }
        }
        (wanted, reads)
    }
}

pub(super) fn within<'a>(sorted: &'a [u64], range: &RangeInclusive<u64>) -> &'a [u64] {
    let rest = &sorted[sorted.partition_point(|hash| hash < range.start())..];
    &rest[..rest.partition_point(|hash| hash <= range.end())]
}

/// Takes records in order of their hashes.
pub(super) struct RunWriter<'a> {
    disk: &'a dyn Disk,
    shapes: &'a Shapes,
    files: Vec<Arc<ColdFile>>,
    open: Option<FileWriter>,
}

impl<'a> RunWriter<'a> {
    pub fn new(disk: &'a dyn Disk, shapes: &'a Shapes) -> Self {
        Self { disk, shapes, files: Vec::new(), open: None }
    }

    #[inline]
    pub fn add(&mut self, record: &Record) -> Result<()> {
        let file = match &mut self.open {
            Some(file) => file,
            None => self.open.insert(FileWriter::new(self.disk)?),
        };
        file.add(record)?;
        if file.bytes() >= FULL_BYTES { self.close_file() } else { Ok(()) }
    }

    fn close_file(&mut self) -> Result<()> {
        self.files.extend(self.open.take().map(|file| file.finish(self.shapes)).transpose()?.map(Arc::new));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Arc<ColdFile>>> {
        self.close_file().map(|()| self.files)
    }
}
