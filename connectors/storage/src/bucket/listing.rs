//! Lists a folder flat, a thousand objects a request, and jumps over large folders that are not wanted.

use freshet_core::Result;
use futures::TryStreamExt;
use opendal::Lister;

use super::Bucket;
use super::failure::from_opendal;
use super::objects::file_info;
use crate::FileInfo;
use crate::backend::Filter;

const PAGE_SIZE: usize = 1_000;

pub(super) struct Listing {
    bucket: Bucket,
    path: String,
    enter: Filter,
    pages: Option<Lister>,
    /// The folder of the last object, and the outermost folder on the way to it that was refused.
    verdict: Option<(String, Option<String>)>,
    skipped_in_a_row: usize,
    is_folder: bool,
    is_over: bool,
}

impl Listing {
    pub fn new(bucket: Bucket, path: &str, enter: Filter) -> Self {
        let path = path.trim_end_matches('/').to_owned();
        Self {
            bucket,
            path,
            enter,
            pages: None,
            verdict: None,
            skipped_in_a_row: 0,
            is_folder: false,
            is_over: false,
        }
    }

    pub async fn next(&mut self) -> Result<Option<FileInfo>> {
        while !self.is_over {
            let pages = match &mut self.pages {
                Some(pages) => pages,
                None => self.pages.insert(self.bucket.pages(&self.path, PAGE_SIZE, None).await?),
            };
            let Some(entry) = pages.try_next().await.map_err(from_opendal)? else {
                self.is_over = true;
                return if self.is_folder { Ok(None) } else { self.bucket.file(&self.path).await };
            };
            self.is_folder = true;
            let path = self.bucket.path_of(entry.path());
            match self.refused_folder(path) {
                Some(folder) => self.skip(&folder).await?,
                None if entry.metadata().is_file() => return Ok(Some(file_info(path, entry.metadata()))),
                None => {}
            }
        }
        Ok(None)
    }

    fn refused_folder(&mut self, path: &str) -> Option<String> {
        let parent = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
        if self.verdict.as_ref().is_none_or(|(folder, _)| folder != parent) {
            let ends = parent.match_indices('/').map(|(end, _)| end).filter(|end| *end > self.path.len());
            let refused =
                ends.map(|end| &parent[..end]).find(|folder| !(self.enter)(folder)).map(str::to_owned);
            if self.verdict.as_ref().is_none_or(|(_, before)| *before != refused) {
                self.skipped_in_a_row = 0;
            }
            self.verdict = Some((parent.to_owned(), refused));
        }
        self.verdict.as_ref()?.1.clone()
    }

    /// A jump costs a request, so it is made only out of a folder that has filled a page.
    async fn skip(&mut self, folder: &str) -> Result<()> {
        self.skipped_in_a_row += 1;
        if self.skipped_in_a_row == PAGE_SIZE {
            let last_name = format!("{folder}/{}", char::MAX);
            self.pages = Some(self.bucket.pages(&self.path, PAGE_SIZE, Some(&last_name)).await?);
        }
        Ok(())
    }
}
