//! Checkpoint storage, like Flink's `FileSystemCheckpointStorage`: the folder of one run's checkpoints, or of a
//! savepoint. It is flat, and no file in it is ever changed:
//!
//! | Name | Holds |
//! |---|---|
//! | `manifest-<attempt>-<checkpoint>` | A `Manifest`, which names the checkpoint's other files |
//! | `state-<attempt>-<random>` | Deltas of keyed state, a file of its cold tier, or a large blob of a source or sink |
//! | `marker` | Nothing. A node that cannot see it does not share the folder |

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use freshet_core::{Attempt, Error, Result, RunId, Settings};
use freshet_proto::internal::{Blob, Manifest, StoredFile, blob};
use freshet_state::envelope::{self, Kind};
use freshet_storage::{FileInfo, Store};
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;

use crate::files_of;

pub const MANIFEST: Kind = Kind { name: "checkpoint manifest", magic: *b"FRMF", version: 1 };
const BLOB: Kind = Kind { name: "state file", magic: *b"FRBL", version: 1 };
const MARKER: &str = "marker";
const MAX_INLINE_BYTES: usize = 16 << 10;
const REQUESTS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Folder {
    store: Store,
}

impl Folder {
    pub fn open(url: &str, settings: &Settings) -> Result<Self> {
        Ok(Self { store: Store::open(url, settings)? })
    }

    /// The URL of the folder for jobs called `name`, under a checkpoint folder. No name can lead out of it.
    pub fn url_for_name(root: &str, name: &str) -> String {
        const UNSAFE: &AsciiSet =
            &CONTROLS.add(b'/').add(b'\\').add(b'%').add(b'.').add(b'?').add(b'#').add(b':');
        format!("{}/{}", root.trim_end_matches('/'), utf8_percent_encode(name, UNSAFE))
    }

    pub fn url_for_run(root: &str, name: &str, run: RunId) -> String {
        format!("{}/{run}", Self::url_for_name(root, name))
    }

    pub fn url(&self) -> String {
        self.store.url("").trim_end_matches('/').to_owned()
    }

    pub async fn mark(&self) -> Result<()> {
        self.store.write(MARKER, Bytes::new()).await
    }

    pub async fn check_marked(&self) -> Result<()> {
        self.store.stat(MARKER).await?.map(drop).ok_or_else(|| {
            Error::user(format!("the checkpoint folder {} is not shared by all nodes", self.url())).with_hint(
                "set 'execution.checkpointing.dir' to a bucket, or to a path that every node mounts",
            )
        })
    }

    pub async fn write_state(&self, attempt: Attempt, content: Vec<u8>) -> Result<StoredFile> {
        let file = new_state_file(attempt, content.len() as u64);
        self.store.write(&file.path, content.into()).await?;
        Ok(file)
    }

    /// As [`Self::write_state`] for a local file that is complete, if this folder is on the same disk. This blocks.
    pub fn link_state(&self, attempt: Attempt, local: &File, bytes: u64) -> Result<Option<StoredFile>> {
        let file = new_state_file(attempt, bytes);
        Ok(self.store.link(&file.path, local)?.then_some(file))
    }

    /// Where a state file lies, if this folder is local or mounted.
    pub fn local_path(&self, file: &StoredFile) -> Option<PathBuf> {
        Some(self.store.local_path()?.join(&file.path))
    }

    /// Reads a file and hands it to `decode`, whose error then names it.
    pub async fn read<T>(&self, path: &str, decode: impl FnOnce(&Bytes) -> Result<T>) -> Result<T> {
        decode(&self.store.read(path).await?).map_err(|error| error.within(self.store.url(path)))
    }

    /// A part of a state file. Nothing checks it, so the caller must.
    pub async fn read_range(&self, file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
        let info = FileInfo { path: file.path.clone(), size: file.bytes, modified_ms: 0, version: None };
        self.store.read_range(&info, range).await
    }

    /// Deletes a state file that no manifest has named.
    pub async fn delete_state(&self, file: &StoredFile) -> Result<()> {
        self.store.delete(&file.path).await
    }

    pub async fn write_blob(&self, attempt: Attempt, content: Bytes) -> Result<Blob> {
        let place = match content.len() {
            ..=MAX_INLINE_BYTES => blob::Place::Inline(content),
            _ => blob::Place::File(self.write_state(attempt, envelope::seal(BLOB, &content)).await?),
        };
        Ok(Blob { place: Some(place) })
    }

    pub async fn read_blob(&self, blob: &Blob) -> Result<Bytes> {
        match &blob.place {
            Some(blob::Place::File(file)) => {
                self.read(&file.path, |bytes| Ok(bytes.slice_ref(envelope::open(BLOB, bytes)?))).await
            }
            Some(blob::Place::Inline(content)) => Ok(content.clone()),
            None => Ok(Bytes::new()),
        }
    }

    /// Stores a manifest, and gives its URL.
    pub async fn write_manifest(&self, manifest: &Manifest) -> Result<String> {
        let name = manifest_name(manifest);
        self.store.write(&name, envelope::seal(MANIFEST, &manifest.encode_to_vec()).into()).await?;
        Ok(self.store.url(&name))
    }

    /// Reads the manifest in this folder whose URL, here or wherever the folder once was, is `url`.
    pub async fn read_manifest(&self, url: &str) -> Result<Manifest> {
        self.read(url.rsplit('/').next().unwrap_or(url), |file| decode_manifest(file)).await
    }

    /// Opens what `--from` names: a manifest, or a folder and so its latest manifest.
    pub async fn find(url: &str, settings: &Settings) -> Result<(Self, Manifest)> {
        let (folder, name) = match url.rsplit_once('/') {
            Some((folder, name)) if name.starts_with("manifest-") => {
                (Self::open(folder, settings)?, name.to_owned())
            }
            _ => {
                let folder = Self::open(url, settings)?;
                let names = folder.names().await?;
                if names.iter().any(|name| name == "_metadata") {
                    return Err(Error::user(format!(
                        "{url} is one of Flink's savepoints, which Freshet cannot read"
                    ))
                    .with_hint("start with empty state, and say in each table's options where it starts"));
                }
                let name = latest_manifest(names).ok_or_else(|| {
                    Error::user(format!("there is no savepoint or checkpoint at {url}"))
                        .with_hint("give the path that `savepoint`, `stop` or `status` printed")
                })?;
                (folder, name)
            }
        };
        let manifest = folder.read_manifest(&name).await?;
        Ok((folder, manifest))
    }

    /// Copies a checkpoint into another folder, and gives its URL there. The manifest goes last, so a copy that has
    /// one is whole.
    pub async fn copy(&self, manifest: &Manifest, to: &Self) -> Result<String> {
        let copy = async |path: String| to.store.write(&path, self.store.read(&path).await?).await;
        stream::iter(paths_of(manifest)).map(Ok).try_for_each_concurrent(REQUESTS_AT_ONCE, copy).await?;
        to.write_manifest(manifest).await
    }

    /// Deletes what `old` names and `new`, which has been recorded in its place, does not.
    pub async fn retire(&self, old: &Manifest, new: &Manifest) -> Result<()> {
        self.store.delete(&manifest_name(old)).await?;
        self.delete(&paths_of(old) - &paths_of(new)).await
    }

    /// As [`Self::retire`], for every older manifest that is still here and is not of an attempt after `current`.
    pub async fn retire_all_before(&self, new: &Manifest, current: Attempt) -> Result<()> {
        let next = Attempt { number: current.number + 1, ..current };
        for name in self.names().await? {
            if checkpoint_in(&name).is_some_and(|checkpoint| checkpoint < new.checkpoint)
                && is_before(&name, next)
            {
                match self.read_manifest(&name).await {
                    Ok(old) => self.retire(&old, new).await?,
                    // The last leader has just retired it.
                    Err(_) if self.store.stat(&name).await?.is_none() => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    /// Deletes all that the attempts before `next` stored and `keep` does not name.
    pub async fn sweep(&self, next: Attempt, keep: Option<&Manifest>) -> Result<()> {
        let mut kept = keep.map(paths_of).unwrap_or_default();
        kept.extend(keep.map(manifest_name));
        self.delete(
            self.names()
                .await?
                .into_iter()
                .filter(|name| is_before(name, next) && !kept.contains(name))
                .collect(),
        )
        .await
    }

    pub async fn delete_all(&self) -> Result<()> {
        self.store.delete_all("").await
    }

    async fn names(&self) -> Result<Vec<String>> {
        self.store.list("", |_| false).map_ok(|file| file.path).try_collect().await
    }

    async fn delete(&self, paths: BTreeSet<String>) -> Result<()> {
        let delete = async |path: String| self.store.delete(&path).await;
        stream::iter(paths).map(Ok).try_for_each_concurrent(REQUESTS_AT_ONCE, delete).await
    }
}

fn new_state_file(attempt: Attempt, bytes: u64) -> StoredFile {
    StoredFile { path: format!("state-{attempt}-{:016x}", fastrand::u64(..)), bytes }
}

pub fn decode_manifest(file: &[u8]) -> Result<Manifest> {
    Manifest::decode(envelope::open(MANIFEST, file)?).map_err(|_| MANIFEST.damaged())
}

fn paths_of(manifest: &Manifest) -> BTreeSet<String> {
    files_of(&manifest.states).into_iter().map(|file| file.path.clone()).collect()
}

fn manifest_name(manifest: &Manifest) -> String {
    format!("manifest-{}-{}", Attempt::from(manifest.attempt.unwrap_or_default()), manifest.checkpoint)
}

/// Each statement numbers its checkpoints anew, so within a run the attempt decides. A manifest of another run is
/// the one that this run started from, and this run's numbers go on from its own.
fn latest_manifest(names: Vec<String>) -> Option<String> {
    let manifests: Vec<_> = names
        .into_iter()
        .filter_map(|name| Some((attempt_in(&name)?, checkpoint_in(&name)?, name)))
        .collect();
    let run = manifests.iter().max_by_key(|(_, checkpoint, _)| checkpoint)?.0.run;
    manifests.into_iter().filter(|(attempt, ..)| attempt.run == run).max().map(|(.., name)| name)
}

/// Whether a file is of an earlier attempt than `next`, or of the run that it started from.
fn is_before(name: &str, next: Attempt) -> bool {
    attempt_in(name).is_some_and(|made| made.run != next.run || made < next)
}

fn checkpoint_in(name: &str) -> Option<u64> {
    name.strip_prefix("manifest-")?.rsplit('-').next()?.parse().ok()
}

fn attempt_in(name: &str) -> Option<Attempt> {
    let mut parts = name.split('-').skip(1);
    let run = RunId(u64::from_str_radix(parts.next()?, 16).ok()?);
    Some(Attempt { run, number: parts.next()?.parse().ok()? })
}

#[test]
fn the_latest_manifest_is_of_the_latest_run_and_attempt() {
    for [older, latest] in [
        ["manifest-a-1-9", "manifest-a-1-10"],
        ["manifest-a-1-2", "manifest-a-2-1"],
        ["manifest-f-7-4", "manifest-a-1-5"],
    ] {
        let names = [latest, "state-a-9-00", older].map(str::to_owned);
        assert_eq!(latest_manifest(names.into()).unwrap(), latest);
    }
}
