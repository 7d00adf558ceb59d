//! The job that most tests break: it copies the numbers from 1 up, and keeps running sums of them.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Cluster, Workspace, files_in, json_rows};

const GROUPS: u64 = 100;

#[derive(Clone)]
pub struct SumsJob {
    pub rows: u64,
    pub rows_per_second: u64,
    pub parallelism: usize,
    /// Of the copy. The sums are always debezium-json.
    pub format: &'static str,
    /// How long a file of the copy stays open.
    pub rollover: &'static str,
    /// The folder or URL that holds `copy` and `sums`.
    pub output: String,
}

impl SumsJob {
    /// One that outlasts any test, until it is hurried.
    pub fn slow(parallelism: usize, workspace: &Workspace) -> Self {
        Self {
            rows: 30_000,
            rows_per_second: 60,
            parallelism,
            format: "json",
            rollover: "1 min",
            output: workspace.at("out"),
        }
    }

    pub fn quick(parallelism: usize, workspace: &Workspace) -> Self {
        Self { rows: 2_000, ..Self::slow(parallelism, workspace).hurried() }
    }

    /// The same job, at full speed.
    pub fn hurried(&self) -> Self {
        Self { rows_per_second: 100_000_000, ..self.clone() }
    }

    /// Hurries the job `sums` to its end, by an upgrade, and checks its output.
    #[track_caller]
    pub fn finish_exact(&self, cluster: &Cluster) {
        cluster.workspace.write("sums.sql", self.hurried().sql());
        cluster.client(&["upgrade", "sums", "sums.sql"]).succeeds();
        cluster.ends("sums", "finished");
        self.assert_exact(cluster.workspace);
    }

    pub fn sql(&self) -> String {
        let Self { rows, rows_per_second, parallelism, format, rollover, output } = self;
        format!(
            "SET 'parallelism.default' = '{parallelism}';
             SET 'execution.source.rows-per-second' = '{rows_per_second}';
             CREATE TABLE numbers (n BIGINT, k AS MOD(n, {GROUPS})) WITH (
               'connector' = 'datagen', 'rows-per-second' = '100000000', 'scan.parallelism' = '6',
               'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
             CREATE TABLE copied (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '{output}/copy', 'format' = '{format}',
               'sink.rolling-policy.rollover-interval' = '{rollover}');
             CREATE TABLE sums (k BIGINT, total BIGINT, kinds BIGINT)
               WITH ('connector' = 'filesystem', 'path' = '{output}/sums', 'format' = 'debezium-json');
             EXECUTE STATEMENT SET BEGIN
               INSERT INTO copied SELECT n FROM numbers;
               INSERT INTO sums SELECT k, SUM(n), COUNT(DISTINCT MOD(n, 700)) FROM numbers GROUP BY k;
             END;"
        )
    }

    /// Checks that `out` in the workspace has each row once, the right sums, and no hidden file.
    #[track_caller]
    pub fn assert_exact(&self, workspace: &Workspace) {
        let mut copied: Vec<_> =
            json_rows(&workspace.path("out/copy")).iter().map(|row| row["n"].as_u64().unwrap()).collect();
        copied.sort_unstable();
        assert!(
            copied.iter().copied().eq(1..=self.rows),
            "{} rows were copied, of {}",
            copied.len(),
            self.rows
        );
        self.assert_sums(workspace);
    }

    #[track_caller]
    pub fn assert_sums(&self, workspace: &Workspace) {
        let sums = |k| {
            let numbers = || (k..=self.rows).step_by(GROUPS as usize).filter(|&n| n > 0);
            json!({"k": k, "total": numbers().sum::<u64>(), "kinds": numbers().map(|n| n % 700).collect::<BTreeSet<_>>().len()})
        };
        let mut expected: Vec<_> = (0..GROUPS).map(sums).collect();
        expected.sort_by_cached_key(ToString::to_string);
        assert_eq!(json_rows(&workspace.path("out/sums")), expected);

        let mut hidden = files_in(&workspace.path("out"));
        hidden.retain(|file| file.file_name().unwrap().to_str().unwrap().starts_with('.'));
        assert_eq!(hidden, [] as [std::path::PathBuf; 0]);
    }
}
