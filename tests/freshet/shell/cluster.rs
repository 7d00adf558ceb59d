//! The shell against a cluster.

use std::collections::BTreeSet;

use serde_json::json;

use super::{NUMBERS, TICKS, pipe};
use crate::harness::{Cluster, Workspace, files_in, wait_until};

#[test]
fn a_query_runs_on_the_cluster_and_leaves_nothing_and_an_insert_is_submitted() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 3, 2);
    let follower = &cluster.addresses[(cluster.leader() + 1) % 3];
    let shell = |sql: &str| pipe(&workspace, sql, &["--coordinator", follower, "-Dparallelism.default=3"]);

    let outcome = shell(&format!("{NUMBERS} SELECT n FROM numbers;"));
    let numbers: BTreeSet<u32> =
        outcome.succeeds().lines().skip(1).map(|line| line.parse().unwrap()).collect();
    assert_eq!((outcome.stdout.lines().count(), numbers), (100_001, (1..=100_000).collect()));
    let top = "SELECT n, CAST(n AS STRING) AS s FROM numbers ORDER BY n DESC LIMIT 2;";
    assert_eq!(shell(&format!("{NUMBERS} {top}")).succeeds(), "n,s\n100000,100000\n99999,99999");
    shell(&format!("{NUMBERS} SELECT SUM(1 / (n - 9)) FROM numbers;")).fails_with(&["zero"]);
    assert_eq!(cluster.json(&["jobs"]), json!([]));
    assert_eq!(files_in(&workspace.path("checkpoints")), [""; 0].map(std::path::PathBuf::from));

    let submitted = shell(&format!(
        "{TICKS} CREATE TABLE hole (n BIGINT) WITH ('connector' = 'blackhole'); INSERT INTO hole SELECT n FROM ticks;"
    ));
    let id = submitted.succeeds();
    cluster.checkpoint(id);
    assert!(shell(&format!("SHOW JOBS; STOP JOB '{id}';")).succeeds().contains("insert-into-hole-"));
    cluster.ends(id, "cancelled");
}

#[test]
fn a_query_does_not_outlive_its_shell_its_worker_or_its_leader() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 1, 1);
    let (address, sql) = (cluster.addresses[0].clone(), format!("{TICKS} SELECT n FROM ticks"));
    let start = || {
        let shell = workspace.start(["sql", "--coordinator", &address, "-e", &sql]);
        wait_until("rows come", || shell.stdout().lines().count() > 1);
        shell
    };
    let is_idle = |cluster: &Cluster| {
        cluster.json(&["jobs"]) == json!([]) && cluster.json(&["workers"])[0]["free_slots"] == 8
    };

    let mut shell = start();
    assert!(cluster.json(&["jobs"])[0]["name"].as_str().unwrap().starts_with("query-"));
    shell.kill();
    wait_until("the query is gone", || is_idle(&cluster));

    let mut shell = start();
    cluster.restart_coordinator(0);
    shell.wait().fails_with(&["the query was cut short"]);
    wait_until("the query is gone", || is_idle(&cluster));

    let mut shell = start();
    cluster.workers[0].kill();
    shell.wait().fails_with(&["worker"]);
    assert_eq!(cluster.json(&["jobs"]), json!([]));
}
