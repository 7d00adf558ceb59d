//! A format's own options.

use freshet_core::{Error, Field, FromOption, Options, Result};

/// The options whose keys begin with a format's name.
pub(crate) struct FormatOptions<'a> {
    pub options: &'a Options,
    /// Such as `value.`, or nothing.
    pub prefix: &'a str,
    pub name: &'static str,
    pub is_for_files: bool,
}

impl FormatOptions<'_> {
    pub fn key(&self, key: &str) -> String {
        format!("{}{}.{key}", self.prefix, self.name)
    }

    pub fn get<T: FromOption>(&self, key: &str) -> Result<Option<T>> {
        self.options.get(&self.key(key))
    }

    pub fn get_or<T: FromOption>(&self, key: &str, default: T) -> Result<T> {
        self.options.get_or(&self.key(key), default)
    }

    /// One of an enumeration's values; the first is the default.
    pub fn choose<T: Clone>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        self.options.choose(&self.key(key), choices)
    }

    pub fn blame(&self, key: &str, error: Error) -> Error {
        self.options.blame(&self.key(key), error)
    }

    /// Refuses a column whose type the format cannot hold.
    pub fn unsupported(&self, column: &Field, why: &str) -> Error {
        let Field { name, ty } = column;
        Error::user(format!("the {} format cannot hold column `{name}` of type {ty}", self.name))
            .with_hint(why)
    }
}
