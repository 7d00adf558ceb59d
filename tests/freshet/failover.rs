//! A group of three coordinators.

use std::fs;

use crate::harness::{Cluster, SumsJob, Workspace, files_in};

#[test]
fn no_task_restarts_while_leaders_die_and_freeze() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 3, 2);
    let job = SumsJob::slow(4, &workspace);
    cluster.submit("sums", &job.sql(), &[]).succeeds();
    for _ in 0..3 {
        cluster.checkpoint("sums");
        let leader = cluster.leader();
        cluster.coordinators[leader].kill();
        cluster.checkpoint("sums");
        cluster.restart_coordinator(leader);
    }
    let leader = cluster.leader();
    cluster.coordinators[leader].signal("STOP");
    cluster.checkpoint("sums");
    cluster.coordinators[leader].signal("CONT");

    assert_eq!(cluster.checkpoint("sums")["attempts"], 1);
    job.finish_exact(&cluster);
}

#[test]
fn coordinators_that_lose_their_disks_are_replaced_one_by_one() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 3, 1);
    cluster
        .submit("sums", &SumsJob::slow(2, &workspace).sql(), &["-Dexecution.checkpointing.interval=10ms"])
        .succeeds();
    // By then the log has been cut back, so a newcomer needs a snapshot.
    cluster.status_when("sums", "the log is long", |status| status["checkpoint"]["id"].as_u64() > Some(150));
    assert!(files_in(&workspace.path("checkpoints")).len() < 120, "old checkpoints are deleted");
    for index in 0..3 {
        cluster.coordinators[index].kill();
        fs::remove_dir_all(workspace.path(&format!("raft-{index}"))).unwrap();
        cluster.restart_coordinator(index);
        cluster.coordinators[index].logged_after("joined the group as ");
        cluster.checkpoint("sums");
    }
    (0..3).for_each(|index| cluster.restart_coordinator(index));
    assert_eq!(cluster.checkpoint("sums")["attempts"], 1);
}

#[test]
fn a_submission_across_an_election_makes_one_job_and_any_coordinator_answers() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 3, 1);
    workspace.write("sums.sql", SumsJob::slow(1, &workspace).sql());
    let leader = cluster.leader();
    let mut submit = cluster.start_client(&["submit", "sums.sql"]);
    cluster.restart_coordinator(leader);
    let id = submit.wait().succeeds().to_owned();
    for address in &cluster.addresses {
        let jobs = cluster.json(&["jobs", "--coordinator", address]);
        assert_eq!((jobs.as_array().unwrap().len(), &jobs[0]["id"]), (1, &id.as_str().into()));
    }
}

#[test]
fn a_data_folder_serves_only_the_coordinator_that_made_it() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 1, 0);
    let second = ["coordinator", "--id", "2", "--listen", "127.0.0.1:0", "--data-dir", "raft-0"];
    workspace.freshet(second).fails_with(&["raft.redb", "--data-dir of its own"]);
    cluster.coordinators[0].kill();
    workspace.freshet(second).fails_with(&["belongs to coordinator 1"]);
}
