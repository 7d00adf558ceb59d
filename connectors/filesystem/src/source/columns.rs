//! Completes a file's batches with the columns that come from its path and its metadata.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, Scalar, StringViewArray, UInt32Array};
use arrow_select::take::take;
use arrow_select::zip::zip;
use freshet_core::connector::{MetadataColumn, RowFilter, ScanColumn, bad_record};
use freshet_core::{Batch, Result, TypeKind};
use freshet_storage::{FileInfo, Store};

use crate::files::{FILE_NAME, Files, defaults_to_file_name};
use crate::folder::split;

type Describe = fn(&Store, &FileInfo) -> ArrayRef;

const FILE_METADATA: [(&str, TypeKind, Describe); 4] = [
    ("file.path", TypeKind::STRING, |store, file| text(&file_path(store, file))),
    (FILE_NAME, TypeKind::STRING, file_name),
    ("file.size", TypeKind::BigInt, |_, file| Arc::new(Int64Array::from_value(file.size.cast_signed(), 1))),
    ("file.modification-time", TypeKind::TimestampLtz(3), |_, file| {
        Arc::new(Int64Array::from_value(file.modified_ms, 1))
    }),
];

pub fn file_metadata() -> Vec<MetadataColumn> {
    FILE_METADATA.map(|(key, kind, _)| MetadataColumn { key, ty: kind.not_null() }).to_vec()
}

/// With no scheme or bucket.
pub fn file_path(store: &Store, file: &FileInfo) -> String {
    let url = store.url(&file.path);
    match store.local_path() {
        Some(_) => url,
        None => format!("/{}", url.splitn(4, '/').nth(3).unwrap_or_default()),
    }
}

fn file_name(store: &Store, file: &FileInfo) -> ArrayRef {
    text(split(&store.url(&file.path)).1)
}

fn text(value: &str) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values([value]))
}

/// Where each column of a scan comes from.
#[derive(Clone)]
pub struct Projection {
    /// What to ask the format for, each column once.
    pub decoded: Vec<ScanColumn>,
    /// Its positions are in `decoded`.
    pub filter: Option<RowFilter>,
    origins: Vec<Origin>,
}

#[derive(Clone, Copy)]
enum Origin {
    Decoded(usize),
    DecodedOrFileName(usize),
    /// A bad record's place within its file.
    Place(usize),
    Partition(usize),
    File(Describe),
}

impl Projection {
    pub fn new(files: &Files, columns: &[ScanColumn]) -> Self {
        let mut decoded = Vec::new();
        let mut decode = |column| {
            decoded.iter().position(|asked| *asked == column).unwrap_or_else(|| {
                decoded.push(column);
                decoded.len() - 1
            })
        };
        let origins = columns.iter().map(|&column| match column {
            ScanColumn::Metadata(key) => match FILE_METADATA.iter().find(|(known, ..)| *known == key) {
                Some((.., describe)) => Origin::File(*describe),
                None if key == bad_record::PLACE => Origin::Place(decode(column)),
                None => Origin::Decoded(decode(column)),
            },
            ScanColumn::Physical(position) => {
                let partition_by = &files.definition.partition_by;
                if let Some(level) = partition_by.iter().position(|&column| column == position) {
                    return Origin::Partition(level);
                }
                let index =
                    decode(ScanColumn::Physical(files.stored_columns.partition_point(|&c| c < position)));
                if defaults_to_file_name(&files.definition.columns[position]) {
                    Origin::DecodedOrFileName(index)
                } else {
                    Origin::Decoded(index)
                }
            }
        });
        Self { origins: origins.collect(), decoded, filter: None }
    }

    /// The same with a scan's filter, if that reads only what the files hold.
    pub fn filtered(&self, filter: RowFilter) -> Option<Self> {
        let decoded = |&column: &usize| match self.origins[column] {
            Origin::Decoded(index) => Some(index),
            _ => None,
        };
        let columns = filter.columns.iter().map(decoded).collect::<Option<_>>()?;
        Some(Self { filter: Some(RowFilter { columns, ..filter }), ..self.clone() })
    }

    /// `may_lack_name` says that a NULL in an undeclared `file.name` column means that the file has none.
    pub fn for_file(&self, files: &Files, file: &FileInfo, may_lack_name: bool) -> Result<FileColumns> {
        let store = &files.folder.store;
        let partition = files.partitioning.values(files.folder.within(&file.path).unwrap_or_default());
        let partition = partition.map_err(|error| error.within(store.url(&file.path)))?;
        let columns = self.origins.iter().map(|origin| match *origin {
            Origin::DecodedOrFileName(index) if may_lack_name => {
                Column::DecodedOr(index, file_name(store, file))
            }
            Origin::Decoded(index) | Origin::DecodedOrFileName(index) => Column::Decoded(index),
            Origin::Place(index) => Column::Place(index, store.url(&file.path)),
            Origin::Partition(level) => Column::Constant(partition.column(level).clone()),
            Origin::File(describe) => Column::Constant(describe(store, file)),
        });
        Ok(FileColumns(columns.collect()))
    }
}

/// A [`Projection`] with one file's values in it.
pub struct FileColumns(Vec<Column>);

enum Column {
    Decoded(usize),
    /// With a value to put in place of NULL.
    DecodedOr(usize, ArrayRef),
    /// With the file's URL, to put before it.
    Place(usize, String),
    /// One value, repeated for the longest batch so far.
    Constant(ArrayRef),
}

impl FileColumns {
    pub fn complete(&mut self, decoded: &Batch) -> Result<Batch> {
        let rows = decoded.rows();
        let columns = self.0.iter_mut().map(|column| match column {
            Column::Decoded(index) => Ok(decoded.column(*index).clone()),
            Column::DecodedOr(index, value) => {
                let given = decoded.column(*index);
                let is_given = BooleanArray::from_iter((0..rows).map(|row| given.is_valid(row)));
                Ok(zip(&is_given, given, &Scalar::new(&*value))?)
            }
            Column::Place(index, url) => {
                let within = decoded.column(*index).as_string_view().iter();
                let places = within.map(|within| Some(format!("{url}, {}", within?)));
                Ok(Arc::new(StringViewArray::from_iter(places)) as ArrayRef)
            }
            Column::Constant(values) => {
                if values.len() < rows {
                    *values = take(values, &UInt32Array::from_value(0, rows), None)?;
                }
                Ok(values.slice(0, rows))
            }
        });
        Ok(decoded.with_columns(columns.collect::<Result<_>>()?))
    }
}
