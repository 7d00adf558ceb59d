//! The local disk.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytes::Bytes;
use freshet_core::{Blame, Error, Result};
use rustix::buffer::spare_capacity;
use rustix::fs::{Access, AtFlags, CWD, access, linkat};

use super::volume::{Node, Reader, Volume};
use crate::backend::{changed, not_found};

pub(crate) struct Disk;

impl Volume for Disk {
    const IS_LOCAL: bool = true;
    type Reader = File;

    fn stat(&self, path: &str) -> Result<Option<Node>> {
        Ok(if_present(fs::metadata(path))?.as_ref().and_then(node))
    }

    fn children(&self, folder: &str) -> Result<Vec<(String, Node)>> {
        let mut children = Vec::new();
        for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry.map_err(blame)?;
            // This follows links. A file may have been renamed since it was listed.
            let Some(node) = if_present(fs::metadata(entry.path()))?.as_ref().and_then(node) else {
                continue;
            };
            let name = entry.file_name().into_string().map_err(|name| {
                Error::user(format!("the name {name:?} in {folder} is not UTF-8")).with_hint("rename it")
            })?;
            children.push((name, node));
        }
        Ok(children)
    }

    fn open(&self, path: &str) -> Result<File> {
        if_present(File::open(path))?.ok_or_else(not_found)
    }

    fn create(&self, path: &str, content: &[Bytes]) -> Result<()> {
        create_folder(parent(Path::new(path))).map_err(blame)?;
        write_all(File::create_new(path), content)
    }

    #[cfg(target_os = "linux")]
    fn create_cold(&self, path: &str, content: &[Bytes]) -> Result<()> {
        create_folder(parent(Path::new(path))).map_err(blame)?;
        let file = File::create_new(path).map_err(blame)?;
        content.iter().try_for_each(|bytes| super::direct::write_all(&file, bytes)).map_err(blame)
    }

    fn append(&self, path: &str, content: &[Bytes]) -> Result<()> {
        write_all(File::options().append(true).open(path), content)
    }

    fn sync(&self, path: &str) -> Result<()> {
        let path = Path::new(path);
        sync(path).and_then(|()| sync(parent(path))).map_err(blame)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        fs::rename(from, to).and_then(|()| sync(parent(Path::new(to)))).map_err(blame)
    }

    fn remove(&self, path: &str) -> Result<()> {
        if_present(fs::remove_file(path)).map(drop)
    }

    fn remove_all(&self, folder: &str) -> Result<()> {
        if_present(fs::remove_dir_all(folder)).map(drop)
    }
}

impl Reader for File {
    fn size(&self) -> Result<u64> {
        Ok(self.metadata().map_err(blame)?.len())
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let size = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(size);
        while bytes.len() < size {
            let offset = range.start + bytes.len() as u64;
            match rustix::io::pread(self, spare_capacity(&mut bytes), offset) {
                Ok(0) => return Err(changed()),
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(blame(error.into())),
            }
        }
        bytes.truncate(size);
        Ok(bytes.into())
    }
}

/// Pipes, sockets and devices are neither files nor folders.
fn node(metadata: &Metadata) -> Option<Node> {
    let modified_ms = metadata.mtime() * 1_000 + metadata.mtime_nsec() / 1_000_000;
    let file = metadata.is_file().then_some(Node::File { size: metadata.len(), modified_ms });
    file.or(metadata.is_dir().then_some(Node::Folder))
}

fn write_all(file: io::Result<File>, content: &[Bytes]) -> Result<()> {
    file.and_then(|mut file| content.iter().try_for_each(|bytes| file.write_all(bytes))).map_err(blame)
}

/// Like `create_dir_all`, but each new folder's name is made durable.
fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folder(parent(folder))?;
    fs::create_dir_all(folder)?;
    sync(parent(folder))
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn if_present<T>(outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some).map_err(blame),
    }
}

/// Only a network mount has faults that pass.
fn blame(error: io::Error) -> Error {
    let passes = matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::StaleNetworkFileHandle);
    let is_full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    Error::new(if passes { Blame::Transient } else { Blame::User }, error.to_string())
        .with_hint(is_full.then(|| "make room there, and then resume the job".to_owned()))
}

/// Gives an open file, which may have no name yet, the durable name `path`. Returns false if the system cannot, as when
/// the file is on another disk.
pub(crate) fn link(file: &File, path: &Path) -> Result<bool> {
    create_folder(parent(path)).map_err(blame)?;
    let own_name = format!("/proc/self/fd/{}", file.as_raw_fd());
    if linkat(CWD, own_name, CWD, path, AtFlags::SYMLINK_FOLLOW).is_err() {
        return Ok(false);
    }
    file.sync_all().and_then(|()| sync(parent(path))).map(|()| true).map_err(blame)
}

/// Fails unless this process could make files in the folder, and the folder itself if need be.
pub(crate) fn check_folder(folder: &Path) -> Result<()> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    let fault = match access(nearest, Access::WRITE_OK | Access::EXEC_OK) {
        _ if !nearest.is_dir() => "is a file, not a folder".to_owned(),
        Err(error) => format!("cannot be written: {error}"),
        Ok(()) => return Ok(()),
    };
    Err(Error::user(format!("{} {fault}", nearest.display()))
        .with_hint("give a folder that you can write to"))
}
