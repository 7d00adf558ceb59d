//! Compressed files, and the limit on a record's length.

use std::io::Read;

use bytes::Bytes;
use freshet_core::Result;

use super::Table;
use crate::decoder::MAX_RECORD_BYTES;
use crate::{Decompressor, Layout};

fn decompress(name: &str, file: &[u8], block_bytes: usize) -> Result<Vec<u8>> {
    let (mut decompressor, mut text) = (Decompressor::for_file(name)?.unwrap(), Vec::new());
    for block in file.chunks(block_bytes).map(Some).chain([None]) {
        match block {
            Some(block) => decompressor.feed(Bytes::copy_from_slice(block)),
            None => decompressor.end(),
        }
        while let Some(block) = decompressor.next_block()? {
            assert!(block.len() <= 1 << 20);
            text.extend_from_slice(&block);
        }
    }
    Ok(text)
}

#[test]
fn every_codec_streams_and_notices_a_cut() {
    let text = "a line of text\n".repeat(80_000).into_bytes();
    let encoders: [(_, Box<dyn Read>, _); 5] = [
        ("a.csv.gz", Box::new(flate2::read::GzEncoder::new(&*text, Default::default())), 2),
        ("a.deflate", Box::new(flate2::read::ZlibEncoder::new(&*text, Default::default())), 1),
        ("a.bz2", Box::new(bzip2::read::BzEncoder::new(&text[..9_000], Default::default())), 2),
        ("a.xz", Box::new(liblzma::read::XzEncoder::new(&*text, 0)), 2),
        ("a.zst", Box::new(zstd::stream::read::Encoder::new(&*text, 1).unwrap()), 2),
    ];
    for (name, mut encoder, members) in encoders {
        let mut member = Vec::new();
        encoder.read_to_end(&mut member).unwrap();
        let expected = if name == "a.bz2" { &text[..9_000] } else { &text }.repeat(members);
        for block_bytes in [7, member.len(), usize::MAX] {
            assert!(decompress(name, &member.repeat(members), block_bytes).unwrap() == expected, "{name}");
        }
        assert!(decompress(name, &member[..member.len() - 5], 64).is_err(), "{name}");
        assert!(decompress(name, b"this is not compressed", 64).is_err(), "{name}");
    }
    assert!(!Decompressor::is_compressed("gz.csv"));
}

#[test]
fn an_endless_line_is_refused() {
    let table = Table::new("json", "a INT", "");
    let Layout::Lines(lines) = table.format.layout() else { unreachable!() };
    let mut decoder = lines.decoder(&table.projection, 40);
    decoder.feed(vec![0; MAX_RECORD_BYTES + (1 << 20)].into());
    let bad = decoder.next_batch().unwrap_err();
    assert_eq!((bad.offset, bad.error.message()), (40, "the record is longer than 256 MiB"));
}
