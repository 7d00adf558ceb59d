//! Random changes, checkpoints and restarts against the batch answer.

use arrow_array::cast::AsArray;
use freshet_core::{Changelog, RowKind};

use super::{harness, model};
use crate::testing::{changes, parse, table};
use crate::{AggregateFunction, AggregatePhase, AggregateSpec};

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

/// `LAST_VALUE` over retractions keeps a list in arrival order, and gives a result that is easy to compare.
#[test]
fn long_lists_survive_restarts_and_a_checkpoint_stores_only_their_changes() {
    let mut spec = model::spec(Changelog::Retract);
    spec.calls.truncate(2);
    [spec.calls[0].function, spec.calls[1].function] =
        [AggregateFunction::FirstValue, AggregateFunction::LastValue];
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut aggregate, mut held, mut output) =
            (harness(spec.clone()), Vec::<model::Row>::new(), Vec::new());
        for step in 0..40 {
            // The lists grow, shrink to a few rows, and grow again.
            let retractions =
                if (15..25).contains(&step) { 50.min(held.len() / 2) } else { 5.min(held.len()) };
            let mut input = Vec::new();
            for _ in 0..retractions {
                let place = [0, held.len() - 1, random.usize(..held.len())][random.usize(..3)];
                input.push((RowKind::Delete, held.remove(place)));
            }
            for number in 0..30 {
                held.push(vec![Some(random.i64(0..2)), Some(step * 30 + number), Some(0)]);
                input.push((RowKind::Insert, held[held.len() - 1].clone()));
            }
            output.extend(changes(&aggregate.push(model::input(&input))));
            aggregate.disturb(&mut random);
            let ends = |key| {
                let mut values = held.iter().filter(|row| row[0] == Some(key)).map(|row| row[1]);
                vec![Some(key), values.clone().next().flatten(), values.next_back().flatten()]
            };
            assert_eq!(table(&output), [ends(0), ends(1)], "seed {seed}");
        }
        aggregate.set_spilling(false);
        aggregate.push(model::input(&parse("+I 0 -1 0")));
        aggregate.checkpoint();
        aggregate.push(model::input(&parse("+I 0 -2 0")));
        let changes = aggregate.tiered().snapshot().unwrap().changes;
        let columns = changes.iter().flat_map(|(_, table)| &table.deltas).flat_map(|delta| delta.values());
        let items = columns.filter_map(|(_, column)| Some(column.as_list_opt::<i32>()?.values().len()));
        assert_eq!(items.max(), Some(1), "seed {seed}");
    }
}
