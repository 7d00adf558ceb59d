//! The budget for state that cannot go to disk.

use serde_json::json;

use crate::harness::{Cluster, SumsJob, Workspace, json_rows};

/// Keeps 60,000 values of 200 bytes under one key, and ends with their number.
fn hoarder(workspace: &Workspace) -> String {
    format!(
        "SET 'execution.checkpointing.interval' = '50 ms';
         CREATE TABLE ids (id BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '20000',
           'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '60000');
         CREATE TABLE total WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = 'debezium-json')
         AS SELECT COUNT(DISTINCT LPAD(CAST(id AS STRING), 200, '0')) AS n FROM ids;",
        workspace.at("total")
    )
}

fn assert_exact(workspace: &Workspace) {
    assert_eq!(json_rows(&workspace.path("total")), [json!({"n": 60_000})]);
}

const OUTGROWN: [&str; 3] = ["that cannot go to disk", "budget of 10.0 MiB", "--state-memory"];

#[test]
fn a_run_that_outgrows_its_budget_resumes_with_more() {
    let workspace = Workspace::new();
    workspace.write("job.sql", hoarder(&workspace));
    workspace.freshet(["run", "job.sql", "--state-memory", "10mb"]).fails_with(&OUTGROWN);
    workspace.freshet(["run", "job.sql", "--state-memory", "1mb"]).fails_with(&["budget of 1.0 MiB"]);
    let resumed = workspace.freshet(["run", "job.sql"]);
    resumed.succeeds();
    assert!(resumed.stderr.contains("resuming from checkpoint"), "{resumed:?}");
    assert_exact(&workspace);
}

/// The jobs may not use the disk, so they fail if they try to.
#[test]
fn long_values_of_an_aggregate_count() {
    for ty in ["STRING", "BYTES"] {
        let workspace = Workspace::new();
        let sql = format!(
            "CREATE TABLE ids (id BIGINT) WITH ('connector' = 'datagen', 'number-of-rows' = '2000');
             CREATE TABLE most WITH ('connector' = 'blackhole') AS
             SELECT MAX(CAST(LPAD(CAST(id AS STRING), 3000, '0') AS {ty})) AS most FROM ids GROUP BY id;"
        );
        let arguments = ["--state-memory=2mb".into(), "--state-disk=1".into()];
        workspace.start_job(&sql, &arguments).wait().fails_with(&["limit of 1 B on the state folder"]);
    }
}

#[test]
fn status_gives_each_operator_the_size_of_its_own_state() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 1, 1);
    let sql = "CREATE TABLE ids (id INT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000');
        CREATE TABLE total WITH ('connector' = 'blackhole') AS
        SELECT COUNT(*) AS n FROM (SELECT DISTINCT LPAD(CAST(id AS STRING), 3000, '0') FROM ids);";
    cluster.submit("total", sql, &[]).succeeds();
    let sizes = |status: &serde_json::Value| -> Vec<_> {
        let nodes = status["nodes"].as_array().unwrap().iter();
        nodes.map(|node| node["state_bytes"].as_u64().unwrap()).filter(|&bytes| bytes > 0).collect()
    };
    let status = cluster.status_when(
        "total",
        "the keys take 1 MB",
        |status| matches!(sizes(status)[..], [keys, _, ..] if keys > 1_000_000),
    );
    assert!(matches!(sizes(&status)[..], [_, count] if count < 100_000), "{status:#}");
}

#[test]
fn the_worker_and_its_other_jobs_outlive_the_job_that_outgrows_it() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 1, 0);
    cluster.add_worker_with(&["--state-memory", "10mb"]);
    cluster.wait_for_workers(1);
    cluster.submit("sums", &SumsJob::slow(1, &workspace).sql(), &[]).succeeds();
    cluster.submit("hoarder", &hoarder(&workspace), &["--wait"]).fails_with(&OUTGROWN);
    assert_eq!(cluster.checkpoint("sums")["restarts"], 0);

    cluster.workers[0].kill();
    cluster.add_worker();
    cluster.client(&["resume", "hoarder", "--wait"]).succeeds();
    assert_exact(&workspace);
}
