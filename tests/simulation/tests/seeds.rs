//! The short run of the simulation.

use std::process::Command;

fn simulate(arguments: &str) -> String {
    let output =
        Command::new(env!("CARGO_BIN_EXE_freshet-simulation")).args(arguments.split(' ')).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success(), "{stdout}{stderr}");
    stdout
}

#[test]
fn the_first_seeds_pass() {
    assert!(simulate("--runs 100").starts_with("100 runs pass"));
}

#[test]
fn a_seed_replays_every_event_whatever_ran_before_it() {
    let trace = |seed: u64, runs: u64| {
        let output = simulate(&format!("--seed {seed} --runs {runs} --trace"));
        output.trim_end().rsplit_once('\n').unwrap().0.to_owned() + "\n"
    };
    let (together, apart) = (trace(1000, 16), String::from_iter((1000..1016).map(|seed| trace(seed, 1))));
    assert!(
        ["crashes", "freezes", "is cut off", "loses its place"].iter().all(|fault| apart.contains(fault))
    );
    let difference = together.lines().zip(apart.lines()).find(|(one, other)| one != other);
    assert_eq!((difference, together.len()), (None, apart.len()));
}
