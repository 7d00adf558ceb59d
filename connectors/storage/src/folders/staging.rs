//! Staging by rename: `name` grows as `.name.staged`, which only its own writer ever appends to.

use std::mem;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_core::Result;

use super::Folders;
use super::volume::{Node, Reader, Started, Volume};
use crate::Prepared;
use crate::backend::{RANGE_BYTES, pieces};
use crate::spool::{Spool, room_to_send};
use crate::staged::{Hiding, Staging};

const SUFFIX: &str = ".staged";
/// A remote volume is appended to in steps of this size, since each step opens and closes the file.
const APPEND_BYTES: usize = 16 << 20;

pub(super) fn hidden_path(path: &str) -> String {
    let (folder, name) = split(path);
    format!("{folder}.{name}{SUFFIX}")
}

/// The path that a hidden file is meant for, if it is one of ours. A scratch copy has a `-` and a number more.
pub(super) fn final_path(hidden: &str) -> Option<String> {
    let (folder, name) = split(hidden);
    let (name, rest) = name.strip_prefix('.')?.rsplit_once(SUFFIX)?;
    let is_ours =
        rest.is_empty() || rest.strip_prefix('-').is_some_and(|number| number.parse::<u64>().is_ok());
    is_ours.then(|| [folder, name].concat())
}

fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// Writes a scratch file of its own and renames it, so that rivals cannot mix their bytes.
pub(super) fn write_whole<V: Volume>(
    volume: &V,
    path: &str,
    mut content: impl Iterator<Item = Result<Bytes>>,
    rename: fn(&V, &str, &str) -> Result<()>,
) -> Result<()> {
    let scratch = format!("{}-{}", hidden_path(path), fastrand::u64(..));
    let mut write = || {
        volume.create_cold(&scratch, content.next().transpose()?.as_slice())?;
        content.try_for_each(|bytes| volume.append(&scratch, &[bytes?]))?;
        volume.sync(&scratch)?;
        rename(volume, &scratch, path)
    };
    write().inspect_err(|_| drop(volume.remove(&scratch)))
}

/// "Already done" is decided by looking, never by an error code, and again after a failure: a rival may have won.
pub(super) fn commit(volume: &impl Volume, path: &str, file: &Prepared) -> Result<()> {
    if file.hiding != Hiding::HiddenName {
        return Err(Prepared::other_store());
    }
    let is_done = || match volume.stat(path)? {
        Some(Node::File { size, .. }) if file.fits(size) => volume.sync(path).map(|()| true),
        Some(_) => Err(Prepared::name_taken()),
        None => Ok(false),
    };
    let hidden = hidden_path(path);
    if !is_done()?
        && let Err(error) = reveal(volume, &hidden, path, file)
        && !is_done()?
    {
        return Err(error);
    }
    if file.is_open { volume.remove(&hidden) } else { Ok(()) }
}

/// An open file's prefix is copied, because its writer may be alive and still appending.
fn reveal(volume: &impl Volume, hidden: &str, path: &str, file: &Prepared) -> Result<()> {
    match volume.stat(hidden)? {
        Some(Node::File { size, .. }) if !file.fits(size) => {
            Err(file.lost(&format!("{hidden} has {size} bytes")))
        }
        Some(Node::File { .. }) if file.is_open => {
            let reader = volume.open(hidden)?;
            write_whole(
                volume,
                path,
                pieces(0..file.size, RANGE_BYTES).map(|range| reader.read(range)),
                Volume::rename,
            )
        }
        Some(Node::File { .. }) => volume.rename(hidden, path),
        _ => Err(file.lost(&format!("{hidden} is gone"))),
    }
}

/// The file is opened anew for each append, and created only once: after a sweep, a stale writer fails.
pub(super) struct HiddenFile<V> {
    folders: Folders<V>,
    path: String,
    unsent: Spool,
    sending: Option<Started<()>>,
    is_created: bool,
    is_durable: bool,
}

impl<V: Volume> HiddenFile<V> {
    pub fn new(folders: Folders<V>, path: &str) -> Self {
        let path = path.to_owned();
        Self { folders, path, unsent: Spool::default(), sending: None, is_created: false, is_durable: false }
    }

    async fn finish_sending(&mut self) -> Result<()> {
        match self.sending.take() {
            Some(sending) => sending.await,
            None => Ok(()),
        }
    }

    async fn send(&mut self) -> Result<()> {
        self.finish_sending().await?;
        let room = room_to_send(self.unsent.size()).await;
        let content = mem::take(&mut self.unsent).load()?;
        let write = if mem::replace(&mut self.is_created, true) { V::append } else { V::create };
        self.sending = Some(self.folders.run(&self.path, move |volume, path| {
            let _room = room;
            write(volume, &hidden_path(path), &content)
        }));
        Ok(())
    }
}

#[async_trait]
impl<V: Volume> Staging for HiddenFile<V> {
    async fn append(&mut self, bytes: Bytes) -> Result<()> {
        self.is_durable &= bytes.is_empty();
        if !V::IS_LOCAL {
            self.unsent.push(bytes)?;
            return if self.unsent.size() >= APPEND_BYTES { self.send().await } else { Ok(()) };
        }
        if mem::replace(&mut self.is_created, true) {
            self.folders.run_here(&self.path, |volume, path| volume.append(&hidden_path(path), &[bytes]))
        } else {
            self.folders.run(&self.path, |volume, path| volume.create(&hidden_path(path), &[bytes])).await
        }
    }

    async fn persist(&mut self) -> Result<Hiding> {
        if !self.is_durable {
            if self.unsent.size() > 0 || !self.is_created {
                self.send().await?;
            }
            self.finish_sending().await?;
            self.folders.run(&self.path, |volume, path| volume.sync(&hidden_path(path))).await?;
            self.is_durable = true;
        }
        Ok(Hiding::HiddenName)
    }

    async fn discard(&mut self) -> Result<()> {
        self.finish_sending().await?;
        self.folders.run(&self.path, |volume, path| volume.remove(&hidden_path(path))).await
    }
}
