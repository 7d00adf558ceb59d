//! Tables that leave out their columns.

use freshet_emulators::oss::{Config, Emulator};
use serde_json::json;

use crate::harness::{Cluster, Outcome, Workspace, defines, json_rows, wait_until};
use crate::shell::pipe;

/// Runs `sql` with the table `t` over the folder `in`.
fn over(workspace: &Workspace, format: &str, sql: &str) -> Outcome {
    let table =
        format!("CREATE TABLE t WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = '{format}');");
    pipe(workspace, &format!("{table}\n{sql}"), &[])
}

fn columns(workspace: &Workspace, format: &str) -> String {
    let outcome = over(workspace, format, "SHOW CREATE TABLE t;");
    let lines = outcome.succeeds().lines().skip(1).take_while(|line| !line.starts_with(')'));
    lines.map(str::trim).collect::<Vec<_>>().join(" ").replace('`', "")
}

#[test]
fn csv_is_read_as_it_was_meant_or_the_choice_is_told() {
    for (file, expected, rows, notice) in [
        (
            "\u{feff}zip,big,mixed,price,at\r\n007,92233720368547758070,1,1.5,2024-01-02T03:04:05\r\n12,1,x,2,\r\n",
            "zip STRING, big DECIMAL(38, 0), mixed STRING, price DOUBLE, at TIMESTAMP(3)",
            "007,92233720368547758070,1,1.5,2024-01-02 03:04:05.000\n12,1,x,2.0,",
            "",
        ),
        ("name;n\n\"a;\nb\";1\nc,d;2", "name STRING, n BIGINT", "\"a;\nb\",1\n\"c,d\",2", ""),
        ("name\tn\na\t1\n", "name STRING, n BIGINT", "a,1", ""),
        (",n,n\n0,1,2\n", "f0 BIGINT, n BIGINT, n_2 BIGINT", "0,1,2", ""),
        ("\"a\nb\",n\nx,1\n", "a b STRING, n BIGINT", "b\",n\nx,1", ""),
        ("1,Ada\n2,Bob\n", "f0 BIGINT, f1 STRING", "1,Ada\n2,Bob", "'1,Ada', is taken for data"),
        (
            "name,city\nAda,London\n",
            "name STRING, city STRING",
            "Ada,London",
            "'name,city', is taken for a header",
        ),
    ] {
        let workspace = Workspace::new();
        workspace.write("in/a.csv", file);
        assert_eq!(columns(&workspace, "csv"), expected);
        let outcome = over(&workspace, "csv", "SELECT * FROM t;");
        assert_eq!(outcome.succeeds().split_once('\n').unwrap().1, rows);
        assert!(
            outcome.stderr.contains(notice) && outcome.stderr.is_empty() == notice.is_empty(),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn json_gives_nested_columns_and_its_definition_can_be_used_as_it_is_shown() {
    let workspace = Workspace::new();
    workspace.write(
        "in/day=2024-01-02/hour=01/a.json",
        r#"{"id": "1", "at": "2024-01-02T03:04:05Z", "o": {"a`b": [1]}, "any": 1}"#,
    );
    workspace.write(
        "in/day=2024-01-03/hour=02/a.json",
        r#"{"o": {"a`b": [2.5], "c": null}, "any": {"x": 1}, "${new}": true}"#,
    );
    workspace.write("in/_SUCCESS", "done");
    let expected = "id STRING, at TIMESTAMP_LTZ(3), o ROW<ab ARRAY<DOUBLE>, c STRING>, any STRING, ${new} BOOLEAN, day DATE, hour STRING";
    assert_eq!(columns(&workspace, "json"), expected);

    let query = "SELECT `at`, o.`a``b`[1] AS x, `any`, `hour` FROM t WHERE `day` = DATE '2024-01-02';";
    let rows = "at,x,any,hour\n2024-01-02 03:04:05.000,1.0,1,01";
    assert_eq!(over(&workspace, "json", query).succeeds(), rows);
    let shown = over(&workspace, "json", "SHOW CREATE TABLE t;").stdout;
    assert_eq!(pipe(&workspace, &format!("{shown}; {query}"), &["--var", "new=new"]).succeeds(), rows);
}

#[test]
fn parquet_files_are_merged_by_name_or_the_clash_is_named() {
    let workspace = Workspace::new();
    let write = |folder: &str, values: &str| {
        let table = format!(
            "CREATE TABLE o WITH ('connector' = 'filesystem', 'path' = 'in/{folder}', 'format' = 'parquet')"
        );
        workspace.run(&format!("{table} AS SELECT {values}")).succeeds();
    };
    write("k=1", "1 AS n, 1.50 AS d, MAP['a', ARRAY[TRUE]] AS m");
    write("k=2", "5000000000 AS n, TIMESTAMP '2024-01-02 03:04:05' AS ts");
    let expected = "n BIGINT, d DECIMAL(3, 2), m MAP<STRING, ARRAY<BOOLEAN>>, ts TIMESTAMP(9), k BIGINT";
    assert_eq!(columns(&workspace, "parquet"), expected);
    let rows = "n,d,k\n1,1.50,1\n5000000000,,2";
    assert_eq!(over(&workspace, "parquet", "SELECT n, d, k FROM t ORDER BY k LIMIT 9;").succeeds(), rows);

    write("k=3", "'one' AS n");
    over(&workspace, "parquet", "").fails_with(&["k=3", "`n` is STRING, but in another file it is BIGINT"]);
}

#[test]
fn a_value_that_the_sample_did_not_foresee_is_refused_and_not_bent() {
    for (format, first, later) in [
        ("csv", "n\n7\n", "n\n007\n"),
        ("csv", "n\n0.5\n", "n\n9007199254740993\n"),
        ("csv", "n\n2024-01-02 03:04:05\n", "n\n2024-01-02 03:04:05.0001\n"),
        ("json", r#"{"n": 7}"#, r#"{"n": 7.9}"#),
        ("json", r#"{"n": [7]}"#, r#"{"n": ["007"]}"#),
    ] {
        let workspace = Workspace::new();
        // More files than are sampled, of which the second is passed over.
        (0..70).for_each(|number| {
            workspace.write(&format!("in/{number:02}"), if number == 1 { later } else { first })
        });
        over(&workspace, format, "SELECT * FROM t;").fails_with(&[
            "32 of its 70 files",
            "in/01",
            "column `n`",
            "ALTER TABLE",
        ]);
    }
    let workspace = Workspace::new();
    workspace.write("in/a.csv", "Sales\nname,n\na,1\nb,2\n");
    over(&workspace, "csv", "").fails_with(&["line 2 has 2 fields", "'csv.skip-lines' = '1'"]);
    over(&workspace, "avro", "").fails_with(&["the table has no columns", "parquet, csv or json"]);
}

#[test]
fn a_csv_header_that_would_be_read_as_a_row_is_refused() {
    let workspace = Workspace::new();
    workspace.write("in/1.csv", "a,b\n1,2\n");
    workspace.write("in/2.csv", "a,c\n3,4\n");
    over(&workspace, "csv", "").fails_with(&["1.csv", "2.csv", "different headers"]);
    workspace.write("in/2.csv", "3,4\n");
    assert_eq!(over(&workspace, "csv", "SELECT * FROM t ORDER BY a LIMIT 9;").succeeds(), "a,b\n1,2\n3,4");
}

#[test]
fn a_header_among_text_is_not_read_as_a_row_nor_by_place() {
    let words = "name,city,land\nAda,London,UK\n";
    for (first, other, refusal) in [
        (words, "name,town,state\nBob,Paris,FR\n", "header"),
        (words, "who,town,state\nBob,Paris,FR\n", "header"),
        (words, "name,city,state\nBob,Paris,FR\n", "header"),
        ("s,n\nx,1\n", "t,m\ny,2\n", "header"),
        (",s,n\n0,x,1\n", ",t,m\n0,y,2\n", "header"),
    ] {
        // Of 70 files, the second is not sampled.
        for files in [2, 70] {
            let workspace = Workspace::new();
            (0..files)
                .for_each(|at| workspace.write(&format!("in/{at:02}"), if at == 1 { other } else { first }));
            over(&workspace, "csv", "SELECT COUNT(*) FROM t;").fails_with(&["in/0", refusal]);
        }
    }
    let workspace = Workspace::new();
    workspace.write("in/1", words);
    workspace.write("in/2", "land,name,city\nFR,Bob,Paris\n");
    let rows = "name,city,land\nAda,London,UK\nBob,Paris,FR";
    assert_eq!(over(&workspace, "csv", "SELECT * FROM t ORDER BY name LIMIT 9;").succeeds(), rows);
}

#[test]
fn each_refusal_of_a_doubtful_header_has_a_remedy_that_works() {
    let (workspace, remedy) = (Workspace::new(), "'csv.expect-header' = 'false'");
    workspace.write("in/1", "de,open,ann\nfr,shut,bob\n");
    workspace.write("in/2", "de,open,cy\nit,shut,di\n");
    over(&workspace, "csv", "").fails_with(&["in/1", "in/2", remedy]);
    let table = format!(
        "CREATE TABLE t WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv', {remedy})"
    );
    assert_eq!(pipe(&workspace, &format!("{table}; SELECT COUNT(*) AS n FROM t;"), &[]).succeeds(), "n\n4");

    let workspace = Workspace::new();
    workspace.write("in/1", "name,age,city\nann,3,Rome\n");
    over(&workspace, "csv", "INSERT INTO t VALUES ('cy', 4, 'Bern');").fails_with(&["only for reading"]);
    let query = "ALTER TABLE t RENAME city TO town; SELECT town FROM t;";
    over(&workspace, "csv", query).fails_with(&["no column `town`", remedy]);
    assert_eq!(
        over(&workspace, "csv", &format!("ALTER TABLE t SET ({remedy}); {query}")).succeeds(),
        "town\nRome"
    );
}

#[test]
fn a_parquet_time_finer_than_milliseconds_is_refused_unless_it_may_be_cut() {
    let workspace = Workspace::new();
    workspace.write("in/a", include_bytes!("../../connectors/formats/testdata/pyarrow.parquet"));
    let query = "SELECT t FROM t WHERE t IS NOT NULL;";
    over(&workspace, "parquet", query).fails_with(&[
        "in/a",
        "column `t`",
        "'parquet.exact-values' = 'false'",
    ]);
    let cut = format!("ALTER TABLE t SET ('parquet.exact-values' = 'false'); {query}");
    assert_eq!(over(&workspace, "parquet", &cut).succeeds(), "t\n01:02:03.456");
}

#[test]
fn a_later_partition_is_refused_and_not_bent() {
    for (first, later) in [("7", "007"), ("2024-01-02", "123")] {
        let workspace = Workspace::new();
        workspace.write(&format!("in/k={first}/a"), r#"{"n": 1}"#);
        let shown = over(&workspace, "json", "SHOW CREATE TABLE t;").stdout;
        workspace.write(&format!("in/k={later}/a"), r#"{"n": 2}"#);
        let value = format!("'{later}'");
        pipe(&workspace, &format!("{shown}; SELECT * FROM t;"), &[]).fails_with(&[
            "column `k`",
            &value,
            "ALTER TABLE",
        ]);
        let mended = format!("{shown}; ALTER TABLE t MODIFY k STRING; SELECT k FROM t WHERE n = 2;");
        assert_eq!(pipe(&workspace, &mended, &[]).succeeds(), format!("k\n{later}"));
    }
}

#[test]
fn a_finer_timestamp_in_a_later_parquet_file_is_refused_and_not_cut() {
    let workspace = Workspace::new();
    let write = |unit: &str, fraction: &str| {
        let sql = format!(
            "CREATE TABLE o WITH ('connector' = 'filesystem', 'path' = 'in/{unit}', 'format' = 'parquet',
               'parquet.write.int64.timestamp' = 'true', 'parquet.timestamp.time.unit' = '{unit}', 'parquet.utc-timezone' = 'true')
             AS SELECT TIMESTAMP '2024-01-02 03:04:05.{fraction}' AS ts"
        );
        workspace.run(&sql).succeeds();
    };
    write("millis", "123");
    let shown = over(&workspace, "parquet", "SHOW CREATE TABLE t;").stdout;
    let query = format!("{shown}; SELECT * FROM t;");
    write("nanos", "123000000");
    pipe(&workspace, &query, &[]).succeeds();
    write("micros", "123456");
    pipe(&workspace, &query, &[]).fails_with(&["in/micros", "column `ts`", "TIMESTAMP(3)", "ALTER TABLE"]);
}

#[test]
fn explain_spells_out_the_control_characters_of_a_header() {
    let workspace = Workspace::new();
    workspace.write("in/a.csv", "a\u{1b}[31m,n\nx,1\n");
    let sql =
        "CREATE TABLE t WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv'); SELECT * FROM t;";
    let outcome = workspace.explain_deep(sql, &[]);
    let plan = outcome.succeeds();
    assert!(plan.contains(r"a\u{1b}[31m") && !plan.contains('\u{1b}'), "{plan}");
}

/// Copies a watched folder's rows as text, whatever their columns.
const COPY: &str = "
    CREATE TABLE t (twice AS n * 2) WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'json', 'source.monitor-interval' = '50 ms');
    CREATE TABLE o WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json', 'sink.rolling-policy.file-size' = '1 b')
    AS SELECT * FROM t;";

/// Adds a file with a column that the first did not have, and waits for its row to come out without it.
fn copies_as_before(workspace: &Workspace, number: usize, start: impl FnOnce()) {
    workspace.write("in/.new", json!({"n": number, "late": true}).to_string());
    std::fs::rename(workspace.path("in/.new"), workspace.path(&format!("in/{number}"))).unwrap();
    start();
    wait_until("the row is copied", || json_rows(&workspace.path("out")).len() == number);
    assert_eq!(json_rows(&workspace.path("out"))[number - 1], json!({"n": number, "twice": number * 2}));
}

#[test]
fn a_resumed_run_keeps_its_columns() {
    let workspace = Workspace::new();
    workspace.write("in/1", r#"{"n": 1}"#);
    let start = || workspace.start_job(COPY, &["-Dexecution.checkpointing.interval=50ms".to_owned()]);
    let mut job = start();
    wait_until("a row is copied", || !json_rows(&workspace.path("out")).is_empty());
    job.kill();
    copies_as_before(&workspace, 2, || job = start());
}

#[test]
fn a_job_on_a_cluster_keeps_its_columns_through_a_resume_and_a_savepoint() {
    let workspace = Workspace::new();
    workspace.write("in/1", r#"{"n": 1}"#);
    let cluster = Cluster::start(&workspace, 1, 2);
    cluster.submit("copy", COPY, &["-Dparallelism.default=2"]).succeeds();
    copies_as_before(&workspace, 2, || {});
    cluster.client(&["stop", "copy"]).succeeds();
    copies_as_before(&workspace, 3, || _ = cluster.client(&["resume", "copy", "copy.sql"]).succeeds());
    let stopped = cluster.client(&["stop", "copy"]);
    copies_as_before(&workspace, 4, || {
        _ = cluster.submit("anew", COPY, &["--from", stopped.succeeds()]).succeeds()
    });
}

#[test]
fn columns_are_inferred_in_a_bucket_and_shown_with_no_key() {
    let (workspace, oss) = (Workspace::new(), Emulator::start(Config::new(&["lake"])).unwrap());
    let settings = defines(&oss.settings());
    let sql = "
        CREATE TABLE o PARTITIONED BY (k) WITH ('connector' = 'filesystem', 'path' = 'oss://lake/o', 'format' = 'parquet')
        AS SELECT 'a' AS s, 7 AS k;
        CREATE TABLE t WITH ('connector' = 'filesystem', 'path' = 'oss://lake/o', 'format' = 'parquet');
        SELECT * FROM t; ALTER TABLE t SET ('password' = 'hunter2'); SHOW CREATE TABLE t;";
    let outcome = pipe(&workspace, sql, &settings.iter().map(String::as_str).collect::<Vec<_>>());
    let shown = outcome.succeeds();
    assert!(
        shown.starts_with("s,k\na,7\n") && shown.contains("`k` BIGINT\n) PARTITIONED BY (`k`)"),
        "{shown}"
    );
    assert!(shown.contains("'password' = '******'") && !shown.contains("accessKey"), "{shown}");
}
