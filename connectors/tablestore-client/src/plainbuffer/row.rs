//! Rows, cells and values. They borrow their text and bytes.

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Value<'a> {
    Integer(i64),
    Double(f64),
    Boolean(bool),
    String(&'a str),
    Binary(&'a [u8]),
    /// Below every key value; for the bounds of a range.
    InfMin,
    /// Above every key value; for the bounds of a range.
    InfMax,
    /// Asks the service to choose this key column's value.
    AutoIncrement,
}

impl Value<'_> {
    /// The bytes that the service's limits count.
    pub fn data_size(&self) -> usize {
        match self {
            Self::Integer(_) | Self::Double(_) | Self::AutoIncrement => 8,
            Self::Boolean(_) => 1,
            Self::String(text) => text.len(),
            Self::Binary(bytes) => bytes.len(),
            Self::InfMin | Self::InfMax => 0,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Integer(_) => "INTEGER",
            Self::Double(_) => "DOUBLE",
            Self::Boolean(_) => "BOOLEAN",
            Self::String(_) => "STRING",
            Self::Binary(_) => "BINARY",
            Self::InfMin => "INF_MIN",
            Self::InfMax => "INF_MAX",
            Self::AutoIncrement => "AUTO_INCREMENT",
        }
    }
}

/// What a cell of an update does, when it does not simply set its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellOp {
    DeleteAllVersions = 1,
    DeleteOneVersion = 3,
    Increment = 4,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell<'a> {
    pub name: &'a str,
    /// Absent in a cell that deletes. There is no NULL: leave the cell out, or delete the column.
    pub value: Option<Value<'a>>,
    pub op: Option<CellOp>,
    pub version_ms: Option<i64>,
}

impl<'a> Cell<'a> {
    pub fn new(name: &'a str, value: Value<'a>) -> Self {
        Self { name, value: Some(value), op: None, version_ms: None }
    }

    /// The cell of an update that removes a column.
    pub fn delete(name: &'a str) -> Self {
        Self { name, value: None, op: Some(CellOp::DeleteAllVersions), version_ms: None }
    }

    pub fn at(self, version_ms: i64) -> Self {
        Self { version_ms: Some(version_ms), ..self }
    }

    /// The bytes that the service's limits count.
    pub fn data_size(&self) -> usize {
        self.name.len() + self.value.map_or(0, |value| value.data_size()) + self.version_ms.map_or(0, |_| 8)
    }
}

/// A change's place in its channel. It says nothing about the order of different channels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence {
    pub epoch: i32,
    pub time_us: i64,
    pub row_index: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row<'a> {
    /// In the order of the table's key.
    pub key: Vec<Cell<'a>>,
    pub columns: Vec<Cell<'a>>,
    /// Set by [`Encoder`](crate::Encoder) for a delete. In a tunnel's record, go by the action instead.
    pub delete_marker: bool,
    /// Only on a tunnel's change records.
    pub sequence: Option<Sequence>,
}

impl<'a> Row<'a> {
    pub fn new(key: Vec<Cell<'a>>, columns: Vec<Cell<'a>>) -> Self {
        Self { key, columns, ..Self::default() }
    }

    /// Empties the row and keeps its memory.
    pub fn clear(&mut self) {
        self.key.clear();
        self.columns.clear();
        self.delete_marker = false;
        self.sequence = None;
    }

    /// The value of a key column, or the first (newest) value of an attribute.
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        self.key.iter().chain(&self.columns).find(|cell| cell.name == name)?.value
    }

    /// The bytes that the service's limits count.
    pub fn data_size(&self) -> usize {
        self.key.iter().chain(&self.columns).map(Cell::data_size).sum()
    }
}
