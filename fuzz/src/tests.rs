//! Each target on its seeds, some whole and most damaged.

use fastrand::Rng;

use crate::TARGETS;

const ROUNDS: u64 = 1_000;

/// Changes a byte, or puts a piece of another seed in place of a piece of this one.
fn damage(rng: &mut Rng, input: &mut Vec<u8>, other: &[u8]) {
    let mut piece = |bytes: &[u8]| {
        let start = rng.usize(..bytes.len());
        start..bytes.len().min(start + rng.usize(..12))
    };
    let (old, new) = (piece(input), piece(other));
    match rng.bool() {
        true => input[old.start] = rng.u8(..),
        false => drop(input.splice(old, other[new].iter().copied())),
    }
}

#[test]
fn every_target_holds_on_damaged_seeds() {
    for target in &TARGETS {
        let mut seeds = (target.seeds)();
        seeds.retain(|seed| seed.len() > 24);
        for round in 0..ROUNDS {
            let rng = &mut Rng::with_seed(round);
            let mut input = seeds[rng.usize(..seeds.len())].clone();
            for _ in 0..rng.usize(..3) {
                let other = &seeds[rng.usize(..seeds.len())];
                damage(rng, &mut input, other);
            }
            let holds = std::panic::catch_unwind(|| (target.check)(&input)).is_ok();
            assert!(holds, "{}, round {round}: {}", target.name, input.escape_ascii());
        }
    }
}
