//! Barriers and commands while a job has far more to do than it can.

use crate::harness::{Cluster, Workspace};

/// Every row meets all the other side's, so each worker's channels are full and each input is in turn held for alignment.
#[test]
fn checkpoints_and_cancel_get_through_a_join_of_huge_fan_out_between_workers() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 1, 2);
    let sql = "SET 'parallelism.default' = '2';
        CREATE TABLE endless (k INT, s STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '100000000',
          'fields.k.min' = '1', 'fields.k.max' = '4');
        CREATE TABLE few (k INT) WITH ('connector' = 'datagen', 'number-of-rows' = '400',
          'fields.k.min' = '1', 'fields.k.max' = '4');
        CREATE TABLE o WITH ('connector' = 'blackhole') AS SELECT s FROM endless JOIN few USING (k);";
    cluster.submit("pairs", sql, &[]).succeeds();
    let has_fanned_out = |status: &serde_json::Value| {
        status["nodes"]
            .as_array()
            .unwrap()
            .last()
            .is_some_and(|sink| sink["rows_in"].as_u64() > Some(500_000))
    };
    cluster.status_when("pairs", "the join has fanned out", has_fanned_out);
    (0..3).for_each(|_| _ = cluster.checkpoint("pairs"));
    cluster.client(&["cancel", "pairs"]).succeeds();
    assert_eq!(cluster.ends("pairs", "cancelled")["restarts"], 0);
}
