//! The CRC-8 (polynomial 0x07) of cells and rows.

use super::Cell;

const TABLE: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut crc, mut bit) = (byte as u8, 0);
        while bit < 8 {
            crc = (crc << 1) ^ ((crc >> 7) * 0x07);
            bit += 1;
        }
        table[byte] = crc;
        byte += 1;
    }
    table
};

pub(crate) fn crc8(mut crc: u8, bytes: &[u8]) -> u8 {
    for byte in bytes {
        crc = TABLE[(crc ^ byte) as usize];
    }
    crc
}

/// The version precedes the operation here, though it follows it on the wire.
pub(super) fn of_cell(cell: &Cell, encoded_value: &[u8]) -> u8 {
    let mut crc = crc8(crc8(0, cell.name.as_bytes()), encoded_value);
    if let Some(version) = cell.version_ms {
        crc = crc8(crc, &version.to_le_bytes());
    }
    cell.op.map_or(crc, |op| crc8(crc, &[op as u8]))
}
