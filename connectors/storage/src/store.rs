//! A folder, or a single file, on any store.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use freshet_core::connector::Checked;
use freshet_core::{Blame, Result, Settings};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::account::Service;
use crate::backend::{Backend, Journal, check_path, join};
use crate::folders::check_folder;
use crate::location::Location;
use crate::probe::Probe;
use crate::{FileInfo, Prepared, StagedFile, Usage};

/// Paths are relative to the root, with `/` between folders, and are never escaped. `""` is the root itself.
/// Every error begins with the URL of the file at fault.
#[derive(Clone)]
pub struct Store(Arc<Location>);

impl Store {
    /// Opens a bare path, or a `file://`, `oss://`, `s3://` or `s3a://` URL. It does no I/O.
    pub fn open(url: &str, settings: &Settings) -> Result<Self> {
        Location::resolve(url, settings).map(|location| Self(Arc::new(location)))
    }

    /// The root's URL and the kind of store, with no secret: `oss://landing/events (OSS-HDFS)`.
    pub fn describe(&self) -> String {
        match self.0.service {
            Some(service) => format!("{} ({service})", self.url("")),
            None => self.url(""),
        }
    }

    /// Fails if the store needs a library that this machine cannot load. A store that is only down passes.
    pub async fn check_library(&self) -> Result<()> {
        if self.0.service != Some(Service::OssHdfs.name()) {
            return Ok(());
        }
        self.stat("").await.err().filter(|error| error.blame() == Blame::User).map_or(Ok(()), Err)
    }

    /// Learns what it can of whether files could be written here, and changes nothing.
    pub async fn check_writing(&self) -> Result<Checked> {
        if let Some(folder) = self.local_path() {
            return check_folder(folder)
                .map(|()| Checked::passed(format!("{} can be written", self.url(""))));
        }
        // A key may be confined to what lies under the root, and so be refused a look at the root's own name.
        self.exists(".freshet-probe").await?;
        if self.0.service != Some(Service::OssHdfs.name()) {
            // Recovery must list unfinished uploads, which takes a right of its own.
            self.sweep("", |_| false).await?;
        }
        Ok(Checked::passed(format!("the keys may list {}", self.describe()))
            .but_for("the right to write and delete, which --write tries"))
    }

    /// Makes the calls of a job on a hidden probe under `folder`, removes it, and tells what the service answered.
    /// Local disk needs no probe, since its permissions can be read.
    pub async fn check_by_writing(&self, folder: &str, usage: Usage) -> Result<Checked> {
        if self.local_path().is_some() {
            return self.check_writing().await;
        }
        let journal = Journal::default();
        let Location { url, service, backend } = &*self.0;
        let store = match backend.recording(journal.clone()) {
            Some(backend) => Self(Arc::new(Location { url: url.clone(), service: *service, backend })),
            None => self.clone(),
        };
        Probe::new(store, journal, folder).run(usage).await
    }

    /// The full URL of a path. That of a local file is its absolute path.
    pub fn url(&self, path: &str) -> String {
        join(&self.0.url, path)
    }

    /// The root's absolute path, if it is on local disk.
    pub fn local_path(&self) -> Option<&Path> {
        self.0.service.is_none().then(|| Path::new(&self.0.url))
    }

    /// The file at `path`. `None` if there is nothing there, or a folder.
    pub async fn stat(&self, path: &str) -> Result<Option<FileInfo>> {
        self.at(path, self.backend().stat(path)).await
    }

    /// Whether there is a file or a folder at `path`. In a bucket, a folder exists while it holds an object.
    pub async fn exists(&self, path: &str) -> Result<bool> {
        self.at(path, self.backend().exists(path)).await
    }

    /// Every file under `path`, or the file at `path`, or none if there is neither. Staged files are left out, and
    /// so is all of a folder whose path (from the root, with no final `/`) `enter` refuses.
    pub fn list(
        &self,
        path: &str,
        enter: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<FileInfo>> {
        self.stream_at(path, || self.backend().list(path, Arc::new(enter)))
    }

    /// A whole file. It is an error if there is none.
    pub async fn read(&self, path: &str) -> Result<Bytes> {
        self.at(path, self.backend().read(path)).await
    }

    /// The part of `range` that lies within the file. It is an error if an object was replaced, or a file cut short.
    pub async fn read_range(&self, file: &FileInfo, range: Range<u64>) -> Result<Bytes> {
        match clip(range, file) {
            range if range.is_empty() => Ok(Bytes::new()),
            range => self.at(&file.path, self.backend().read_range(file, range)).await,
        }
    }

    /// The bytes of [`Self::read_range`], in blocks of any size but zero. Once polled, a remote store reads up to
    /// 16 MiB ahead. Local disk is read by the polling thread.
    pub fn blocks(&self, file: &FileInfo, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        self.stream_at(&file.path, || self.backend().blocks(file, clip(range, file)))
    }

    /// Makes or replaces a file, and any folders above it. It appears whole, and is durable on return. Only on OSS-HDFS
    /// can a crash while replacing a file leave neither the old one nor the new.
    pub async fn write(&self, path: &str, content: Bytes) -> Result<()> {
        self.at(path, self.backend().write(path, content)).await
    }

    /// Makes a local file appear at a new `path` without copying it, if the store is on the same disk, and returns whether
    /// it has. The file is then durable, and must not change any more. This blocks.
    pub fn link(&self, path: &str, file: &std::fs::File) -> Result<bool> {
        let linked = self.local_path().map_or(Ok(false), |root| crate::folders::link(file, &root.join(path)));
        linked.map_err(|error| error.within(self.url(path)))
    }

    /// Removes a file, if it is there.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.at(path, self.backend().delete(path)).await
    }

    /// Removes a folder and all that is in it, if it is there. Unfinished uploads are left to [`Self::sweep`].
    pub async fn delete_all(&self, folder: &str) -> Result<()> {
        self.at(folder, self.backend().delete_all(folder)).await
    }

    /// Begins a file that will be committed as `path`, which no other writer or attempt may ever use.
    /// It does no I/O.
    pub fn stage(&self, path: &str) -> Result<StagedFile> {
        let staging = check_path(path).and_then(|()| self.backend().stage(path));
        Ok(StagedFile::new(path, self.url(path), staging.map_err(|error| error.within(self.url(path)))?))
    }

    /// Makes a prepared file visible. Any process may do so, any number of times, whatever a stale writer of the
    /// file is still doing. It is an error if the staged bytes are gone and the file is not there.
    pub async fn commit(&self, file: &Prepared) -> Result<()> {
        self.at(&file.path, self.backend().commit(file)).await
    }

    /// Removes a prepared file's staged bytes, if they are there. A committed file stays.
    pub async fn discard(&self, file: &Prepared) -> Result<()> {
        self.at(&file.path, self.backend().discard(file)).await
    }

    /// Removes the staged files under `folder` whose final paths (from the root) `doomed` picks, and counts them.
    pub async fn sweep(&self, folder: &str, doomed: impl Fn(&str) -> bool + Send + Sync) -> Result<usize> {
        self.at(folder, self.backend().sweep(folder, &doomed)).await
    }

    fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    async fn at<T>(&self, path: &str, action: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = async { check_path(path).map(|()| action)?.await };
        outcome.await.map_err(|error| error.within(self.url(path)))
    }

    fn stream_at<T: Send + 'static>(
        &self,
        path: &str,
        start: impl FnOnce() -> BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let url = self.url(path);
        let items = check_path(path).map_or_else(|error| stream::iter([Err(error)]).boxed(), |()| start());
        items.map_err(move |error| error.within(&url)).boxed()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe())
    }
}

fn clip(range: Range<u64>, file: &FileInfo) -> Range<u64> {
    range.start..range.end.min(file.size)
}
