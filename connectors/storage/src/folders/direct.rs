//! Writes past the page cache. That takes a fraction of the processor time, and a checkpoint then evicts nothing.

use std::fs::File;
use std::io::{self, ErrorKind, Write};

use rustix::fs::{OFlags, fcntl_setfl};

/// Memory, offsets and lengths must all be multiples of the device's block.
const ALIGNMENT: usize = 4096;
const BLOCK_BYTES: usize = 2 << 20;

/// What does not fill a block goes through the cache, as does everything where the file system refuses.
pub(super) fn write_all(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    if bytes.len() >= BLOCK_BYTES && fcntl_setfl(file, OFlags::DIRECT).is_ok() {
        let mut room = Vec::new();
        while let Some(block) = bytes.get(..BLOCK_BYTES) {
            match file.write(aligned(block, &mut room)) {
                Ok(written @ 1..) => bytes = &bytes[written..],
                Err(error) if !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Interrupted) => {
                    return Err(error);
                }
                _ => break,
            }
        }
        fcntl_setfl(file, OFlags::empty())?;
    }
    file.write_all(bytes)
}

/// A large allocation mostly begins at a page, and then needs no copy.
fn aligned<'a>(block: &'a [u8], room: &'a mut Vec<u8>) -> &'a [u8] {
    if block.as_ptr().addr().is_multiple_of(ALIGNMENT) {
        return block;
    }
    room.resize(block.len() + ALIGNMENT, 0);
    let start = room.as_ptr().align_offset(ALIGNMENT);
    let copy = &mut room[start..][..block.len()];
    copy.copy_from_slice(block);
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_lands_whether_or_not_it_is_aligned() {
        let bytes: Vec<u8> = (0..2 * BLOCK_BYTES + 77).map(|at| (at % 251) as u8).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        (0..2).for_each(|_| write_all(file.as_file(), &bytes).unwrap());
        assert!(std::fs::read(file.path()).unwrap() == bytes.repeat(2));
    }
}
