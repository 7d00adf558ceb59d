//! The shell on a pseudo-terminal, which has 24 lines of 80 columns.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rexpect::session::{PtySession, spawn_command};

use super::{NUMBERS, TICKS};
use crate::harness::Workspace;

/// The editor turns on bracketed paste as it begins to read, and off when it has a statement.
const READING: &str = "\x1b[?2004h";
const RUNNING: &str = "\x1b[?2004l";
const UP: &str = "\x1b[A";

struct Terminal(PtySession);

impl Terminal {
    fn open(workspace: &Workspace) -> Self {
        let mut command = workspace.command();
        command.arg("sql").stdin(Stdio::inherit()).env("TERM", "xterm").env("HOME", workspace.path(""));
        let mut terminal = Self(spawn_command(command, Some(120_000)).unwrap());
        terminal.until(READING);
        terminal
    }

    fn press(&mut self, keys: &str) {
        self.0.send(keys).unwrap();
        self.0.flush().unwrap();
    }

    /// All that is written before `text`. The reader gives each byte as a character.
    fn until(&mut self, text: &str) -> String {
        let bytes = self.0.exp_string(text).unwrap().chars().map(|byte| byte as u8).collect();
        String::from_utf8(bytes).unwrap()
    }

    fn start(&mut self, keys: &str) {
        self.press(&format!("{keys}\r"));
        self.until(RUNNING);
    }

    /// What the statement leaves on the screen: its last frame, without colours.
    fn answer(&mut self, keys: &str) -> String {
        self.start(keys);
        let written = self.until(READING);
        console::strip_ansi_codes(&written[written.rfind('┌').unwrap_or(0)..]).replace('\r', "")
    }
}

#[test]
fn statements_are_edited_completed_coloured_and_recalled() {
    let workspace = Workspace::new();
    let mut terminal = Terminal::open(&workspace);
    terminal.answer("CREATE VIEW people (name, age) AS\rVALUES ('a;b', 36);");
    let table = "┌─────┐\n│ age │\n│ INT │\n├─────┤\n│  36 │\n└─────┘\n1 row";
    assert!(terminal.answer("sel\t ag\t FROM peo\t;").starts_with(table));

    assert!(terminal.answer("SELECT nme FROM people;").contains("did you mean 'name'"));
    terminal.press(&format!("{UP}{UP}"));
    terminal.until("\x1b[32mselect\x1b[0m age");
    assert!(terminal.answer("").starts_with(table));
    assert!(terminal.answer("EXPLAIN SELECT 1;").contains("Sink result"));
    terminal.press("\x04");
    terminal.0.exp_eof().unwrap();
}

#[test]
fn a_result_updates_in_place_until_ctrl_c_which_spares_the_shell() {
    let workspace = Workspace::new();
    let mut terminal = Terminal::open(&workspace);
    terminal.answer(&TICKS.replace('\n', " "));
    terminal.start("SELECT n, COUNT(*) AS seen FROM ticks GROUP BY n;");
    terminal.until("2 rows");
    // Back over the five lines of the frame, its two rows and the line under it.
    terminal.until("\r\x1b[8A");
    terminal.press("\x03");
    terminal.until("stopped after");
    terminal.until(READING);
    terminal.press("SELECT 'abandoned\x03");
    terminal.until(READING);
    assert!(terminal.answer("SHOW TABLES;").contains("│ ticks"));
    assert!(!workspace.path(".freshet").exists());
}

#[test]
fn long_wide_and_hostile_results_keep_to_the_screen() {
    let workspace = Workspace::new();
    let mut terminal = Terminal::open(&workspace);
    terminal.answer(&NUMBERS.replace('\n', " "));
    let long = terminal.answer("SELECT n FROM numbers;");
    assert!(
        ["│      1 │", "│      … │", "│ 100000 │", "100000 rows · 39 shown"]
            .iter()
            .all(|part| long.contains(part)),
        "{long}"
    );

    let columns: Vec<_> = (0..9).map(|at| format!("REPEAT('北', 50) AS c{at}")).collect();
    let wide = terminal.answer(&format!("SELECT {};", columns.join(", ")));
    assert!(
        wide.contains("2 of 9 columns") && wide.lines().all(|line| console::measure_text_width(line) <= 80),
        "{wide}"
    );

    workspace.write("odd.csv", "n,\x1b]0;title\x07\n1,\x1b[2J\u{9b}\n");
    terminal
        .answer("CREATE TABLE odd WITH ('connector' = 'filesystem', 'path' = 'odd.csv', 'format' = 'csv');");
    for mode in ["table", "tableau"] {
        terminal.answer(&format!("SET 'sql-client.execution.result-mode' = '{mode}';"));
        for statement in ["SELECT * FROM odd;", "SHOW CREATE TABLE odd;", "SELECT nothing_like_it FROM odd;"]
        {
            terminal.start(statement);
            let written = terminal.until(READING);
            assert!(written.contains("\\u{1b}]0;title"), "{written}");
            assert!(
                !["\x1b]", "\x07", "\x1b[2J", "\u{9b}"].iter().any(|code| written.contains(code)),
                "{written:?}"
            );
        }
    }
    assert!(terminal.answer("SELECT n FROM numbers WHERE n <= 100;").contains("|  50 |"));
}

#[test]
fn the_history_lasts_holds_no_secret_and_is_its_owners_alone() {
    let workspace = Workspace::new();
    let (mut terminal, history) = (Terminal::open(&workspace), workspace.path(".freshet_history"));
    for statement in [
        "SELECT 'kept' AS word;",
        "SET fs.oss.accessKeySecret = hunter2;",
        "CREATE TABLE k (a INT) WITH (\r'properties.sasl.jaas.config' = 'Login required\rusername=\"u\" password=\"hunter2\";');",
        "CREAT TABLE r (a INT) WITH ('accessKey' = 'it''s hunter2');",
        "SET 's3.secert-key' = 'hunter2';",
        "SET 's3.endpoint' = 'https://me:hunter2@localhost';",
        "SET;",
        "SET 's3.secret-key' = 'hunter2';",
    ] {
        assert!(!terminal.answer(statement).contains("hunter2"));
    }
    let saved = fs::read_to_string(&history).unwrap();
    assert!(saved.contains("s3.secret-key") && !saved.contains("hunter2"), "{saved}");
    assert_eq!(fs::metadata(&history).unwrap().permissions().mode() & 0o777, 0o600);

    let mut terminal = Terminal::open(&workspace);
    assert!(terminal.answer(UP).contains("in the place of a secret"));
    assert!(terminal.answer("\x12kept").contains("│ kept"));
}
