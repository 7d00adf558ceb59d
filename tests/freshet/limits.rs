//! Input past each limit of `docs/limits.md` is refused by name, with little memory and time.

use std::fs::{self, File};
use std::process::Command;

use freshet_client::Client;
use freshet_client::v1::Script;

use crate::harness::{Cluster, Outcome, Workspace, files_in, wait_until};

const TABLE: &str = "CREATE TABLE t (k INT, s STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
    WITH ('connector' = 'datagen', 'number-of-rows' = '4000');\n";

/// With 4 GiB of address space and 30 s of CPU time, either of which ends the process by a signal.
fn confined(workspace: &Workspace, command: &str, sql: &str, more: &[&str]) -> Outcome {
    workspace.write("job.sql", format!("{TABLE}{sql}"));
    let limited = "ulimit -v 4194304 && ulimit -t 30 && exec \"$@\"";
    let output = Command::new("sh")
        .args(["-c", limited, "sh", env!("CARGO_BIN_EXE_freshet"), command, "job.sql"])
        .args(more)
        .current_dir(workspace.path(""))
        .env_clear()
        // Each thread reserves address space, so their number must not depend on the machine.
        .env("TOKIO_WORKER_THREADS", "2")
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(stderr.len() < 8_000 && !stderr.contains("panicked"), "{stderr:.2000}");
    Outcome { code: output.status.code(), stdout, stderr }
}

fn list(count: usize, joint: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(joint)
}

/// `outer` round itself so many times, with `@` for what it holds.
fn nested(outer: &str, times: usize, innermost: &str) -> String {
    let (before, after) = outer.split_once('@').unwrap();
    before.repeat(times) + innermost + &after.repeat(times)
}

/// So many views, each of which is `query` with `@` for the one before.
fn views(first: &str, query: &str, count: usize) -> String {
    let view = |n| format!("CREATE VIEW v{} AS {};", n + 1, query.replace('@', &format!("v{n}")));
    format!("CREATE VIEW v0 AS {first}; {} SELECT * FROM v{count}", list(count, "\n", view))
}

#[test]
fn sql_past_a_limit_is_refused() {
    let select = |items: String| format!("SELECT {items} FROM t");
    let chain = |query| views("SELECT k FROM t", query, 300);
    let grouped = |keys: String| format!("SELECT 1 FROM t GROUP BY {keys}");
    let keys = |count| list(count, ", ", |n| format!("k + {n}"));
    let pattern = list(101, " ", |n| format!("v{n}"));
    let cases = [
        (" ".repeat(5 << 20), "script is larger than 4 MiB"),
        (select(list(5_000, ", ", |_| "'${long}'".into())), "with its variables, is larger than 4 MiB"),
        (",".repeat(1_000_000), "more than 1000000 words"),
        (select(nested("(@)", 50_000, "k")), "more than 200 levels"),
        (select(nested("@ + 1", 20_000, "k")), "more than 256 levels"),
        (select(nested("NOT @", 20_000, "TRUE")), "more than 256 levels"),
        (select(nested("NULLIF(@, 1)", 60, "k")), "more than 1000000 parts"),
        (select(list(500, ", ", |_| nested("NULLIF(@, 1)", 16, "k"))), "more than 2000000 operators"),
        (chain("SELECT k FROM @"), "more than 256 levels"),
        (chain("SELECT *, * FROM @"), "more than 10000 columns"),
        (chain("SELECT * FROM @ a, @ b"), "more than 10000 columns"),
        (chain("SELECT ROW(k, k) AS k FROM @"), "more than 20000 parts"),
        (chain("SELECT ARRAY[k] AS k FROM @"), "more than 64 levels"),
        (format!("CREATE TABLE w ({})", list(10_001, ", ", |n| format!("c{n} INT"))), "10000 columns"),
        (grouped(format!("CUBE({})", keys(60))), "more than 4096 grouping sets"),
        (grouped(format!("ROLLUP({})", keys(4_000))), "more than 250000 keys times"),
        (
            select("*".into())
                + &format!(" MATCH_RECOGNIZE (ORDER BY ts PATTERN ({pattern}) DEFINE v0 AS TRUE)"),
            "100 variables",
        ),
        (select(format!("REGEXP(s, '{}')", "(".repeat(100_000))), "not a valid regular expression"),
        (select("a".repeat(200_000)), "no column"),
        ("SET 'parallelism.default' = '1000000'".into(), "from 1 to 1024"),
    ];
    let workspace = Workspace::new();
    workspace.write("variables", format!("long={}", "x".repeat(1 << 20)));
    for (sql, refusal) in cases {
        confined(&workspace, "explain", &sql, &["--var-file", "variables"]).fails_with(&[refusal]);
    }
}

#[test]
fn large_sql_within_the_limits_is_planned_without_repeating_work() {
    let ranks = "SELECT k, ROW_NUMBER() OVER (ORDER BY k) AS r FROM t";
    let wide = format!("SELECT {} FROM t", list(100, ", ", |n| format!("k + {n} AS c{n}")));
    let cases = [
        views(ranks, "SELECT * FROM @ UNION ALL SELECT * FROM @", 60) + " WHERE r < 3",
        views(&wide, "SELECT * FROM @ WHERE c0 > 0", 240),
        format!("SELECT {} FROM t", list(2_000, ", ", |n| format!("LAG(k + {n}) OVER (ORDER BY ts)"))),
        format!("SELECT {} FROM t ORDER BY 1 LIMIT 1", list(3_000, ", ", |n| format!("k AS c{n}"))),
    ];
    for sql in cases {
        confined(&Workspace::new(), "explain", &sql, &[]).succeeds();
    }
}

#[test]
fn thousands_of_definitions_do_not_each_pay_for_those_before() {
    let cases = [
        list(30_000, "", |n| format!("ALTER TABLE t SET ('k{n}' = 'v');")),
        list(5_000, "", |n| format!("ALTER TABLE t ADD (c{n} INT);")),
        list(4_000, "", |n| format!("ALTER TABLE t ADD (c{n} AS k + {n});")),
        list(8_000, "", |n| format!("SET 's3.bucket.b{n}.endpoint' = 'e'; RESET 'pipeline.name';")),
        list(8_000, "", |n| format!("DROP TABLE IF EXISTS u{n}; CREATE TABLE u{n} (k INT);")),
    ];
    for sql in cases {
        confined(&Workspace::new(), "explain", &sql, &[]).succeeds();
    }
}

#[test]
fn a_function_cannot_make_more_than_fits() {
    let (value, elements) = ("longer than 256 MiB", "more than 33554432 elements");
    let rows = list(100, ", ", |n| format!("('{n:0100}')"));
    let select = |item: &str| format!("SELECT {item} FROM (VALUES {rows}) v (s)");
    let cases = [
        (select("REPEAT(s, 2000000000)"), value),
        (select("CAST(s AS CHAR(2000000000))"), value),
        (select("REPLACE(REPEAT('a', 100000), 'a', REPEAT(s, 1000))"), value),
        (select("ARRAY_JOIN(SPLIT(REPEAT(',', 100000), ','), REPEAT(s, 1000))"), value),
        (select("REPEAT(s, 1000000)"), "one batch of rows are longer than 1024 MiB"),
        (select("SPLIT(REPEAT(',', 500000), ',')"), elements),
        (views("SELECT x'00' AS s", "SELECT s || s AS s FROM @", 40), value),
    ];
    for (sql, refusal) in cases {
        confined(&Workspace::new(), "run", &sql, &[]).fails_with(&[refusal]);
    }
}

/// A Zstandard frame of one byte, repeated for 8 GiB.
fn bomb(byte: u8) -> Vec<u8> {
    let block = |is_last: u8| [2 | is_last, 0, 0x10, byte];
    [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38][..], &block(0).repeat(1 << 16), &block(1)].concat()
}

/// As both Avro and Thrift write it.
fn zigzag(number: usize) -> Vec<u8> {
    let groups = (0..).map(|group| (number * 2) >> (7 * group)).take_while(|rest| *rest >= 0x80);
    let mut bytes: Vec<_> = groups.map(|rest| rest as u8 | 0x80).collect();
    bytes.push(((number * 2) >> (7 * bytes.len())) as u8);
    bytes
}

/// A file of one block.
fn avro(fields: &str, codec: &str, records: usize, block: &[u8]) -> Vec<u8> {
    let sized = |bytes: &[u8]| [&zigzag(bytes.len()), bytes].concat();
    let schema = format!(r#"{{"type": "record", "name": "r", "fields": [{fields}]}}"#);
    let header = ["avro.schema", &schema, "avro.codec", codec].map(|text| sized(text.as_bytes())).concat();
    [b"Obj\x01\x04", &header[..], &[0; 17], &zigzag(records), &sized(block), &[0; 16]].concat()
}

/// A footer whose schema is 100,000 groups, each within the last.
fn deep_parquet() -> Vec<u8> {
    let group = b"\x35\x00\x18\x01g\x15\x02\x00";
    let footer = [b"\x15\x02\x19\xfc\xa0\x8d\x06", &group.repeat(100_000)[..], b"\x00"].concat();
    [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

/// A file of Freshet's own.
fn parquet(workspace: &Workspace) -> Vec<u8> {
    let table = "CREATE TABLE p WITH ('connector' = 'filesystem', 'path' = 'written', 'format' = 'parquet',
                   'parquet.compression' = 'UNCOMPRESSED')";
    workspace.run(&format!("{table} AS SELECT * FROM (VALUES ('x'), ('y'), ('z')) v (a)")).succeeds();
    fs::read(&files_in(&workspace.path("written"))[0]).unwrap()
}

fn read(workspace: &Workspace, name: &str) -> Outcome {
    let format = name.split('.').nth(1).unwrap();
    let options = format!("'connector' = 'filesystem', 'path' = '{name}', 'format' = '{format}'");
    confined(workspace, "run", &format!("CREATE TABLE f (a STRING) WITH ({options}); SELECT * FROM f"), &[])
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let workspace = Workspace::new();
    File::create(workspace.path("endless.json")).unwrap().set_len(300 << 20).unwrap();
    read(&workspace, "endless.json").fails_with(&["endless.json", "longer than 256 MiB"]);

    workspace.freshet(["run", "endless.json"]).fails_with(&["larger than 64 MiB"]);

    let nulls = r#"{"name": "b", "type": {"type": "array", "items": "null"}}"#;
    // After the magic come the first page's kind and its size.
    let mut long_page = parquet(&workspace);
    long_page[7..12].copy_from_slice(&zigzag(2_000_000_000));
    let cases = [
        ("a.raw.zst", bomb(b'x'), "longer than 256 MiB"),
        ("a.json", format!("{{\"a\": {}", "[".repeat(1 << 20)).into(), "more than 1000 deep"),
        ("a.avro", avro("", "zstandard", 1, &bomb(0)), "longer than 256 MiB"),
        ("b.avro", avro("", "null", 1 << 50, &[]), "more than 33554432 values"),
        ("c.avro", avro(nulls, "null", 1, &zigzag(1 << 50)), "more than 33554432 values"),
        ("d.avro", avro(&" ".repeat(5 << 20), "null", 1, &[]), "schema is longer than 4 MiB"),
        ("e.avro", avro(&"[".repeat(100_000), "null", 1, &[]), "damaged"),
        ("a.parquet", deep_parquet(), "more than 256 levels"),
        ("b.parquet", long_page, "page is longer than 1024 MiB"),
    ];
    for (name, content, refusal) in cases {
        workspace.write(name, content);
        read(&workspace, name).fails_with(&[name, refusal]);
    }
}

#[test]
fn a_cluster_refuses_a_request_that_is_too_large_and_takes_the_next() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 1, 1);
    workspace.write("variables", list(33, "\n", |n| format!("v{n}={}", "x".repeat(1 << 20))));
    let job = |item: &str| format!("CREATE TABLE o WITH ('connector' = 'blackhole') AS SELECT {item} AS a");
    cluster.submit("large", &job("1"), &["--var-file", "variables"]).fails_with(&["too large", "limits.md"]);
    cluster.submit("wrong", &job(&"é".repeat(100_000)), &[]).fails_with(&["no column"]);
    cluster.submit("small", &job("1"), &["--wait"]).succeeds();
}

#[test]
fn a_cluster_refuses_one_query_too_many_until_another_ends() {
    let workspace = Workspace::new();
    // With no worker, each waits for as long as its caller does.
    let cluster = Cluster::start(&workspace, 1, 0);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let query = || {
        let script = Script { sql: "SELECT 1".to_owned(), ..Script::default() };
        runtime.block_on(async { Client::new(&cluster.addresses, &Default::default())?.query(script).await })
    };
    let mut waiting: Vec<_> = (0..128).map(|_| query().unwrap()).collect();
    workspace
        .freshet(["sql", "--coordinator", &cluster.addresses[0], "-e", "SELECT 1"])
        .fails_with(&["128 queries", "freshet cancel"]);
    waiting.pop();
    wait_until("another is taken", || query().is_ok());
}
