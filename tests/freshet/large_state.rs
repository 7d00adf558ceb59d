//! Jobs whose state does not fit in memory.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use freshet_emulators::oss::{Config, Emulator};
use serde_json::{Value, json};

use crate::harness::{Cluster, Process, Workspace, defines, eventually, files_in, json_rows, wait_until};

const KEYS: u64 = 10_000;

/// Three rows for each key, a third of the input apart, so that a key is on disk when its next row comes. They are
/// deduplicated, counted, and joined with each other.
fn job(workspace: &Workspace, filter: &str) -> String {
    let sink = |name| {
        format!("'connector' = 'filesystem', 'path' = '{}', 'format' = 'debezium-json'", workspace.at(name))
    };
    format!(
        "CREATE TABLE ids (id BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000',
           'fields.id.kind' = 'sequence', 'fields.id.start' = '0', 'fields.id.end' = '{}');
         CREATE VIEW keyed AS SELECT * FROM
           (SELECT id, LPAD(CAST(MOD(id, {KEYS}) AS STRING), 100, '0') AS k, PROCTIME() AS pt FROM ids) {filter};
         CREATE TABLE firsts (n BIGINT) WITH ({});
         CREATE TABLE counts (rows_of_key BIGINT, n BIGINT) WITH ({});
         CREATE TABLE pairs (n BIGINT) WITH ({});
         EXECUTE STATEMENT SET BEGIN
           INSERT INTO firsts SELECT COUNT(*) FROM
             (SELECT ROW_NUMBER() OVER (PARTITION BY k ORDER BY pt) AS place FROM keyed) WHERE place = 1;
           INSERT INTO counts SELECT c, COUNT(*) FROM (SELECT k, COUNT(DISTINCT id) AS c FROM keyed GROUP BY k) GROUP BY c;
           INSERT INTO pairs SELECT COUNT(*) FROM keyed a JOIN keyed b ON a.k = b.k AND a.id < b.id;
         END;",
        3 * KEYS - 1,
        sink("firsts"),
        sink("counts"),
        sink("pairs"),
    )
}

fn assert_exact(workspace: &Workspace) {
    let [firsts, counts, pairs] = ["firsts", "counts", "pairs"].map(|name| json_rows(&workspace.path(name)));
    assert_eq!(firsts, [json!({"n": KEYS})]);
    assert_eq!(counts, [json!({"rows_of_key": 3, "n": KEYS})]);
    assert_eq!(pairs, [json!({"n": 3 * KEYS})]);
}

/// The arguments of a run that reads so many rows a second, with 1 MiB for its state.
fn pace(workspace: &Workspace, rows_per_second: u64, parallelism: usize) -> Vec<String> {
    let settings = [
        ("execution.source.rows-per-second", rows_per_second.to_string()),
        ("execution.checkpointing.interval", "50ms".to_owned()),
        ("parallelism.default", parallelism.to_string()),
    ];
    [defines(&settings), vec!["--state-memory=1mb".into(), format!("--state-dir={}", workspace.at("cold"))]]
        .concat()
}

fn on_oss(oss: &Emulator) -> Vec<String> {
    defines(
        &[&oss.settings()[..], &[("execution.checkpointing.dir", "oss://lake/checkpoints".into())]].concat(),
    )
}

/// The files that a process has in its state folder. They have no names there.
fn cold_files(process: &Process, workspace: &Workspace) -> Vec<PathBuf> {
    let open = fs::read_dir(format!("/proc/{}/fd", process.id()))
        .into_iter()
        .flatten()
        .flatten()
        .map(|fd| fd.path());
    open.filter(|fd| fs::read_link(fd).is_ok_and(|target| target.starts_with(workspace.path("cold"))))
        .collect()
}

fn survive_kills(workspace: &Workspace, store: &[String]) {
    let (sql, mut random) = (job(workspace, ""), fastrand::Rng::with_seed(5));
    for _ in 0..5 {
        let process =
            workspace.start_job(&sql, &[&pace(workspace, 4000, random.usize(1..=3)), store].concat());
        wait_until("state is on disk", || !cold_files(&process, workspace).is_empty());
        sleep(Duration::from_millis(random.u64(300..800)));
    }
    assert_eq!(files_in(&workspace.path("cold")), [] as [PathBuf; 0]);
    workspace.start_job(&sql, &[&pace(workspace, 1_000_000, 2), store].concat()).wait().succeeds();
    assert_exact(workspace);
}

#[test]
fn a_job_ends_exact_through_kills_and_rescaling_and_leaves_no_files() {
    survive_kills(&Workspace::new(), &[]);
}

#[test]
fn a_job_with_checkpoints_on_oss_does_too() {
    let (workspace, oss) = (Workspace::new(), Emulator::start(Config::new(&["lake"])).unwrap());
    survive_kills(&workspace, &on_oss(&oss));
    assert_eq!(oss.keys("lake"), [] as [String; 0]);
}

#[test]
fn damaged_local_files_are_fetched_again() {
    let (workspace, oss) = (Workspace::new(), Emulator::start(Config::new(&["lake"])).unwrap());
    let arguments = [pace(&workspace, 4000, 1), on_oss(&oss)].concat();
    let mut process = workspace.start_job(&job(&workspace, ""), &arguments);
    // A file that no checkpoint has yet would make the job go back to the last one instead.
    let mut older = Vec::new();
    wait_until("a damaged file is read", || {
        older.iter().for_each(|file: &fs::File| file.write_all_at(&[0xFF; 3000], 0).unwrap());
        let files = cold_files(&process, &workspace).into_iter();
        older = files.filter_map(|path| fs::File::options().write(true).open(path).ok()).collect();
        sleep(Duration::from_millis(700));
        process.stderr().contains("is damaged, and is fetched again") || process.has_ended()
    });
    let outcome = process.wait();
    outcome.succeeds();
    assert!(outcome.stderr.contains("is damaged, and is fetched again"), "{outcome:?}");
    assert_exact(&workspace);
}

#[test]
fn a_job_that_fills_its_folder_says_so_and_resumes_with_more_room() {
    let workspace = Workspace::new();
    let (sql, slowly) = (job(&workspace, ""), pace(&workspace, 4000, 2));
    let failed = workspace.start_job(&sql, &[&slowly[..], &["--state-disk=3mb".into()]].concat()).wait();
    failed.fails_with(&["limit of 3.0 MiB on the state folder", &workspace.at("cold"), "--state-disk"]);

    workspace.write("file", "");
    let unwritable =
        workspace.start_job(&sql, &["--state-memory=1mb".into(), "--state-dir=file/cold".into()]).wait();
    unwritable.fails_with(&["cannot be written to file/cold", "--state-dir"]);

    let resumed = workspace.start_job(&sql, &pace(&workspace, 1_000_000, 2)).wait();
    resumed.succeeds();
    assert!(resumed.stderr.contains("resuming from checkpoint"), "{resumed:?}");
    assert_exact(&workspace);
}

#[test]
fn state_that_was_in_memory_resumes_with_a_budget_that_cannot_hold_it() {
    let workspace = Workspace::new();
    let sql =
        "CREATE TABLE ids (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv',
           'source.monitor-interval' = '50 ms');
         CREATE TABLE total WITH ('connector' = 'filesystem', 'path' = 'total', 'format' = 'debezium-json')
         AS SELECT COUNT(*) AS n FROM (SELECT DISTINCT LPAD(CAST(id AS STRING), 3000, '0') FROM ids);";
    let deliver = |name, ids: std::ops::Range<u64>| {
        workspace.deliver(name, String::from_iter(ids.map(|id| format!("{id}\n"))))
    };
    let reaches = |count: u64| {
        wait_until("all are counted", || json_rows(&workspace.path("total")) == [json!({"n": count})])
    };
    deliver("in/1.csv", 0..4000);
    let in_memory = workspace.start_job(sql, &defines(&[("execution.checkpointing.interval", "50ms")]));
    reaches(4000);
    drop(in_memory);
    for (name, end) in [("in/2.csv", 4001), ("in/3.csv", 4002)] {
        let _on_disk = workspace.start_job(sql, &pace(&workspace, 1_000_000, 1));
        deliver(name, 0..end);
        reaches(end);
    }
}

#[test]
fn status_shows_the_state_on_disk_and_an_upgrade_and_a_savepoint_keep_it() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 1, 0);
    cluster.add_worker_with(&["--state-memory=1mb", "--state-dir", &workspace.at("cold")]);
    cluster.wait_for_workers(1);
    let slowly = ["-Dexecution.source.rows-per-second=4000", "-Dexecution.checkpointing.interval=50ms"];
    cluster.submit("large", &job(&workspace, ""), &slowly).succeeds();
    let has_loaded = |node: &Value| {
        ["cold_state_bytes", "state_misses", "cold_state_reads"]
            .iter()
            .all(|name| node[name].as_u64() > Some(0))
    };
    cluster.status_when("large", "keys are loaded", |status| {
        status["nodes"].as_array().unwrap().iter().any(has_loaded)
    });
    cluster.client(&["status", "large"]).prints(&[" on disk, ", "% hits"]);

    // A new filter on the key makes the upgrade rewrite all state.
    workspace.write("edited.sql", job(&workspace, "WHERE k <> 'none'"));
    cluster.client(&[&["upgrade", "large", "edited.sql"], &slowly[..]].concat()).succeeds();
    cluster.checkpoint("large");
    let stopped = cluster.client(&["stop", "large", &workspace.at("savepoints")]);
    stopped.succeeds();
    let is_manifest =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("manifest-"));
    let manifest = eventually("there is a savepoint", || {
        files_in(&workspace.path("savepoints")).into_iter().find(is_manifest)
    });
    workspace.freshet(["run", "edited.sql", "--from", manifest.to_str().unwrap()]).succeeds();
    assert_exact(&workspace);
}
