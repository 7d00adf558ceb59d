//! The store that has the checkpoints and the output is down.

use std::time::{Duration, Instant};

use freshet_emulators::oss::{Config, Effect, Emulator, Fault};

use crate::harness::{Cluster, SumsJob, Workspace, defines};

/// With `FRESHET_TEST_OUTAGE_SECONDS` it lasts that long, and the store's settings are the defaults.
fn outlasts(effect: Effect) {
    let (workspace, oss) = (Workspace::new(), Emulator::start(Config::new(&["lake"])).unwrap());
    let seconds = std::env::var("FRESHET_TEST_OUTAGE_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let mut settings = defines(&oss.settings());
    settings.extend(defines(&[("execution.checkpointing.dir", "oss://lake/checkpoints")]));
    let impatient = defines(&[("fs.oss.attempts.maximum", "0"), ("fs.oss.connection.timeout", "1 s")]);
    settings.extend(impatient.into_iter().filter(|_| seconds.is_none()));
    let cluster = Cluster::start(&workspace, 1, 1);
    let job = SumsJob { output: "oss://lake/out".into(), ..SumsJob::slow(2, &workspace) };
    cluster.submit("sums", &job.sql(), &settings.iter().map(String::as_str).collect::<Vec<_>>()).succeeds();
    let before = cluster.checkpoint("sums")["restarts"].as_u64().unwrap();

    oss.inject(Fault::new(effect));
    let end = Instant::now() + Duration::from_secs(seconds.unwrap_or(0));
    while Instant::now() < end {
        std::thread::sleep(Duration::from_secs(5));
        assert_eq!(cluster.json(&["status", "sums"])["settled"], false);
    }
    if seconds.is_none() {
        let has_restarted = |status: &serde_json::Value| status["restarts"].as_u64() >= Some(before + 2);
        let status = cluster.status_when("sums", "a restart has failed too", has_restarted);
        assert!(status["error"].as_str().unwrap().contains("oss://lake/"), "{status:#}");
    }

    oss.heal();
    cluster.checkpoint("sums");
    // At full speed a busy machine would miss the short timeout.
    workspace.write("sums.sql", job.hurried().sql());
    let patient = ["-Dfs.oss.attempts.maximum=10", "-Dfs.oss.connection.timeout=2min"];
    cluster.client(&["cancel", "sums"]).succeeds();
    cluster.client(&[&["resume", "sums", "sums.sql", "--wait"], &patient[..]].concat()).succeeds();
    oss.keys("lake").iter().for_each(|key| workspace.write(key, oss.get("lake", key).unwrap()));
    job.assert_exact(&workspace);
}

#[test]
fn a_job_outlasts_a_store_that_fails_every_request() {
    outlasts(Effect::Fail);
}

#[test]
fn a_job_outlasts_a_store_that_never_answers() {
    outlasts(Effect::Hang);
}
