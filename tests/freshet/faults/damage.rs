//! Stored files are damaged while nothing runs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Cluster, SumsJob, Workspace, eventually, files_in};

const PAGE_BYTES: usize = 4096;

fn files_named(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut files = files_in(folder);
    files.retain(|file| file.file_name().unwrap().to_str().unwrap().starts_with(prefix));
    files
}

fn flipped(bytes: &[u8], at: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at] ^= 0x10;
    bytes
}

#[test]
fn a_damaged_or_missing_checkpoint_file_is_named_and_the_job_resumes_once_it_is_put_back() {
    let workspace = Workspace::new();
    let (cluster, job) = (Cluster::start(&workspace, 1, 1), SumsJob::slow(2, &workspace));
    cluster.submit("sums", &job.sql(), &[]).succeeds();
    cluster.status_when("sums", "there is state", |status| status["checkpoint"]["id"].as_u64() > Some(5));
    cluster.client(&["cancel", "sums"]).succeeds();
    cluster.ends("sums", "cancelled");

    workspace.write("sums.sql", job.hurried().sql());
    let resume = || cluster.client(&["resume", "sums", "sums.sql", "--wait"]);
    for prefix in ["manifest-", "state-"] {
        let file = files_named(&workspace.path("checkpoints"), prefix).remove(0);
        let (whole, name) = (fs::read(&file).unwrap(), file.to_str().unwrap());
        for damaged in [flipped(&whole, whole.len() / 2), whole[..whole.len() / 2].to_vec(), Vec::new()] {
            fs::write(&file, damaged).unwrap();
            resume().fails_with(&[name, "is damaged"]);
        }
        fs::remove_file(&file).unwrap();
        resume().fails_with(&[name, "does not exist"]);
        fs::write(&file, whole).unwrap();
    }
    resume().succeeds();
    job.assert_exact(&workspace);
}

#[test]
fn prepared_output_that_is_cut_short_is_never_shown() {
    let workspace = Workspace::new();
    let (cluster, job) = (Cluster::start(&workspace, 1, 1), SumsJob::slow(1, &workspace));
    cluster.submit("sums", &job.sql(), &[]).succeeds();
    cluster.status_when("sums", "there is output", |status| status["checkpoint"]["id"].as_u64() > Some(10));
    cluster.client(&["cancel", "sums"]).succeeds();
    cluster.ends("sums", "cancelled");

    let hidden = files_named(&workspace.path("out/copy"), ".part-").remove(0);
    fs::write(&hidden, "{").unwrap();
    cluster.client(&["resume", "sums", "--wait"]).fails_with(&["out/copy/part-", "cannot be committed"]);
    assert_eq!(files_in(&workspace.path("out/copy")), [hidden]);
}

/// A log that went back by a record would have a job commit its output a second time.
#[test]
fn a_damaged_raft_log_is_refused_and_never_taken_for_an_earlier_one() {
    let workspace = Workspace::new();
    let (mut cluster, job) = (Cluster::start(&workspace, 1, 1), SumsJob::slow(1, &workspace));
    cluster.submit("sums", &job.sql(), &[]).succeeds();
    cluster.checkpoint("sums");
    cluster.client(&["cancel", "sums"]).succeeds();
    let ended = cluster.ends("sums", "cancelled");
    cluster.coordinators[0].kill();

    let log = workspace.path("raft-0/raft.redb");
    let whole = fs::read(&log).unwrap();
    // In each page that has records, the last of them.
    let last_record = |(page, bytes): (usize, &[u8])| {
        Some(page * PAGE_BYTES + bytes.windows(4).rposition(|magic| magic == b"FRRL")?)
    };
    let flips =
        whole.chunks(PAGE_BYTES).enumerate().filter_map(last_record).map(|at| flipped(&whole, at + 9));
    let mut refusals = 0;
    for damaged in flips.chain([whole[..whole.len() / 2].to_vec(), whole[..100].to_vec()]) {
        fs::write(&log, damaged).unwrap();
        cluster.restart_coordinator(0);
        let coordinator = &mut cluster.coordinators[0];
        let leads = eventually("it leads or ends", || {
            coordinator
                .stderr()
                .contains("leads")
                .then_some(true)
                .or(coordinator.has_ended().then_some(false))
        });
        if leads {
            let status = cluster.json(&["status", "sums"]);
            assert_eq!(
                (&status["settled"], &status["checkpoint"]),
                (&ended["settled"], &ended["checkpoint"])
            );
        } else {
            coordinator.wait().fails_with(&["raft.redb", "whose folder is damaged"]);
            refusals += 1;
        }
        cluster.coordinators[0].kill();
    }
    assert!(refusals > 2);
}
