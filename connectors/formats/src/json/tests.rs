//! Tables of JSON text and its rows. An error begins with its offset.

use freshet_core::connector::ScanColumn::{Metadata, Physical};

use crate::tests::{Table, written};

#[test]
fn records() {
    for (options, text, outcome) in [
        (
            "",
            "{\"n\":1}\r\n\n  { \"a\" : [ 2 ] , \"x\":{\"y\":[]} }\n[{\"n\":3},{}]",
            "[1,null] [null,[2]] [3,null] [null,null]",
        ),
        ("", r#"{"n":1,"a":[1],"\u006e":2,"a":[3],"N":4}"#, "[2,[3]]"),
        ("", "{}\nnot json", "3: invalid JSON: expected an object, found 'not json'"),
        ("", r#"{"n":1}{"n":2}"#, r#"0: invalid JSON: expected the end of the line, found '{"n":2}'"#),
        ("", r#"{"a":[3,"x"]}"#, "0: column `a`: 'x' is not a value of type INT"),
        ("", r#"{"n":01,"a":[]}"#, r#"0: invalid JSON: expected ',' or '}', found '1,"a":[]}'"#),
        (
            "ignore-parse-errors=true",
            "{\"n\":\"two\",\"a\":[3,\"x\"]}\n{\"n\":4,\"a\":[5\n{\"a\":\"flat\"}",
            "[null,[3,null]] [null,null]",
        ),
        ("fail-on-missing-field=true", r#"{"n":null}"#, "0: column `a` is missing"),
    ] {
        assert_eq!(Table::new("json", "n INT, a ARRAY<INT>", options).outcome(text), outcome);
    }
    let unread =
        Table { projection: Vec::new(), ..Table::new("json", "n INT", "fail-on-missing-field=true") };
    assert_eq!(unread.outcome("{\"n\":1}\n{}"), "8: column `n` is missing");
    assert_eq!(
        unread.outcome(format!("{{\"x\":{}", "[".repeat(100_000))),
        "0: values nest more than 1000 deep"
    );
}

#[test]
fn values() {
    for (ty, value, outcome) in [
        ("INT", r#"" 5 ""#, "[5]"),
        ("INT", "-7.9", "[-7]"),
        ("INT", "-2147483648", "[-2147483648]"),
        ("INT", "2147483648", "0: column `v`: '2147483648' is not a value of type INT"),
        ("BIGINT", "1e3", "[1000]"),
        ("BOOLEAN", r#""no""#, "[false]"),
        ("DECIMAL(7, 2)", "2.675", "[2.68]"),
        ("DECIMAL(6, 2)", "12345.6", "0: column `v`: '12345.6' is not a value of type DECIMAL(6, 2)"),
        ("STRING", r#""\u4e2d\ud83d\ude00\ud83d\/""#, r#"["中😀?/"]"#),
        ("STRING", r#"{"k": [1, "\u4e2d"]}"#, r#"["{\"k\":[1,\"中\"]}"]"#),
        ("MAP<STRING, INT>", r#"{"a":1,"b":2,"a":3}"#, r#"[{"b":2,"a":3}]"#),
        ("MULTISET<STRING>", r#"{"a":2}"#, r#"[{"a":2}]"#),
        ("ROW<x INT>", r#"{"x":[]}"#, "0: column `v`: field `x`: '[]' is not a value of type INT"),
        (
            "TIMESTAMP(3)",
            r#""2024-03-05T06:07""#,
            "0: column `v`: '2024-03-05T06:07' is not a value of type TIMESTAMP(3), such as 2024-02-29 13:45:30",
        ),
    ] {
        assert_eq!(Table::new("json", &format!("v {ty}"), "").outcome(format!("{{\"v\":{value}}}")), outcome);
    }
}

#[test]
fn writing() {
    let row = r#"{"p":100000,"d":"NaN","s":"\u001f"}"#;
    for (name, options, line) in [
        ("json", "", r#"{"p":1E+5,"d":"NaN","s":"\u001F","n":null}"#),
        (
            "json",
            "encode.decimal-as-plain-number=true&encode.ignore-null-fields=true",
            r#"{"p":100000.00,"d":"NaN","s":"\u001F"}"#,
        ),
        (
            "debezium-json",
            "",
            r#"{"before":null,"after":{"p":1E+5,"d":"NaN","s":"\u001F","n":null},"op":"c"}"#,
        ),
        ("canal-json", "", r#"{"data":[{"p":1E+5,"d":"NaN","s":"\u001F","n":null}],"type":"INSERT"}"#),
    ] {
        assert_eq!(
            written(name, "p DECIMAL(10, 2), d DOUBLE, s STRING, n INT", options, row).trim_end(),
            line
        );
    }
}

#[test]
fn null_map_keys() {
    // A list of rows is laid out as a map is, and may lack a key.
    let entries = Table::new("json", "m ARRAY<ROW<k STRING, v INT>>", "")
        .read(br#"{"m":[{"v":1},{"k":"a"}]}"#)
        .unwrap();
    for (options, line) in [
        ("", None),
        ("map-null-key.mode=DROP", Some("{\"m\":{\"a\":null}}\n")),
        ("map-null-key.mode=LITERAL&map-null-key.literal=none", Some("{\"m\":{\"none\":1,\"a\":null}}\n")),
    ] {
        assert_eq!(
            Table::new("json", "m MAP<STRING, INT>", options).write(&entries).ok(),
            line.map(Vec::from)
        );
    }
    assert!(
        ["parquet", "avro"]
            .iter()
            .all(|name| Table::new(name, "m MAP<STRING, INT>", "").write(&entries).is_err())
    );
}

#[test]
fn debezium() {
    for (options, text, outcome) in [
        (
            "",
            r#"{"op":"r","after":{"n":1},"source":{"table":"t","ts_ms":1500}}"#,
            r#"+I["t",1,"1970-01-01 00:00:01.5Z"]"#,
        ),
        ("", r#"{"after":{"n":2},"before":{"n":1},"op":"u"}"#, "-U[null,1,null] +U[null,2,null]"),
        ("", r#"{"before":null,"after":{"n":2},"op":"u"}"#, "0: the record has no `before`"),
        ("", r#"{"op":"t"}"#, "0: the operation 't' is not c, r, u or d"),
        ("ignore-parse-errors=true", r#"{"before":{"n":1},"op":"u"}"#, ""),
        ("schema-include=true", r#"{"schema":{},"payload":{"before":{"n":1},"op":"d"}}"#, "-D[null,1,null]"),
    ] {
        let projection = vec![Metadata("source.table"), Physical(0), Metadata("source.timestamp")];
        assert_eq!(
            Table { projection, ..Table::new("debezium-json", "n INT", options) }.outcome(text),
            outcome
        );
    }
}

#[test]
fn canal() {
    for (options, text, outcome) in [
        ("", r#"{"data":null,"type":"CREATE"}"#, ""),
        ("", r#"{"data":[{"n":"1"}],"type":"DELETE","pkNames":["n"]}"#, r#"-D[1,null,["n"]]"#),
        (
            "",
            r#"{"data":[{"n":1,"s":"a"},{"n":2}],"old":[{"s":null},{"n":0,"s":"b"}],"type":"UPDATE"}"#,
            r#"-U[1,null,null] +U[1,"a",null] -U[0,"b",null] +U[2,null,null]"#,
        ),
        ("", r#"{"data":[{}],"old":[],"type":"UPDATE"}"#, "0: `old` has fewer rows than `data`"),
        ("table.include=t\\d", r#"{"data":[{"n":"x"}],"type":"INSERT","table":"t12"}"#, ""),
        ("database.include=a|b", r#"{"data":[{}],"type":"INSERT","database":"b"}"#, "+I[null,null,null]"),
    ] {
        let projection = vec![Physical(0), Physical(1), Metadata("pk-names")];
        assert_eq!(
            Table { projection, ..Table::new("canal-json", "n INT, s STRING", options) }.outcome(text),
            outcome
        );
    }
}
