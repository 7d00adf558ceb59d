//! Hands libFuzzer the target named by `FUZZ_TARGET`, and puts its seeds in the folder `FUZZ_CORPUS`.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use freshet_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let (name, names) =
        (env::var("FUZZ_TARGET").unwrap_or_default(), TARGETS.each_ref().map(|each| each.name));
    TARGETS.iter().find(|each| each.name == name).unwrap_or_else(|| panic!("the targets are {names:?}"))
});

fn plant_seeds() {
    let Ok(corpus) = env::var("FUZZ_CORPUS") else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).expect("a folder for the corpus");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |input: &[u8]| (TARGET.check)(input));
