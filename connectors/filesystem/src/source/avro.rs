//! Reads a range of an Avro file. A block belongs to the range in which the sync marker before it starts.

use freshet_core::connector::ScanColumn;
use freshet_core::{Error, Result};
use freshet_formats::{Avro, AvroFile};

use super::feed::Feed;
use super::open_file::{GLANCE_BYTES, OpenFile};
use super::position::Position;

/// Blocks are seldom longer than this.
const PEEK_BYTES: u64 = 256 << 10;

pub async fn header(avro: &Avro, file: &mut OpenFile, columns: &[ScanColumn]) -> Result<AvroFile> {
    file.hold_if_small().await?;
    let mut length = GLANCE_BYTES;
    loop {
        let head = file.read(0..length).await?;
        match avro.open(&head, file.info.size, columns).map_err(|error| error.within(file.url()))? {
            Some(header) => return Ok(header),
            None if length < file.info.size => length *= 4,
            None => return Err(Error::user(format!("{}: the file ends within its Avro header", file.url()))),
        }
    }
}

pub async fn open(header: &AvroFile, file: &OpenFile, position: &Position) -> Result<Feed> {
    let start = start(header, file, position).await?;
    let end = block_after(header, file, position.range.end).await?;
    Ok(Feed::new(file.blocks(start..end), header.decoder(start), true))
}

/// The first block or so from the position.
pub async fn glance(header: &AvroFile, file: &OpenFile, position: &Position) -> Result<Feed> {
    let start = start(header, file, position).await?;
    Ok(Feed::new(file.blocks(start..start + PEEK_BYTES), header.decoder(start), false))
}

async fn start(header: &AvroFile, file: &OpenFile, position: &Position) -> Result<u64> {
    match position.next {
        Some(next) => Ok(next),
        None if position.range.start == 0 => Ok(header.first_block()),
        None => block_after(header, file, position.range.start).await,
    }
}

/// The end of the first sync marker that starts at or after `offset`, or else of the file.
async fn block_after(header: &AvroFile, file: &OpenFile, mut offset: u64) -> Result<u64> {
    const MARKER_BYTES: u64 = 16;
    while offset < file.info.size {
        let window = file.read(offset..offset + GLANCE_BYTES + MARKER_BYTES).await?;
        if let Some(boundary) = header.first_boundary_in(&window) {
            return Ok(offset + boundary as u64);
        }
        offset += GLANCE_BYTES;
    }
    Ok(file.info.size)
}
