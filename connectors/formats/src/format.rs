//! A table's format, chosen by name and set by its options.

use freshet_core::connector::MetadataColumn;
use freshet_core::{Changelog, Error, Field, FromOption, Options, Result, Settings, did_you_mean};

use crate::{Avro, Encoder, Lines, Parquet};

const NAMES: [&str; 7] = ["avro", "canal-json", "csv", "debezium-json", "json", "parquet", "raw"];

/// Cheap to clone.
#[derive(Clone)]
pub struct Format {
    name: &'static str,
    layout: Layout,
}

/// How records lie in a file.
#[derive(Clone)]
pub enum Layout {
    Lines(Lines),
    Parquet(Parquet),
    Avro(Avro),
}

impl Format {
    /// Reads every `name.*` option. `columns` are those that files hold, so not the partition columns; the
    /// positions in a projection refer to them.
    pub fn from_options(
        name: &str,
        options: &Options,
        columns: &[Field],
        settings: &Settings,
    ) -> Result<Self> {
        let name = known_name(name, &NAMES).map_err(|error| options.blame("format", error))?;
        let options = &FormatOptions { options, prefix: "", name, is_for_files: true };
        let layout = match name {
            "avro" => Layout::Avro(Avro::new(options, columns)?),
            "parquet" => Layout::Parquet(Parquet::new(options, columns, settings)?),
            _ => Layout::Lines(Lines::named(options, columns)?),
        };
        Ok(Self { name, layout })
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The kinds of row that it can give and take.
    pub fn changelog(&self) -> Changelog {
        match &self.layout {
            Layout::Lines(lines) => lines.format().changelog(),
            _ => Changelog::InsertOnly,
        }
    }

    /// What its records hold beside the columns.
    pub fn metadata(&self) -> Vec<MetadataColumn> {
        match &self.layout {
            Layout::Lines(lines) => lines.format().metadata(),
            _ => Vec::new(),
        }
    }

    /// Whether a file may stay open across checkpoints, and files may be joined end to end.
    pub fn is_appendable(&self) -> bool {
        matches!(self.layout, Layout::Lines(_))
    }

    /// Starts a file. Fails if the table's options or types serve only for reading, so call it once while planning.
    pub fn encoder(&self) -> Result<Box<dyn Encoder>> {
        match &self.layout {
            Layout::Lines(lines) => lines.encoder(),
            Layout::Parquet(parquet) => parquet.encoder(),
            Layout::Avro(avro) => avro.encoder(),
        }
    }
}

pub(crate) fn known_name(name: &str, names: &[&'static str]) -> Result<&'static str> {
    names.iter().copied().find(|known| *known == name).ok_or_else(|| {
        let hint = did_you_mean(name, names).unwrap_or(format!("the formats are {}", names.join(", ")));
        Error::user(format!("there is no format '{name}'")).with_hint(hint)
    })
}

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
