//! PlainBuffer, the format in which rows travel: a header, then rows of tagged, checksummed cells.

mod checksum;
mod read;
mod row;
mod write;

#[cfg(test)]
pub(crate) use checksum::crc8;
pub use read::RowReader;
pub use row::{Cell, CellOp, Row, Sequence, Value};

/// Opens every buffer that holds a row. A buffer of no rows is empty.
pub const HEADER: [u8; 4] = [0x75, 0, 0, 0];

mod tag {
    pub const KEY: u8 = 0x01;
    pub const COLUMNS: u8 = 0x02;
    pub const CELL: u8 = 0x03;
    pub const NAME: u8 = 0x04;
    pub const VALUE: u8 = 0x05;
    pub const OP: u8 = 0x06;
    pub const VERSION: u8 = 0x07;
    pub const DELETE_MARKER: u8 = 0x08;
    pub const ROW_CHECKSUM: u8 = 0x09;
    pub const CELL_CHECKSUM: u8 = 0x0A;
    pub const EXTENSION: u8 = 0x0B;
    pub const SEQUENCE: u8 = 0x0C;
    pub const EPOCH: u8 = 0x0D;
    pub const TIME: u8 = 0x0E;
    pub const ROW_INDEX: u8 = 0x0F;
}

mod value_type {
    pub const INTEGER: u8 = 0x00;
    pub const DOUBLE: u8 = 0x01;
    pub const BOOLEAN: u8 = 0x02;
    pub const STRING: u8 = 0x03;
    pub const BINARY: u8 = 0x07;
    pub const INF_MIN: u8 = 0x09;
    pub const INF_MAX: u8 = 0x0A;
    pub const AUTO_INCREMENT: u8 = 0x0B;
}
