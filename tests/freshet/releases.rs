//! What each release stored must open in every later build, and its interrupted jobs must end exact.
//! `tests/releases/README.md` says what is kept, and how a new release adds its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use freshet_emulators::{oss, tablestore};
use freshet_test_support::{KafkaBroker, faketime_library, python};

use crate::harness::{Cluster, Workspace, files_in, json_rows, wait_until};

const SLOWLY: [&str; 2] = ["-Dexecution.source.rows-per-second=25", "-Dexecution.checkpointing.interval=2s"];
const OUTPUTS: [&str; 2] = ["copied", "results"];

static RELEASES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases");
    let current = root.join(env!("CARGO_PKG_VERSION"));
    if !current.exists() {
        assert!(
            std::env::var_os("KEEP_RELEASE").is_some(),
            "run this test with KEEP_RELEASE=1, and commit what it makes"
        );
        keep(&fs::read_to_string(root.join("job.sql")).unwrap(), &current);
    }
    entries(&root).into_iter().filter(|folder| folder.join("checkpoint.tar.gz").exists()).collect()
});

#[test]
fn the_same_command_resumes_from_each_releases_checkpoint() {
    for workspace in unpack("checkpoint.tar.gz") {
        let resumed = workspace.freshet(["run", "job.sql"]);
        resumed.succeeds();
        assert!(resumed.stderr.contains("resuming from checkpoint"), "{resumed:?}");
        assert_whole(&workspace);
    }
}

#[test]
fn each_releases_checkpoint_resumes_with_no_memory_for_its_state() {
    for workspace in unpack("checkpoint.tar.gz") {
        workspace.freshet(["run", "job.sql", "--state-memory=1"]).succeeds();
        assert_whole(&workspace);
    }
}

#[test]
fn a_job_starts_from_each_releases_savepoint() {
    for workspace in unpack("savepoint.tar.gz") {
        workspace.freshet(["run", "job.sql", "--from", "savepoint"]).succeeds();
        assert_whole(&workspace);
    }
}

#[test]
fn a_cluster_takes_up_the_job_in_each_releases_raft_log() {
    for workspace in unpack("raft-log.tar.gz") {
        let cluster = Cluster::start(&workspace, 1, 1);
        cluster.checkpoint("job");
        cluster.client(&["upgrade", "job", "job.sql", "-Dexecution.source.rows-per-second=9999"]).succeeds();
        cluster.ends("job", "finished");
        assert_whole(&workspace);
    }
}

#[test]
fn a_file_in_a_newer_format_is_refused_by_name() {
    let kinds = [
        ("progress-", "record of the job's progress"),
        ("manifest-", "checkpoint manifest"),
        ("state-", "state file"),
    ];
    for (prefix, kind) in kinds {
        let workspace = unpack("checkpoint.tar.gz").next().unwrap();
        let is_of_kind = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with(prefix);
        for path in files_in(&workspace.path("checkpoints")).into_iter().filter(is_of_kind) {
            let mut file = fs::read(&path).unwrap();
            file.truncate(file.len() - 4);
            file[4] = 99;
            file.extend(crc32fast::hash(&file).to_le_bytes());
            fs::write(path, file).unwrap();
        }
        workspace
            .freshet(["run", "job.sql"])
            .fails_with(&[&format!("the {kind} has format version 99"), "upgrade Freshet"]);
    }
}

#[test]
#[ignore = "needs .ci/tools"]
fn each_releases_interrupted_conformance_cases_end_exact() {
    for workspace in unpack("cases.tar.xz") {
        // They were interrupted at parallelism 2, so a third go on as they were and the others are rescaled.
        let runs = entries(&workspace.path("runs"));
        for parallelism in 1..=3 {
            let share = runs.iter().skip(parallelism - 1).step_by(3);
            assert_succeeds(
                resume(python(), parallelism).arg("--faketime").arg(faketime_library()).args(share),
            );
        }
    }
}

#[test]
#[ignore = "needs .ci/tools"]
fn each_releases_interrupted_runs_on_local_files_end_exact() {
    resume_connector("files_");
}

#[test]
#[ignore = "needs .ci/tools"]
fn each_releases_interrupted_runs_on_oss_end_exact() {
    resume_connector("oss_");
}

#[test]
#[ignore = "needs .ci/tools"]
fn each_releases_interrupted_runs_on_kafka_end_exact() {
    resume_connector("kafka_");
}

#[test]
#[ignore = "needs .ci/tools"]
fn each_releases_interrupted_runs_on_tablestore_end_exact() {
    resume_connector("tablestore_");
}

#[test]
#[ignore = "needs .ci/tools"]
fn each_releases_interrupted_datagen_gives_the_rows_that_it_would_have() {
    resume_connector("datagen_");
}

/// Resumes the runs whose names begin with `prefix`, each on its own services: once as it was, and once rescaled.
fn resume_connector(prefix: &str) {
    for parallelism in [2, 3] {
        for workspace in unpack("connectors.tar.xz") {
            let mut runs = entries(&workspace.path("runs"));
            runs.retain(|run| run.file_name().unwrap().to_str().unwrap().starts_with(prefix));
            assert!(!runs.is_empty());
            runs.iter().for_each(|run| resume_on_services(run, parallelism));
        }
    }
}

fn resume_on_services(run: &Path, parallelism: usize) {
    let needs_broker = run.join("kafka.requests").exists();
    let broker = needs_broker.then(KafkaBroker::start);
    let python = broker.as_ref().map_or_else(python, KafkaBroker::python);

    let oss = oss::Config { data_dir: Some(run.join("oss")), ..oss::Config::new(&["kept"]) };
    let oss = oss::Emulator::start(oss).unwrap();
    let tablestore = Some(run.join("tablestore")).filter(|folder| folder.exists()).map(|folder| {
        tablestore::Emulator::start(tablestore::Config { data_dir: Some(folder), ..Default::default() })
            .unwrap()
    });
    let mut command = resume(python, parallelism);
    command.arg(run).arg(format!("--oss={}", oss.endpoint()));
    command.args(broker.iter().map(|broker| format!("--kafka={}", broker.address())));
    command.args(tablestore.iter().map(|emulator| format!("--tablestore={}", emulator.endpoint())));
    assert_succeeds(&mut command);
}

fn resume(mut python: Command, parallelism: usize) -> Command {
    python.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases/resume.py")]);
    python.arg(env!("CARGO_BIN_EXE_freshet")).arg(format!("--parallelism={parallelism}"));
    python
}

fn assert_succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

/// In order of name.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn unpack(archive: &str) -> impl Iterator<Item = Workspace> {
    RELEASES.iter().map(move |release| {
        let workspace = Workspace::new();
        tar(&workspace, "--extract", &release.join(archive), &[]);
        workspace
    })
}

/// Compares the output with what that release gave when nothing stopped it.
fn assert_whole(workspace: &Workspace) {
    for output in OUTPUTS {
        let [found, expected] =
            ["out", "whole"].map(|folder| json_rows(&workspace.path(folder).join(output)));
        assert!(
            !expected.is_empty() && found == expected,
            "{output}: {} rows, of {}",
            found.len(),
            expected.len()
        );
    }
}

fn keep(sql: &str, release: &Path) {
    fs::create_dir(release).unwrap();
    let pack = |workspace: &Workspace, name: &str, stored: &[&str]| {
        let contents = [&["job.sql", "events.csv", "whole", "out"], stored].concat();
        tar(workspace, "--create", &release.join(format!("{name}.tar.gz")), &contents);
    };
    let is_halfway = |workspace: &Workspace| {
        let number = |path: &PathBuf| {
            path.to_str()?.split_once("/manifest-")?.1.rsplit('-').next()?.parse::<u32>().ok()
        };
        files_in(&workspace.path("checkpoints")).iter().filter_map(number).max() >= Some(5)
    };

    let workspace = prepare(sql);
    let mut run = workspace.start([&["run", "job.sql"][..], &SLOWLY].concat());
    wait_until("the job is halfway", || is_halfway(&workspace));
    run.kill();
    pack(&workspace, "checkpoint", &["checkpoints"]);

    for name in ["savepoint", "raft-log"] {
        let workspace = prepare(sql);
        let cluster = Cluster::start(&workspace, 1, 1);
        cluster.submit("job", sql, &SLOWLY).succeeds();
        wait_until("the job is halfway", || is_halfway(&workspace));
        if name == "savepoint" {
            let stored = cluster.client(&["stop", "job"]).succeeds().replace("/proc/self/cwd/", "");
            fs::rename(workspace.path(&stored), workspace.path(name)).unwrap();
            pack(&workspace, name, &[name]);
        } else {
            drop(cluster);
            pack(&workspace, name, &["checkpoints", "raft-0"]);
        }
    }
}

/// A workspace with the job, its input, and the result of a whole run.
fn prepare(sql: &str) -> Workspace {
    let workspace = Workspace::new();
    let event = |id: u32| {
        let (name, cents, seconds) = (id * id % 37, id * 7919 % 1000, id * 3);
        let time = format!("2026-03-14 09:{:02}:{:02}", seconds / 60, seconds % 60);
        format!(
            "{id},{},{}.{:02},a customer whose number is {name},{time}\n",
            id % 5,
            cents / 100,
            cents % 100
        )
    };
    workspace.write("events.csv", (1..=600).map(event).collect::<String>());
    workspace.run(sql).succeeds();
    fs::rename(workspace.path("out"), workspace.path("whole")).unwrap();
    workspace
}

/// The pax format keeps a file's exact time, by which a source knows it.
fn tar(workspace: &Workspace, action: &str, archive: &Path, contents: &[&str]) {
    let mut tar = Command::new("tar");
    tar.args([action, "--auto-compress", "--format=pax", "--numeric-owner", "--file"])
        .arg(archive)
        .args(contents);
    assert!(tar.current_dir(workspace.path("")).status().unwrap().success());
}
