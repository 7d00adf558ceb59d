//! The backend for any volume.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_core::{Error, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::staging::{self, HiddenFile};
use super::volume::{Node, Reader, Started, Volume};
use crate::backend::{Backend, Filter, RANGE_BYTES, RANGES_AHEAD, join, pieces};
use crate::staged::Staging;
use crate::{FileInfo, Prepared};

/// Small enough to be still in the processor's cache when it is decoded.
const LOCAL_BLOCK_BYTES: usize = 256 << 10;

pub(crate) struct Folders<V> {
    volume: Arc<V>,
    root: String,
}

impl<V> Clone for Folders<V> {
    fn clone(&self) -> Self {
        Self { volume: self.volume.clone(), root: self.root.clone() }
    }
}

impl<V: Volume> Folders<V> {
    pub fn new(volume: V, root: String) -> Self {
        Self { volume: Arc::new(volume), root }
    }

    /// Starts `call` on a thread that may block, with the absolute form of `path`.
    pub(super) fn run<T: Send + 'static>(
        &self,
        path: &str,
        call: impl FnOnce(&V, &str) -> Result<T> + Send + 'static,
    ) -> Started<T> {
        let (volume, path) = (self.volume.clone(), join(&self.root, path));
        V::start(move || call(&volume, &path))
    }

    /// Makes a call on this thread, which is for local volumes alone.
    pub(super) fn run_here<T>(&self, path: &str, call: impl FnOnce(&V, &str) -> Result<T>) -> Result<T> {
        call(&self.volume, &join(&self.root, path))
    }

    /// Every file at or under `path`, staged ones too, a folder at a time.
    fn walk(&self, path: &str, enter: Filter) -> BoxStream<'static, Result<FileInfo>> {
        let (this, start) = (self.clone(), path.trim_end_matches('/').to_owned());
        let folders = stream::try_unfold(vec![start], move |mut pending| {
            let (this, enter) = (this.clone(), enter.clone());
            async move {
                let Some(folder) = pending.pop() else { return Ok::<_, Error>(None) };
                let mut children = this.run(&folder, children_or_self).await?;
                children.sort_unstable_by(|a, b| b.0.cmp(&a.0));
                let mut files = Vec::new();
                for (name, node) in children {
                    let path = join(&folder, &name);
                    match node {
                        Node::Folder => pending.extend(enter(&path).then_some(path)),
                        file => files.extend(file_info(path, file)),
                    }
                }
                Ok(Some((stream::iter(files.into_iter().rev().map(Ok)), pending)))
            }
        });
        folders.try_flatten().boxed()
    }
}

#[async_trait]
impl<V: Volume> Backend for Folders<V> {
    async fn stat(&self, path: &str) -> Result<Option<FileInfo>> {
        Ok(self.run(path, V::stat).await?.and_then(|node| file_info(path.to_owned(), node)))
    }

    async fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.run(path, V::stat).await?.is_some())
    }

    fn list(&self, path: &str, enter: Filter) -> BoxStream<'static, Result<FileInfo>> {
        let is_visible = |file: &FileInfo| std::future::ready(staging::final_path(&file.path).is_none());
        self.walk(path, enter).try_filter(is_visible).boxed()
    }

    async fn read(&self, path: &str) -> Result<Bytes> {
        self.run(path, |volume, path| {
            let reader = volume.open(path)?;
            reader.read(0..reader.size()?)
        })
        .await
    }

    async fn read_range(&self, file: &FileInfo, range: Range<u64>) -> Result<Bytes> {
        let read = move |volume: &V, path: &str| volume.open(path)?.read(range);
        if V::IS_LOCAL { self.run_here(&file.path, read) } else { self.run(&file.path, read).await }
    }

    fn blocks(&self, file: &FileInfo, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let (this, path) = (self.clone(), file.path.clone());
        let opened = async move {
            if V::IS_LOCAL {
                let reader = this.run_here(&path, V::open)?;
                return Ok(
                    stream::iter(pieces(range, LOCAL_BLOCK_BYTES).map(move |r| reader.read(r))).boxed()
                );
            }
            let reader = Arc::new(this.run(&path, V::open).await?);
            let reads = pieces(range, RANGE_BYTES).map(move |range| {
                let reader = reader.clone();
                V::start(move || reader.read(range))
            });
            Ok(stream::iter(reads).buffered(RANGES_AHEAD).boxed())
        };
        opened.try_flatten_stream().boxed()
    }

    async fn write(&self, path: &str, content: Bytes) -> Result<()> {
        self.run(path, |volume, path| {
            staging::write_whole(volume, path, [Ok(content)].into_iter(), V::replace)
        })
        .await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.run(path, V::remove).await
    }

    async fn delete_all(&self, folder: &str) -> Result<()> {
        self.run(folder, V::remove_all).await
    }

    fn stage(&self, path: &str) -> Result<Box<dyn Staging>> {
        Ok(Box::new(HiddenFile::new(self.clone(), path)))
    }

    async fn commit(&self, file: &Prepared) -> Result<()> {
        let prepared = file.clone();
        self.run(&file.path, move |volume, path| staging::commit(volume, path, &prepared)).await
    }

    async fn discard(&self, file: &Prepared) -> Result<()> {
        self.run(&file.path, |volume, path| volume.remove(&staging::hidden_path(path))).await
    }

    async fn sweep(&self, folder: &str, doomed: &(dyn for<'a> Fn(&'a str) -> bool + Sync)) -> Result<usize> {
        let (mut files, mut count) = (self.walk(folder, Arc::new(|_| true)), 0);
        while let Some(file) = files.try_next().await? {
            if staging::final_path(&file.path).is_some_and(|path| doomed(&path)) {
                self.delete(&file.path).await?;
                count += 1;
            }
        }
        Ok(count)
    }
}

fn children_or_self<V: Volume>(volume: &V, path: &str) -> Result<Vec<(String, Node)>> {
    match volume.stat(path)? {
        Some(Node::Folder) => volume.children(path),
        file => Ok(file.map(|file| (String::new(), file)).into_iter().collect()),
    }
}

fn file_info(path: String, node: Node) -> Option<FileInfo> {
    let Node::File { size, modified_ms } = node else { return None };
    Some(FileInfo { path, size, modified_ms, version: None })
}
