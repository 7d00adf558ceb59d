//! `explain --deep` on a tunnel, a lookup table and a sink.

use super::examples::{SEED, SYNC};
use super::service::{Service, while_running};
use crate::harness::Workspace;

#[test]
fn a_tunnel_is_sampled_and_still_gives_every_row() {
    let (workspace, service) = (Workspace::new(), Service::start(SEED));
    let outcome = workspace.explain_deep(SYNC, &service.variables());
    outcome.succeeds();
    outcome.prints(&[
        "a sample of 3 rows",
        "a sample of 2 rows",
        "Sink audit can write rows again",
        "autoIncrementKey",
    ]);
    let by_key = SYNC.replace("'tableName'='shops'", "'tableName'='shops', 'cache'='LRU'");
    workspace.explain_deep(&by_key, &service.variables()).prints(&["may be asked by key"]);
    assert!(service.rows("audit").is_empty());

    let mut job = service.run(&workspace, SYNC);
    while_running(&mut job, "the stored rows are audited", || service.rows("audit").len() == 3);
    assert!(!job.stderr().contains("partly consumed"));
}

#[test]
fn each_table_gives_its_own_fault() {
    let (workspace, service) = (Workspace::new(), Service::start(SEED));
    let sql = SYNC
        .replace("'purchases_tunnel'", "'purchase_tunnel'")
        .replace("'tableName'='shops'", "'tableName'='shop'")
        .replace("'autoIncrementKey'='seq'", "'autoIncrementKey'='sequence'");
    let outcome = workspace.explain_deep(&sql, &service.variables());
    outcome.fails_with(&["found 3 faults"]);
    outcome.prints(&["option 'tunnelName'", "option 'tableName'", "seq"]);

    let wrong_key = [service.variables(), vec!["--var=ak_secret=hunter2".to_owned()]].concat();
    let refused = workspace.explain_deep(SYNC, &wrong_key);
    refused.fails_with(&["found 3 faults"]);
    assert!(refused.stdout.contains("'accessKey'") && !refused.stdout.contains("hunter2"), "{refused:?}");
}
