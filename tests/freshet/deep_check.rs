//! `explain --deep` on files and buckets, and its warnings. Kafka's and Tablestore's are with their other tests.

use freshet_emulators::oss::{Config, Emulator, Operation};

use crate::harness::{Workspace, defines, files_in};

fn files(name: &str, columns: &str, path: &str, format: &str) -> String {
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}');\n"
    )
}

#[test]
fn every_faulty_table_is_reported_and_nothing_is_written() {
    let workspace = Workspace::new();
    workspace.write("good/a.json", r#"{"n": 1, "name": "x"}"#);
    workspace.write("bad/a.csv", "1\nx\n");
    workspace.write("taken", "a file");
    let tables = [
        files("good", "n INT, nmae STRING", "good", "json"),
        files("bad", "n INT", "bad", "csv"),
        files("absent", "n INT", "absent", "csv"),
        files("blocked", "n INT", "taken/out", "csv"),
        files("fine", "n INT, s STRING", "new/out", "csv"),
    ];
    let inserts = "INSERT INTO fine SELECT * FROM good;
                   INSERT INTO blocked SELECT n FROM bad UNION ALL SELECT n FROM absent UNION ALL SELECT n FROM fine;";
    let outcome = workspace.explain_deep(&(tables.concat() + inserts), &[]);
    outcome.fails_with(&["found 3 faults", "Source bad", "Source absent", "Sink blocked"]);
    outcome.prints(&[
        "`nmae` is NULL throughout the sample",
        "a.csv, line 2: column `n`",
        "absent: there is no such file or folder",
        "taken is a file",
        "not checked: what statement 1 has yet to write",
    ]);
    assert!(!workspace.path("new").exists() && !workspace.path(".freshet").exists());
    assert_eq!(files_in(&workspace.path("good")).len(), 1);
}

#[test]
fn buckets_are_only_read() {
    let (workspace, oss) = (Workspace::new(), Emulator::start(Config::new(&["lake"])).unwrap());
    oss.put("lake", "in/a.csv", "1\n2\n");
    let job = |bucket: &str| {
        files("i", "n INT", "oss://lake/in", "csv")
            + &files("o", "n INT", &format!("oss://{bucket}/out"), "csv")
            + "SET 'execution.checkpointing.dir' = 'oss://lake/checkpoints'; INSERT INTO o SELECT * FROM i;"
    };
    let check = |bucket, more: &[(&str, &str)]| {
        workspace.explain_deep(&job(bucket), &[defines(&oss.settings()), defines(more)].concat())
    };
    let sound = check("lake", &[]);
    sound.succeeds();
    sound.prints(&["a sample of 2 rows", "Checkpoint folder", "not checked: the right to write"]);
    check("pond", &[]).prints(&["there is no bucket 'pond'"]);

    let refused = check("lake", &[("fs.oss.accessKeySecret", "hunter2")]);
    refused.fails_with(&["found 3 faults"]);
    assert!(
        refused.stdout.contains("fs.oss.accessKeySecret") && !refused.stdout.contains("hunter2"),
        "{refused:?}"
    );
    let writes =
        [Operation::Put, Operation::Initiate, Operation::Abort, Operation::Delete, Operation::DeleteMany];
    assert_eq!(writes.map(|operation| oss.count(operation)), [0; 5]);
}

#[test]
fn state_without_bound_is_warned_of_only_on_endless_input_with_no_ttl() {
    let grouped = "SELECT k, COUNT(*) FROM t GROUP BY k";
    let joined = "SELECT a.k, b.k FROM t a JOIN t b ON a.k = b.k";
    let cases = [
        ("", grouped, Some("group by a window")),
        ("", joined, Some("interval join")),
        (
            "",
            "SELECT /*+ STATE_TTL('a' = '1 h') */ a.k, b.k FROM t a JOIN t b ON a.k = b.k",
            Some("both inputs"),
        ),
        (
            "",
            "SELECT k FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY p) = 1",
            Some("table.exec.state.ttl"),
        ),
        ("", "SELECT k, COUNT(*) FROM t GROUP BY k, TUMBLE(p, INTERVAL '1' HOUR)", None),
        ("SET 'table.exec.state.ttl' = '1 d';", grouped, None),
        ("SET 'table.exec.state.ttl' = '1 d';", joined, None),
        ("ALTER TABLE t SET ('number-of-rows' = '9');", grouped, None),
    ];
    for (before, query, remedy) in cases {
        let sql = format!(
            "CREATE TABLE t (k BIGINT, p AS PROCTIME()) WITH ('connector' = 'datagen'); {before} {query};"
        );
        let outcome = Workspace::new().explain_deep(&sql, &[]);
        let warning = outcome.succeeds().split_once("Warnings").map(|(_, warning)| warning);
        assert_eq!(warning.is_some(), remedy.is_some(), "{sql}: {warning:?}");
        assert!(warning.zip(remedy).is_none_or(|(warning, remedy)| warning.contains(remedy)), "{warning:?}");
    }
}
