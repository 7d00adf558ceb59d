//! An embedded job's own folder under the checkpoint folder: its lock, and the record of its progress.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use freshet_core::{Error, Result, RunId, Settings};
use freshet_job::Folder;
use freshet_proto::internal::{Progress, Write};
use freshet_state::envelope::{self, Kind};
use freshet_storage::Store;
use futures::TryStreamExt;
use xxhash_rust::xxh3::xxh3_64;

use crate::leader::DEFAULT_ROOT;
use crate::ledger::{self, Ledger};

const PROGRESS: Kind = Kind { name: "record of the job's progress", magic: *b"FRPG", version: 1 };
const PREFIX: &str = "progress-";

/// The default one keeps nothing, for a script that only looks.
#[derive(Default)]
pub struct Home {
    store: Option<Store>,
    /// The number of the latest record, or 0. Each has a new name, as not every store replaces a file in one step.
    latest: AtomicU64,
    _lock: Option<File>,
}

impl Home {
    pub async fn open(root: &str, name: &str, settings: &Settings) -> Result<Self> {
        let store = Store::open(&Folder::url_for_name(root, name), settings)?;
        let lock = lock(&store)?;
        let files: Vec<_> = store.list("", |_| false).try_collect().await?;
        let mut numbers: Vec<u64> =
            files.iter().filter_map(|file| file.path.strip_prefix(PREFIX)?.parse().ok()).collect();
        numbers.sort_unstable();
        let latest = numbers.pop().unwrap_or(0);
        for older in numbers {
            store.delete(&record_name(older)).await?;
        }
        Ok(Self { store: Some(store), latest: latest.into(), _lock: Some(lock) })
    }

    pub async fn progress(&self) -> Result<Option<Progress>> {
        let (Some(store), latest @ 1..) = (&self.store, self.latest.load(Ordering::Relaxed)) else {
            return Ok(None);
        };
        let name = record_name(latest);
        let stored = envelope::open(PROGRESS, &store.read(&name).await?).and_then(ledger::decode::<Progress>);
        let progress = stored.map_err(|error| error.within(store.url(&name)))?;
        // The folder may have been moved since.
        Ok(Some(Progress { folder: store.url(&RunId(progress.run).to_string()), ..progress }))
    }

    /// From here on, the same command starts a new run. Whatever else is in the folder is not this run's, and stays.
    pub async fn erase(&self, run: RunId) -> Result<()> {
        let Some(store) = &self.store else { return Ok(()) };
        store.delete_all(&run.to_string()).await?;
        store.delete(&record_name(self.latest.load(Ordering::Relaxed))).await?;
        _ = store.local_path().map(fs::remove_dir);
        Ok(())
    }
}

#[async_trait]
impl Ledger for Home {
    async fn record(&self, writes: Vec<Write>) -> Result<()> {
        let progress = writes.into_iter().find(ledger::is_progress).and_then(|write| write.value);
        let (Some(store), Some(progress)) = (&self.store, progress) else { return Ok(()) };
        let before = self.latest.fetch_add(1, Ordering::Relaxed);
        store.write(&record_name(before + 1), envelope::seal(PROGRESS, &progress).into()).await?;
        store.delete(&record_name(before)).await
    }
}

fn record_name(number: u64) -> String {
    format!("{PREFIX}{number}")
}

/// Keeps a second process from running the same job. The system lets go of the lock when its holder dies.
fn lock(home: &Store) -> Result<File> {
    let path = match home.local_path() {
        Some(folder) => folder.with_extension("lock"),
        None => {
            PathBuf::from(DEFAULT_ROOT).join(format!("{:016x}.lock", xxh3_64(home.describe().as_bytes())))
        }
    };
    let cannot = |error| {
        Error::user(format!("cannot lock {}: {error}", path.display()))
            .with_hint("set 'execution.checkpointing.dir' to a folder that you can write to")
    };
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(cannot)?;
    let file = File::create(&path).map_err(cannot)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(cannot(error)),
        Err(TryLockError::WouldBlock) => {
            Err(Error::user(format!("the job in {} is already running", home.url("")))
                .with_hint("stop it first; to run both, SET 'pipeline.name' to another name"))
        }
    }
}
