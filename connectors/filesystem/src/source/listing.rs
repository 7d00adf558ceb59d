//! Finds the files that a scan reads.

use std::sync::{Arc, Once};

use arrow_array::Array;
use freshet_core::connector::Condition;
use freshet_core::{Error, Result, nearest};
use freshet_storage::{FileInfo, Store};
use futures::{StreamExt, TryStreamExt, future};

use super::SourceOptions;
use super::columns::file_path;
use crate::files::Files;
use crate::folder::split;

pub struct Listing {
    files: Arc<Files>,
    options: SourceOptions,
    partition_filter: Option<Condition>,
    stray_file_warning: Once,
}

impl Listing {
    pub fn new(files: Arc<Files>, options: SourceOptions, partition_filter: Option<Condition>) -> Self {
        Self { files, options, partition_filter, stray_file_warning: Once::new() }
    }

    pub async fn files(&self) -> Result<Vec<FileInfo>> {
        self.first_files(usize::MAX).await
    }

    pub async fn first_files(&self, most: usize) -> Result<Vec<FileInfo>> {
        let (files, filter) = (self.files.clone(), self.partition_filter.clone());
        let listed = self.files.folder.list(move |folder| is_wanted_folder(&files, filter.as_ref(), folder));
        let found: Vec<_> = listed
            .try_filter(|file| future::ready(self.is_wanted_file(file)))
            .take(most)
            .try_collect()
            .await?;

        // A bucket has no empty folders, so there a watched one may be yet to come.
        let store = &self.files.folder.store;
        let may_be_missing = self.options.monitor_interval.is_some() && store.local_path().is_none();
        if found.is_empty() && !may_be_missing && !store.exists("").await? {
            return Err(Error::user(format!("{}: there is no such file or folder", store.url("")))
                .with_hint(near_miss(store).unwrap_or(
                    "check the table's 'path'; a relative one starts from the working folder".to_owned(),
                )));
        }
        Ok(found)
    }

    /// An empty file has no rows. Leaving it out also lets a watcher find it again once it is written.
    fn is_wanted_file(&self, file: &FileInfo) -> bool {
        let Files { folder, partitioning, .. } = &*self.files;
        let matches = |pattern: &regex::Regex| pattern.is_match(&file_path(&folder.store, file));
        let path = folder.within(&file.path).unwrap_or_default();
        if file.size == 0
            || partitioning.is_hidden(split(path).1)
            || !self.options.pattern.as_ref().is_none_or(matches)
        {
            return false;
        }
        let is_in_partition = path.matches('/').count() >= partitioning.depth();
        if !is_in_partition {
            let url = folder.store.url(&file.path);
            self.stray_file_warning
                .call_once(|| tracing::warn!("files outside any partition are skipped: {url}"));
        }
        is_in_partition
    }
}

/// A partition that cannot be judged is entered, and its fault is reported when a row of it is read.
fn is_wanted_folder(files: &Files, filter: Option<&Condition>, folder: &str) -> bool {
    let is_ruled_out = |filter: &Condition| {
        let verdict = files.partitioning.values(folder).and_then(|values| filter(&values));
        verdict.is_ok_and(|verdict| verdict.is_null(0) || !verdict.value(0))
    };
    let is_partition = folder.split('/').count() == files.partitioning.depth();
    !(files.partitioning.is_hidden(split(folder).1) || is_partition && filter.is_some_and(is_ruled_out))
}

/// A hint that names what lies beside a missing local path, under nearly its name.
fn near_miss(store: &Store) -> Option<String> {
    let path = store.local_path()?;
    let beside = std::fs::read_dir(path.parent()?)
        .ok()?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let name = nearest(path.file_name()?.to_str()?, beside)?;
    Some(format!("check the table's 'path'; did you mean '{}'?", name.escape_debug()))
}
