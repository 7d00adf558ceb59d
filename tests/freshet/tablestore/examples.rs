//! The jobs in `examples/tablestore`, with Alibaba's SDK on both sides.

use freshet_test_support::python;
use serde_json::{Value as Json, json};

use super::service::{Service, while_running};
use crate::harness::{Workspace, wait_until};

pub const SEED: &str = include_str!("../../../examples/tablestore/seed.json");
pub const SYNC: &str = include_str!("../../../examples/tablestore/tablestore_sync.sql");
const TIMESERIES: &str = include_str!("../../../examples/tablestore/tablestore_timeseries.sql");
const SHOW_AUDIT: &str = include_str!("../../../examples/tablestore/show_audit.sql");

fn sdk(service: &Service, command: &str) -> Json {
    let mut python = python().unwrap();
    let output =
        python.args(["-c", include_str!("sdk.py")]).args(service.address()).arg(command).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_sync_job_audits_every_change() {
    let Some(_) = python() else { return };
    let (workspace, service) = (Workspace::new(), Service::start(SEED));
    let mut job = service.run(&workspace, SYNC);
    while_running(&mut job, "the stored rows are audited", || service.rows("audit").len() == 3);
    sdk(&service, "change_purchases");
    while_running(&mut job, "the changes are audited", || service.rows("audit").len() >= 1006);

    let Json::Array(mut audit) = sdk(&service, "read_audit") else { panic!("no rows") };
    let times =
        audit.iter_mut().map(|row| row.as_object_mut().unwrap().remove("changed_at").unwrap().as_i64());
    let times: Vec<_> = times.flatten().collect();
    assert!(times[..3] == [0; 3] && times[3] > 0 && times[3..].is_sorted());
    let mut expected = vec![
        json!({"order": "a-1", "buyer": "Mei", "shop_name": "North", "operation": "PUT"}),
        json!({"order": "a-2", "buyer": "Olu", "shop_name": "Harbour", "operation": "PUT"}),
        json!({"order": "a-3", "buyer": "Ines", "operation": "PUT"}),
        json!({"order": "b-1", "buyer": "Ada", "shop_name": "Harbour", "operation": "PUT"}),
        json!({"order": "b-1", "buyer": "Bo", "operation": "UPDATE"}),
        json!({"order": "b-1", "operation": "DELETE"}),
    ];
    let hot = |number: i32| json!({"order": "hot", "buyer": number.to_string(), "shop_name": "North", "operation": "PUT"});
    expected.extend((0..1000).map(hot));
    assert_eq!(audit, expected);

    let elsewhere = Workspace::new();
    let mut query = service.run(&elsewhere, SHOW_AUDIT);
    wait_until("the query shows the audit", || query.has_ended() || query.stdout().contains("999"));
    assert!(query.stdout().contains("Harbour"), "{}", query.stderr());
}

#[test]
fn the_timeseries_job_copies_whole_readings() {
    let Some(_) = python() else { return };
    let (workspace, service) = (Workspace::new(), Service::start(SEED));
    let mut job = service.run(&workspace, TIMESERIES);
    sdk(&service, "change_readings");
    let expected = json!([
        {"time": 1, "payload": "00ff6d616e79", "healthy": false, "celsius": -1.5, "uptime": 7, "firmware": "v2", "rack": "r2"},
        {"time": 2, "rack": "r2"},
    ]);
    while_running(&mut job, "the points are whole", || sdk(&service, "read_series") == expected);
}

#[test]
fn explain_states_each_sinks_guarantee_and_shows_no_key() {
    let (workspace, service) = (Workspace::new(), Service::start(SEED));
    for (sql, words) in
        [(SYNC, "a replay adds a row again"), (TIMESERIES, "a replay writes the same keys again")]
    {
        workspace.write("job.sql", sql);
        let outcome = workspace
            .freshet([vec!["explain".to_owned(), "job.sql".to_owned()], service.variables()].concat());
        let plan = outcome.succeeds();
        assert!(
            plan.contains(words) && plan.contains("at least once") && !plan.contains(&service.address()[3]),
            "{plan}"
        );
    }
}
