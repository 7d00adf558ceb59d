//! A `filesystem` table: where its files are, and which of its columns they hold.

use std::sync::Arc;

use freshet_core::connector::{
    Connector, Inference, MetadataColumn, Scan, Sink, Sketch, Source, Table, TableDefinition, Write,
    bad_record,
};
use freshet_core::{Changelog, Error, Options, Result};
use freshet_formats::{Format, Layout};

use crate::folder::Folder;
use crate::partition::Partitioning;
use crate::sink::{FileSink, SinkOptions};
use crate::source::{self, FileSource, SourceOptions};

pub struct Filesystem;

impl Connector for Filesystem {
    fn name(&self) -> &'static str {
        "filesystem"
    }

    fn table(&self, definition: &TableDefinition, options: &Options) -> Result<Box<dyn Table>> {
        let files = Arc::new(Files::new(definition, options)?);
        Ok(Box::new(FileTable {
            source: SourceOptions::new(options)?,
            sink: SinkOptions::new(definition, options)?,
            files,
        }))
    }

    fn infer(&self, sketch: Sketch) -> Option<Inference> {
        source::infer(sketch)
    }
}

/// What reading and writing both need to know.
pub struct Files {
    pub definition: TableDefinition,
    pub folder: Folder,
    pub format: Format,
    pub partitioning: Partitioning,
    /// The positions of the table's columns that files hold: all but the partition columns.
    pub stored_columns: Vec<usize>,
}

impl Files {
    fn new(definition: &TableDefinition, options: &Options) -> Result<Self> {
        let path: String = options.require("path")?;
        let folder =
            Folder::open(&path, &definition.settings).map_err(|error| options.blame("path", error))?;
        let stored_columns: Vec<_> = (0..definition.columns.len())
            .filter(|column| !definition.partition_by.contains(column))
            .collect();
        if stored_columns.is_empty() && !definition.partition_by.is_empty() {
            return Err(Error::user(
                "every column is a partition column, which leaves nothing for the files",
            )
            .with_hint("take a column out of PARTITIONED BY"));
        }
        let mut fields: Vec<_> =
            stored_columns.iter().map(|&column| definition.columns[column].clone()).collect();
        fields.iter_mut().for_each(|field| field.ty.nullable |= source::defaults_to_file_name(field));
        let name: String = options.require("format")?;
        Ok(Self {
            definition: definition.clone(),
            format: Format::from_options(&name, options, &fields, &definition.settings)?,
            partitioning: Partitioning::new(definition, options)?,
            folder,
            stored_columns,
        })
    }

    pub fn describe(&self) -> String {
        format!("{} files in {}", self.format.name(), self.folder.describe())
    }
}

struct FileTable {
    files: Arc<Files>,
    source: SourceOptions,
    sink: SinkOptions,
}

impl Table for FileTable {
    fn metadata(&self) -> Vec<MetadataColumn> {
        let mut columns = [source::file_metadata(), self.files.format.metadata()].concat();
        if let Layout::Lines(_) = self.files.format.layout() {
            columns.extend(bad_record::columns());
        }
        columns
    }

    fn changelog(&self) -> Changelog {
        self.files.format.changelog()
    }

    fn source(&self, scan: Scan) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(FileSource::new(self.files.clone(), self.source.clone(), scan)?))
    }

    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(FileSink::new(self.files.clone(), self.sink.clone(), write)?))
    }
}
