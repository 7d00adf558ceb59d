//! The `raw` format.

use super::Table;

#[test]
fn values_and_their_bytes() {
    for (column, options, file, rows) in [
        ("s STRING", "", &b"a, \"b\"\n"[..], r#"["a, \"b\""]"#),
        ("s STRING", "charset=GBK", b"\xd6\xd0\n", r#"["中"]"#),
        ("s STRING", "charset=ISO-8859-1", b"\xe9\n", r#"["é"]"#),
        ("s STRING", "charset=UTF-16", b"\xfe\xff\x4e\x2d\n", r#"["中"]"#),
        ("y BYTES", "", b"\x01\xff\n", r#"["Af8="]"#),
        ("i SMALLINT", "", b"\xff\xfe\n\x00\r\n", "[-2] [13]"),
        ("i INT", "endianness=little-endian", b"\x01\x02\x00\x00\n", "[513]"),
        ("f FLOAT", "", b"\x3f\xc0\x00\x00\n", "[1.5]"),
    ] {
        let table = Table::new("raw", column, options);
        assert_eq!(table.outcome(file), rows);
        assert_eq!(table.write(&table.read(file).unwrap()).unwrap(), file);
    }
}

#[test]
fn line_ends_and_faults() {
    for (column, file, outcome) in [
        ("s STRING", &b"a\r\n\nb"[..], r#"["a"] [""] ["b"]"#),
        ("s STRING", b"a\nb\xff\n", "2: column `s`: 'b\u{fffd}' is not valid UTF-8"),
        ("i INT", b"abc\n", "0: column `i`: 3 bytes are not a value of type INT"),
    ] {
        assert_eq!(Table::new("raw", column, "").outcome(file), outcome);
    }
}
