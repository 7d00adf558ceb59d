//! From a URL and settings to the backend that serves it.

use std::path::{self, PathBuf};

use freshet_core::{Error, Result, Settings};

use crate::backend::Backend;
use crate::folders::{Disk, Folders};

pub(crate) struct Location {
    /// With no final `/`, unless it is the root of the local disk.
    pub url: String,
    /// `None` for local disk.
    pub service: Option<&'static str>,
    pub backend: Box<dyn Backend>,
}

impl Location {
    pub fn resolve(url: &str, _settings: &Settings) -> Result<Self> {
        let is_scheme = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric());
        let Some((scheme, rest)) = url.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) else {
            return Self::local(url);
        };
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix('/')) {
            ("file", None) => Self::local(&format!("/{rest}")),
            ("file", Some(path)) if path.starts_with('/') => Self::local(path),
            ("file", Some(_)) => Err(Error::user(format!("'{url}' names a host"))
                .with_hint("write file:///absolute/path with three slashes, or a path with no file://")),
            _ => Err(Error::user(format!("'{scheme}:' is not a kind of store that Freshet knows"))
                .with_hint("begin the path with oss://, s3:// or file://, or give a local path")),
        }
    }

    fn local(path: &str) -> Result<Self> {
        let root = absolute(path)?;
        Ok(Self { url: root.clone(), service: None, backend: Box::new(Folders::new(Disk, root)) })
    }
}

fn absolute(path: &str) -> Result<String> {
    let absolute = path::absolute(path).map_err(|error| Error::user(format!("path '{path}': {error}")))?;
    let tidy: PathBuf = absolute.components().collect();
    tidy.into_os_string().into_string().map_err(|path| Error::user(format!("the path {path:?} is not UTF-8")))
}
