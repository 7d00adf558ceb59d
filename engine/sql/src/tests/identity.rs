//! Which edits change a job's fingerprint, and which the names of its state.

use super::plan;

const JOB: &str =
    "SELECT k, SUM(v) FROM t /*+ OPTIONS('password' = 'a', 'path' = 'p') */ WHERE v > 0 GROUP BY k";

fn state_names(sql: &str) -> Vec<String> {
    let names = plan(sql).statements.remove(0).nodes.into_iter().map(|node| node.name);
    names.filter(|name| name.starts_with("source") || name.starts_with("aggregate")).collect()
}

#[test]
fn edits() {
    // What is replaced, by what, and whether the fingerprint and the names stay.
    let cases = [
        ("SELECT", "-- a comment\nselect  ", true, true),
        ("SELECT", "SET 'parallelism.default' = '4'; SELECT", true, true),
        ("SELECT", "SET 'execution.checkpointing.interval' = '1 s'; SELECT", true, true),
        ("'a'", "'rotated'", true, true),
        ("SELECT", "SET 'table.local-time-zone' = 'GMT+08:00'; SELECT", false, true),
        ("'p'", "'q'", false, true),
        ("v > 0", "v > 1", false, true),
        ("SUM(v)", "MAX(s), SUM(v)", false, true),
        ("BY k", "BY k, s", false, false),
    ];
    for (old, new, keeps_fingerprint, keeps_names) in cases {
        let edited = JOB.replace(old, new);
        assert_eq!(plan(&edited).fingerprint() == plan(JOB).fingerprint(), keeps_fingerprint, "{edited}");
        assert_eq!(state_names(&edited) == state_names(JOB), keeps_names, "{edited}");
    }
}

#[test]
fn a_job_that_explains_itself_resumes_at_another_parallelism() {
    let at =
        |count| plan(&format!("SET 'parallelism.default' = '{count}'; EXPLAIN {JOB}; {JOB}")).fingerprint();
    assert_eq!(at(1), at(3));
}

#[test]
fn aggregates_with_the_same_keys_have_different_names() {
    let names =
        state_names("SELECT k, SUM(v) FROM t GROUP BY k UNION ALL SELECT k, MAX(v) FROM t GROUP BY k");
    assert_eq!(names.iter().collect::<std::collections::BTreeSet<_>>().len(), 3);
}

#[test]
fn an_added_aggregate_with_the_same_keys_is_never_handed_the_state_of_the_first() {
    let first = "SELECT k, COUNT(*) FROM t WHERE v = 1 GROUP BY k";
    let both = state_names(&format!("SELECT k, COUNT(*) FROM t WHERE v = 2 GROUP BY k UNION ALL {first}"));
    let shared: Vec<_> = state_names(first).into_iter().filter(|name| both.contains(name)).collect();
    assert!(shared.iter().all(|name| !name.starts_with("aggregate")), "{shared:?}");
}

#[test]
fn a_sink_that_writes_elsewhere_has_another_name() {
    let name = |path| {
        let sql = format!("INSERT INTO o /*+ OPTIONS('path' = '{path}') */ SELECT * FROM o");
        plan(&sql).statements.remove(0).nodes.remove(1).name
    };
    assert_ne!(name("a"), name("b"));
}
