//! The SQL cases in `tests/conformance`, against the results that Apache Flink gave.

use freshet_test_support::python;

fn check(arguments: &[&str]) {
    let Some(mut python) = python() else { return };
    python.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/conformance.py")]);
    let output = python.args(["check", env!("CARGO_BIN_EXE_freshet")]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn every_case_passes_at_parallelism_one() {
    check(&[]);
}

#[test]
fn every_case_passes_at_parallelism_three() {
    check(&["--set", "parallelism.default=3"]);
}

#[test]
fn every_case_passes_when_killed_and_resumed_at_another_parallelism() {
    check(&["--cut", "1"]);
}
