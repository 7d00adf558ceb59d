//! Random changes, checkpoints and restarts against the batch answer.

use freshet_core::Changelog;

use super::{harness, model};
use crate::testing::{changes, table};
use crate::{AggregatePhase, AggregateSpec};

#[test]
fn random_changes_and_restarts_end_at_the_batch_answer() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let spec = model::spec(if seed % 3 == 0 { Changelog::Retract } else { Changelog::InsertOnly });
        let in_phase = |phase| harness(AggregateSpec { phase, ..spec.clone() });
        let mut partial = (seed % 3 == 1).then(|| in_phase(AggregatePhase::Local));
        let mut aggregate =
            in_phase(if partial.is_some() { AggregatePhase::Global } else { AggregatePhase::OnePhase });
        let (mut held, mut output) = (Vec::new(), Vec::new());
        for _ in 0..30 {
            let mut input =
                model::input(&model::random_changes(&mut random, spec.changelog, &mut held, 0..4));
            if let Some(partial) = &mut partial {
                partial.push(input);
                partial.operator.flush();
                input = partial.drain().remove(0);
            }
            // An exchange may cut a batch anywhere.
            let cut = random.usize(..=input.rows());
            for piece in [input.slice(0, cut), input.slice(cut, input.rows() - cut)] {
                output.extend(changes(&aggregate.push(piece)));
            }
            aggregate.disturb(&mut random);
            held.sort();
            let answer: Vec<_> = held.chunk_by(|one, next| one[0] == next[0]).map(model::answer).collect();
            assert_eq!(table(&output), answer, "seed {seed}");
        }
    }
}
