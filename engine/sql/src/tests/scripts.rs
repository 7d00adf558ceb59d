//! DDL, settings and variables.

use freshet_core::settings::PARALLELISM;

use super::{plan, planned, refusal, script};
use crate::{NodeKind, Plan, Script};

/// The test connector describes a table by its path and columns.
fn written(plan: &Plan) -> String {
    let Some(NodeKind::Sink(sink)) = plan.statements[0].nodes.last().map(|node| &node.kind) else {
        panic!("no sink")
    };
    sink.describe()
}

#[test]
fn result_columns() {
    let cases = [
        ("SELECT k, k, k + 1, t.s AS `a b` FROM t", "(k INT, k0 INT, EXPR$2 INT, a b STRING)"),
        ("SELECT default_catalog.default_database.o.k FROM o", "(k INT)"),
        ("SELECT * FROM changes", "(k INT NOT NULL, v BIGINT)"),
        ("SELECT k FROM t UNION ALL SELECT v FROM t", "(k BIGINT)"),
        ("WITH t (a) AS (SELECT s FROM t) SELECT * FROM t", "(a STRING)"),
        ("SELECT r.* FROM (SELECT CAST(NULL AS ROW<a ARRAY<ARRAY<INT>>>) AS r)", "(a ARRAY<ARRAY<INT>>)"),
        (
            "CREATE TEMPORARY TABLE o (a DEC) WITH ('connector' = 'test'); SELECT * FROM o",
            "(a DECIMAL(10, 0))",
        ),
        ("CREATE DATABASE d; CREATE VIEW d.v (a) AS SELECT k FROM o; USE d; SELECT * FROM v", "(a INT)"),
        ("CREATE TABLE n (c AS m, m INT METADATA FROM 'offset') LIKE o; SELECT c FROM n", "(c INT NOT NULL)"),
        (
            "ALTER TABLE o ADD a DATE FIRST; ALTER TABLE o DROP v; ALTER TABLE o RENAME k TO b; SELECT * FROM o",
            "(a DATE, b INT)",
        ),
        (
            "CREATE TABLE n (k BIGINT, a DATE) WITH ('connector' = 'test') AS SELECT s, k FROM t",
            "(a DATE, s STRING, k BIGINT)",
        ),
        ("CREATE TABLE n (v, k) WITH ('connector' = 'test') AS SELECT * FROM o", "(v BIGINT, k INT)"),
        ("REPLACE TABLE o WITH ('connector' = 'test') AS SELECT v FROM o", "(v BIGINT)"),
        ("CREATE VIEW v (a) AS SELECT 1; ALTER VIEW v AS SELECT k FROM o; ALTER VIEW v RENAME TO w; SELECT * FROM w", "(k INT)"),
        (
            "CREATE CATALOG c WITH ('type' = 'generic_in_memory'); CREATE VIEW c.`default`.o AS SELECT v FROM o;
             USE CATALOG c; SELECT * FROM o",
            "(v BIGINT)",
        ),
        ("SELECT * FROM TO_CHANGELOG(TABLE o)", "(op STRING NOT NULL, k INT, v BIGINT)"),
    ];
    for (sql, expected) in cases {
        assert_eq!(written(&plan(sql)), expected, "{sql}");
    }
}

#[test]
fn settings_follow_the_script() {
    let mut script =
        script("SET 'parallelism.default' = '3'; SELECT 1; RESET 'parallelism.default'; SELECT 1");
    script.settings.set("parallelism.default", "2").unwrap();
    let planned = planned(&script);
    let all = [&planned.settings].into_iter().chain(planned.statements.iter().map(|each| &each.settings));
    assert_eq!(all.map(|settings| settings.get(&PARALLELISM).get()).collect::<Vec<_>>(), [3, 3, 2]);
    assert_eq!(
        plan("SHOW TABLES; SET 'parallelism.default' = '3'; SELECT 1").settings.get(&PARALLELISM).get(),
        3
    );
    assert_eq!(plan("SET 'table.dml-sync' = 'true'; SELECT /*+ BROADCAST(t) */ 1").notices.len(), 2);
}

fn with_value(sql: &str, value: &str) -> Script {
    Script { variables: [("a.b".to_owned(), value.to_owned())].into(), ..script(sql) }
}

#[test]
fn variables_are_data() {
    let cases = [
        (
            "INSERT INTO o /*+ OPTIONS('path' = '/${a.b}/') */ SELECT * FROM o",
            "x'); --${c}",
            "/x'); --${c}/(k INT, v BIGINT)",
        ),
        ("SELECT k AS `${a.b}` FROM o", "x`, v AS `y", "(x`, v AS `y INT)"),
        ("SELECT k AS x_${a.b}_z FROM o -- ${unset}", "1", "(x_1_z INT)"),
        ("SELECT ${a.b} AS x", "-1.5", "(x DECIMAL(2, 1) NOT NULL)"),
        ("SELECT k FROM ${a.b}", "default_database.o", "(k INT)"),
    ];
    for (sql, value, expected) in cases {
        let script = with_value(sql, value);
        assert_eq!(written(&planned(&script)), expected, "{sql}");
        assert_eq!(script.variable_names(), ["a.b".to_owned()].into());
    }
    for value in ["o; DROP TABLE t", "o --", "o WHERE TRUE", "'", ""] {
        assert!(refusal(&with_value("SELECT k FROM ${a.b}", value)).message().contains("a name or a number"));
    }
}
