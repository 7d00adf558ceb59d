//! Another program's file, and reading in pieces.

use super::MARKER_BYTES;
use super::wire::{write_bytes, write_long};
use crate::Layout;
use crate::tests::{Table, decode};

const FASTAVRO: &[u8] = include_bytes!("../../testdata/fastavro.avro");

#[test]
fn fields_match_by_name_and_widen() {
    for (columns, outcome) in [
        ("p DECIMAL(6, 3), e STRING, n BIGINT, lacking INT", r#"[-1.500,"B",-7,null]"#),
        ("at TIMESTAMP(3), m MAP<STRING, ARRAY<DOUBLE>>", r#"["9999-12-31 01:02:03.456",{"k":[1.5]}]"#),
        ("chain ROW<next ROW<lacking INT>>", r#"[{"next":{"lacking":null}}]"#),
        ("n INT", "column `n`: the data has long, which cannot be read as INT"),
    ] {
        assert_eq!(Table::new("avro", columns, "").outcome(FASTAVRO), outcome);
    }
}

#[test]
fn every_codec_reads_in_pieces_from_any_marker() {
    let text: String = (0..30).map(|row| format!("{row},{}\n", "x".repeat(5_000))).collect();
    let rows = Table::new("csv", "n INT, s STRING", "").read(text.as_bytes()).unwrap();
    for (codec, _) in super::codecs() {
        let file = Table::new("avro", "n INT, s STRING", &format!("codec={codec}")).write(&rows).unwrap();
        let table = Table::new("avro", "n INT", "");
        let Layout::Avro(avro) = table.format.layout() else { unreachable!() };
        let open = |head_bytes| avro.open(&file[..head_bytes], file.len() as u64, &table.projection).unwrap();
        let opened = (0..).find_map(open).unwrap();
        let first = opened.first_block() as usize;
        let second = first + opened.first_boundary_in(&file[first..]).unwrap();
        let decoded = decode(opened.decoder(second as u64), &file[second..], || 9).unwrap();
        let expected: Vec<_> = (13..30).map(|row| format!("[{row}]")).collect();
        assert_eq!(table.show(decoded.iter().map(|each| &each.batch)), expected.join(" "));
        assert_eq!(decoded.last().unwrap().end, file.len() as u64);
        assert!(table.outcome(&file[..file.len() - 1]).ends_with("it ends in the middle of a block"));
    }
}

#[test]
fn endless_nesting_is_refused() {
    let marker = &FASTAVRO[FASTAVRO.len() - MARKER_BYTES..];
    let mut file = FASTAVRO[..memchr::memmem::find(FASTAVRO, marker).unwrap() + MARKER_BYTES].to_vec();
    // Each byte takes the branch of `chain` that holds another link.
    let mut links = vec![2; 100_000];
    apache_avro::Codec::Snappy.compress(&mut links).unwrap();
    write_long(&mut file, 1);
    write_bytes(&mut file, &links);
    file.extend(marker);
    assert!(Table::new("avro", "e STRING", "").outcome(file).ends_with("values nest more than 1000 deep"));
}
