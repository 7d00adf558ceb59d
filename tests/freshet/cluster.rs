//! A cluster at work: submitting, scheduling, losing workers.

use std::io::pipe;

use crate::harness::{Cluster, SumsJob, Workspace, files_in, wait_until};

#[test]
fn a_job_outlives_a_killed_worker_and_a_restarted_coordinator() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 1, 3);
    let job = SumsJob::slow(6, &workspace);
    let id = cluster.submit("sums", &job.sql(), &[]).succeeds().to_owned();
    assert_eq!(cluster.checkpoint(&id)["workers"].as_array().unwrap().len(), 3);

    cluster.workers[1].kill();
    cluster.status_when("sums", "it runs again", |status| {
        status["restarts"] == 1 && status["state"] == "running"
    });
    cluster.checkpoint("sums");
    cluster.restart_coordinator(0);

    assert_eq!(cluster.checkpoint("sums")["attempts"], 2, "the coordinator adopts the tasks");
    job.finish_exact(&cluster);
    assert_eq!(files_in(&workspace.path("checkpoints")), [] as [std::path::PathBuf; 0]);
}

#[test]
fn a_frozen_worker_does_no_harm_when_it_wakes() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 1, 2);
    let job = SumsJob::slow(4, &workspace);
    cluster.submit("sums", &job.sql(), &[]).succeeds();
    cluster.checkpoint("sums");
    cluster.workers[0].signal("STOP");
    cluster.status_when("sums", "it runs again", |status| {
        status["restarts"] == 1 && status["state"] == "running"
    });
    cluster.workers[0].signal("CONT");
    cluster.wait_for_workers(2);
    job.finish_exact(&cluster);
}

#[test]
fn a_worker_that_is_asked_to_stop_hands_its_tasks_over() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 1, 2);
    let job = SumsJob::slow(4, &workspace);
    cluster.submit("sums", &job.sql(), &[]).succeeds();
    cluster.checkpoint("sums");
    cluster.workers[0].signal("TERM");
    cluster.workers[0].wait().succeeds();
    let status = cluster.checkpoint("sums");
    assert_eq!((&status["attempts"], &status["restarts"]), (&2.into(), &0.into()));
    job.finish_exact(&cluster);
}

#[test]
fn a_job_that_does_not_fit_waits_and_says_why() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 1, 1);
    let job = SumsJob::quick(12, &workspace);
    cluster.submit("sums", &job.sql(), &[]).succeeds();
    assert!(cluster.client(&["jobs"]).succeeds().contains("waiting: needs 12 slots, and 8 are free"));
    cluster.add_worker();
    cluster.ends("sums", "finished");
    job.assert_exact(&workspace);
}

#[test]
fn a_stalled_sink_slows_the_source_and_the_job_can_still_be_cancelled() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 1, 0);
    let (_never_read, full) = pipe().unwrap();
    let _worker = workspace.start_with(|command| {
        _ = command.args(["worker", "--coordinator", &cluster.addresses[0]]).stdout(full)
    });
    let sql = "SET 'parallelism.default' = '2';
               CREATE TABLE numbers (s STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '100000000');
               CREATE TABLE stalled (s STRING) WITH ('connector' = 'print', 'sink.parallelism' = '1');
               INSERT INTO stalled SELECT s FROM numbers;";
    cluster.submit("stalled", sql, &[]).succeeds();

    let sink_is_busy = |status: &serde_json::Value| {
        status["nodes"].as_array().unwrap().last().unwrap()["busy"].as_f64() > Some(0.95)
    };
    cluster.status_when("stalled", "the sink has stalled", sink_is_busy);
    let mut read = Vec::new();
    wait_until("the source stands still", || {
        read.push(cluster.json(&["status", "stalled"])["nodes"][0]["rows_out"].as_u64().unwrap());
        read.len() > 40 && read[read.len() - 40] == read[read.len() - 1]
    });
    assert!(read[read.len() - 1] < 200_000, "{read:?}");

    cluster.client(&["cancel", "stalled"]).succeeds();
    cluster.ends("stalled", "cancelled");
    assert_eq!(cluster.json(&["workers"])[0]["free_slots"], cluster.json(&["workers"])[0]["slots"]);
}

#[test]
fn submit_refuses_what_cannot_work() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 1, 1);
    let sql = SumsJob::slow(1, &workspace).sql();
    cluster.submit("wrong", "INSERT INTO nowhere SELECT 1;", &[]).fails_with(&["wrong.sql:1:13", "^^^^^^^"]);
    cluster.submit("query", "SELECT 1;", &[]).fails_with(&["freshet sql"]);
    cluster.submit("sums", &sql, &["-Dexecution.checkpointing.dir="]).fails_with(&["no checkpoint folder"]);

    // The same path leads this worker to a folder of its own.
    std::fs::create_dir(workspace.path("elsewhere")).unwrap();
    let mut stranger = workspace.start_with(|command| {
        command
            .args(["worker", "--coordinator", &cluster.addresses[0]])
            .current_dir(workspace.path("elsewhere"));
    });
    let address = stranger.logged_after("listens on ");
    cluster.wait_for_workers(2);
    cluster
        .submit("sums", &sql, &["-Dexecution.checkpointing.dir=/proc/self/cwd/private"])
        .fails_with(&[&address, "not shared"]);

    cluster.submit("sums", &sql, &[]).succeeds();
    cluster.submit("sums", &sql, &[]).fails_with(&["already running"]);
    cluster.client(&["status", "sum"]).fails_with(&["did you mean 'sums'?"]);
    assert_eq!(cluster.json(&["jobs"]).as_array().unwrap().len(), 1);
}

#[test]
fn twenty_jobs_run_beside_one_that_keeps_failing() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 1, 3);
    let failing = "SET 'fs.oss.endpoint' = 'http://127.0.0.1:1'; SET 'fs.oss.region' = 'local'; SET 'fs.oss.attempts.maximum' = '0';
                   SET 'fs.oss.accessKeyId' = 'id'; SET 'fs.oss.accessKeySecret' = 'secret';
                   CREATE TABLE unreachable (a INT) WITH ('connector' = 'filesystem', 'path' = 'oss://bucket/a', 'format' = 'csv');
                   CREATE TABLE nowhere WITH ('connector' = 'blackhole') AS SELECT * FROM unreachable;";
    cluster.submit("failing", failing, &[]).succeeds();
    let jobs: Vec<_> = (0..20)
        .map(|_| Workspace::new())
        .map(|own| (SumsJob { rows_per_second: 500, ..SumsJob::quick(1, &own) }, own))
        .collect();
    for (number, (job, _)) in jobs.iter().enumerate() {
        cluster
            .submit(&format!("sums-{number}"), &job.sql(), &["-Dexecution.checkpointing.interval=500ms"])
            .succeeds();
    }
    for (number, (job, own)) in jobs.iter().enumerate() {
        assert_eq!(cluster.ends(&format!("sums-{number}"), "finished")["attempts"], 1);
        job.assert_exact(own);
    }
    cluster.status_when("failing", "it has restarted", |status| status["restarts"].as_u64() > Some(2));
}
