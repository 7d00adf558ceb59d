//! What each release stored must open in every later build. `tests/releases/<version>` holds a job caught halfway, three
//! times over. `KEEP_RELEASE=1` makes them for a version that has none; they are never made again.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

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
    fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
});

#[test]
fn the_same_command_resumes_from_each_releases_checkpoint() {
    for workspace in unpack("checkpoint") {
        let resumed = workspace.freshet(["run", "job.sql"]);
        resumed.succeeds();
        assert!(resumed.stderr.contains("resuming from checkpoint"), "{resumed:?}");
        assert_whole(&workspace);
    }
}

#[test]
fn a_job_starts_from_each_releases_savepoint() {
    for workspace in unpack("savepoint") {
        workspace.freshet(["run", "job.sql", "--from", "savepoint"]).succeeds();
        assert_whole(&workspace);
    }
}

#[test]
fn a_cluster_takes_up_the_job_in_each_releases_raft_log() {
    for workspace in unpack("raft-log") {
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
        let workspace = unpack("checkpoint").next().unwrap();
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

fn unpack(name: &str) -> impl Iterator<Item = Workspace> {
    RELEASES.iter().map(move |release| {
        let workspace = Workspace::new();
        tar(&workspace, "--extract", &release.join(format!("{name}.tar.gz")), &[]);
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
    tar.args([action, "--gzip", "--format=pax", "--numeric-owner", "--file"]).arg(archive).args(contents);
    assert!(tar.current_dir(workspace.path("")).status().unwrap().success());
}
