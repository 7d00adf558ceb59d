//! The SQL cases in `tests/conformance` against the results that Apache Flink gave, and random queries against DuckDB.

use std::process::Command;

use freshet_test_support::{KafkaBroker, python};

const FRESHET: &str = env!("CARGO_BIN_EXE_freshet");

fn run(mut python: Command, script: &str, arguments: &[&str]) {
    python.arg("-B").arg(format!("{}/tests/conformance/{script}", env!("CARGO_MANIFEST_DIR")));
    let output = python.args(arguments).output().expect("python3 is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

/// It needs only Python's standard library.
fn check(arguments: &[&str]) {
    run(Command::new("python3"), "conformance.py", &[&["check", FRESHET], arguments].concat());
}

#[test]
fn every_case_passes_at_parallelism_one() {
    check(&[]);
}

#[test]
fn every_case_passes_at_parallelism_three() {
    check(&["--set", "parallelism.default=3"]);
}

#[test]
fn every_case_passes_when_killed_and_resumed_at_another_parallelism() {
    check(&["--cut", "1"]);
}

/// With this budget, an operator's state goes to disk after every batch.
fn without_memory(mut python: Command) -> Command {
    python.env("FRESHET_STATE_MEMORY", "1");
    python
}

#[test]
fn every_case_passes_with_its_state_on_disk_when_killed_and_resumed() {
    run(without_memory(Command::new("python3")), "conformance.py", &["check", FRESHET, "--cut", "2"]);
}

#[test]
#[ignore = "needs .ci/tools"]
fn random_queries_end_equal_to_the_batch_answer_with_their_state_on_disk() {
    run(without_memory(python()), "random_queries.py", &[FRESHET, "7", "8"]);
    run(without_memory(python()), "random_queries.py", &[FRESHET, "--batch", "7", "8"]);
    let broker = KafkaBroker::start();
    run(without_memory(broker.python()), "random_streams.py", &[FRESHET, &broker.address().to_string(), "4"]);
}

#[test]
#[ignore = "needs .ci/tools"]
fn random_queries_end_equal_to_the_batch_answer() {
    run(python(), "random_queries.py", &[FRESHET, "1", "2", "3", "4", "5", "6"]);
}

#[test]
#[ignore = "needs .ci/tools"]
fn random_queries_in_batch_mode_give_the_same_answer() {
    run(python(), "random_queries.py", &[FRESHET, "--batch", "1", "2", "3", "4", "5", "6"]);
}

#[test]
#[ignore = "needs .ci/tools"]
fn random_event_time_queries_end_equal_to_an_undisturbed_run() {
    let broker = KafkaBroker::start();
    run(broker.python(), "random_streams.py", &[FRESHET, &broker.address().to_string(), "1", "2", "3"]);
}

/// A case cannot hold what these print, since Flink stores none of it in a table.
#[test]
fn the_catalog_is_shown_without_secrets() {
    let tables = "
        CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, twice AS id * 2)
        WITH ('connector' = 'datagen', 'number-of-rows' = '1');
        CREATE TABLE private WITH ('password' = 'hunter2') LIKE orders;
        CREATE VIEW large AS SELECT id FROM orders WHERE id > 9;";
    let cases: [(&str, &[&str], &str); 6] = [
        ("SHOW TABLES NOT LIKE 'p%'", &["large", "orders"], "private"),
        ("SHOW VIEWS", &["large"], "orders"),
        ("DESCRIBE orders", &["PRI(`id`)", "AS id * 2"], "datagen"),
        ("SHOW CREATE TABLE private", &["`twice` AS id * 2", "'password' = '******'"], "hunter2"),
        ("SHOW CREATE VIEW large", &["AS SELECT id FROM orders WHERE id > 9"], "twice"),
        ("EXPLAIN SELECT * FROM large", &["id > 9"], "twice"),
    ];
    for (statement, shown, hidden) in cases {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("job.sql"), format!("{tables}{statement}")).unwrap();
        let output = Command::new(FRESHET).args(["run", "job.sql"]).current_dir(&folder).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(
            shown.iter().all(|part| printed.contains(part)) && !printed.contains(hidden),
            "{statement}: {output:?}"
        );
    }
}
