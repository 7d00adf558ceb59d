//! The jobs in `examples/oss`, and the rule that no example goes untested. The others run with their connectors' tests.

use std::fs;
use std::path::Path;

use freshet_emulators::oss::{Config, Emulator};

use crate::harness::{Workspace, defines, files_in};

/// The compiler sees to it that what a test includes is used.
#[test]
fn every_example_is_included_by_a_test() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources = files_in(&root.join("tests/freshet"));
    let sources = sources.iter().filter(|file| file.extension().is_some_and(|ending| ending == "rs"));
    let code: String = sources.map(|file| fs::read_to_string(file).unwrap()).collect();
    let included: Vec<_> = code.split("include_str!(").filter_map(|call| call.split('"').nth(1)).collect();

    let examples = files_in(&root.join("examples"));
    let examples = examples.iter().map(|file| file.strip_prefix(root).unwrap().to_str().unwrap());
    let is_untested = |name: &&str| !name.contains("/.") && !included.iter().any(|path| path.ends_with(name));
    let untested: Vec<_> = examples.filter(is_untested).collect();
    assert!(untested.is_empty(), "write a test that takes these by include_str! and runs them: {untested:?}");
}

#[test]
fn the_oss_examples_land_events_and_index_them() {
    let (workspace, oss) = (Workspace::new(), Emulator::start(Config::new(&["landing", "curated"])).unwrap());
    let run = |sql| workspace.start_job(sql, &defines(&oss.settings())).wait().succeeds().to_owned();
    run(include_str!("../../examples/oss/land_events.sql"));
    run(include_str!("../../examples/oss/file_index.sql"));
    let index = run(include_str!("../../examples/oss/show_index.sql"));
    let [landed] = &oss.keys("landing")[..] else { panic!("{:?}", oss.keys("landing")) };
    assert!(index.lines().any(|row| row.contains(landed) && row.contains(" 1000 ")), "{index}");
}
