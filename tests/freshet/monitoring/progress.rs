//! Progress and the summary, as a terminal shows them.

use std::process::Command;

use rexpect::session::{PtySession, spawn_command};

use crate::harness::{Cluster, Workspace};

const PATIENCE_MILLIS: u64 = 120_000;
const ERASE_LINE: &str = "\r\u{1b}[2K";

fn counting(rows: u64, rows_per_second: u64, statement: &str) -> String {
    format!(
        "SET 'parallelism.default' = '1'; SET 'execution.checkpointing.interval' = '100ms';
         CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '{rows_per_second}',
           'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
         CREATE TABLE nowhere (n BIGINT) WITH ('connector' = 'blackhole');
         CREATE TABLE printed (n BIGINT) WITH ('connector' = 'print');
         {statement};"
    )
}

fn on_terminal(workspace: &Workspace, adjust: impl FnOnce(&mut Command) -> &mut Command) -> PtySession {
    let mut command = workspace.command();
    adjust(command.env("TERM", "xterm").env("NO_COLOR", "1"));
    spawn_command(command, Some(PATIENCE_MILLIS)).unwrap()
}

/// The lines that are left on the screen.
fn screen(output: &str) -> Vec<&str> {
    output.split_terminator("\r\n").map(|line| line.rsplit(ERASE_LINE).next().unwrap()).collect()
}

#[test]
fn run_shows_rows_rate_share_and_checkpoint_and_leaves_only_its_summary() {
    let workspace = Workspace::new();
    workspace.write("job.sql", counting(200_000, 2_000, "INSERT INTO nowhere SELECT n FROM numbers"));
    let mut run = on_terminal(&workspace, |command| command.args(["run", "job.sql"]));
    let progress = r" [1-9]\d?% [\d.]+k rows read[^\r]* [1-9][\d.]*k?/s[^\r]* written[^\r]* checkpoint \d+";
    let (before, line) = run.exp_regex(progress).unwrap();
    run.process_mut().signal(rexpect::process::Signal::SIGINT).unwrap();
    let output = before + &line + &run.exp_eof().unwrap();
    let [summary, hint] = screen(&output)[..] else { panic!("{output:?}") };
    assert!(summary.starts_with("cancelled after ") && summary.contains(" checkpoint"), "{output:?}");
    assert!(hint.starts_with("interrupted; the same command resumes"), "{output:?}");
}

#[test]
fn results_and_logs_pass_above_the_progress_line_and_a_pipe_gets_none_of_it() {
    let workspace = Workspace::new();
    for statement in ["SELECT n FROM numbers", "INSERT INTO printed SELECT n FROM numbers"] {
        workspace.write("job.sql", counting(30, 20, statement));
        let mut run =
            on_terminal(&workspace, |command| command.args(["run", "job.sql"]).env("FRESHET_LOG", "debug"));
        let output = run.exp_eof().unwrap();
        let mut lines = screen(&output);
        assert!(output.contains("% "), "no progress was drawn: {output:?}");
        let summary = lines.pop().unwrap();
        assert!(summary.starts_with("finished after ") && summary.contains("30 rows read"), "{output:?}");
        assert!(summary.contains("30 written") && !lines.concat().contains("rows read"), "{output:?}");
        let numbers = lines
            .iter()
            .filter_map(|line| line.trim_matches(['+', 'I', '[', ']', '|', ' ']).parse::<u64>().ok());
        assert!(numbers.eq(1..=30), "{output:?}");
    }
    let piped = workspace.run(&counting(10, 20, "INSERT INTO nowhere SELECT n FROM numbers"));
    assert_eq!((piped.succeeds(), piped.stderr.as_str()), ("", ""));
}

#[test]
fn submit_waits_with_progress_on_a_terminal_and_quietly_in_a_pipe() {
    let workspace = Workspace::new();
    let mut cluster = Cluster::start(&workspace, 1, 0);
    let sql = counting(3_000, 1_000_000, "INSERT INTO nowhere SELECT n FROM numbers WHERE n > 1000");
    workspace.write("job.sql", &sql);
    let mut submit = on_terminal(&workspace, |command| {
        command.args(["submit", "job.sql", "--wait", "--coordinator", &cluster.addresses[0]])
    });
    submit.exp_string("waiting: needs 1 slots").unwrap();
    cluster.add_worker();
    submit.exp_regex(r"finished after [^\r]*: 3,000 rows read[^\r]*, 2,000 written, \d+ checkpoint").unwrap();
    submit.exp_eof().unwrap();
    assert_eq!(cluster.submit("piped", &sql, &["--wait"]).stderr, "");
}

#[test]
fn the_share_done_moves_within_a_file() {
    let workspace = Workspace::new();
    let cluster = Cluster::start(&workspace, 1, 1);
    for format in ["csv", "parquet"] {
        let table = format!(
            "CREATE TABLE files (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '{}', 'format' = '{format}')",
            workspace.at(format)
        );
        workspace
            .run(&counting(
                200_000,
                100_000_000,
                &format!("{table}; INSERT INTO files SELECT n FROM numbers"),
            ))
            .succeeds();
        let sql = counting(1, 1, &format!("{table}; INSERT INTO nowhere SELECT n FROM files"));
        cluster.submit(format, &sql, &["-Dexecution.source.rows-per-second=10000"]).succeeds();
        let status =
            cluster.status_when(format, "some is read", |status| status["share_done"].as_f64() > Some(0.0));
        let by_rows = status["rows_read"].as_f64().unwrap() / 200_000.0;
        assert!((status["share_done"].as_f64().unwrap() - by_rows).abs() < 0.1, "{status:#}");
        cluster.client(&["cancel", format]).succeeds();
    }
}
