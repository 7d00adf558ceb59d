//! Buffer debloating: limits the number of rows that wait for a task, because a barrier has to wait behind them.
//! The limit is what the task has recently processed in a few milliseconds, including any time under backpressure.
//!
//! Some work costs the same for a batch of any size, such as emitting a long list again. Smaller batches would then only
//! multiply that cost, and shorten no wait. So a slow task tries larger batches now and then, and keeps them if they take
//! hardly any longer.

use std::time::Duration;

use freshet_core::BATCH_ROWS;

/// Long enough to cover a round trip within a data centre, so that a receiver never runs dry.
const SPAN_SECONDS: f64 = 0.010;
/// Over how much work the speed is taken.
const MEMORY_SECONDS: f64 = 0.100;
const MIN_ROWS: usize = 128;

/// How many batches make a sample, and how many samples pass after a trial that has failed.
const SAMPLE_BATCHES: u32 = 8;
const PAUSE_SAMPLES: u32 = 64;
/// A trial succeeds if its batches of twice the size take at most this many times as long.
const CHEAP_GROWTH: f64 = 1.3;

pub struct BufferDebloater {
    rows: f64,
    seconds: f64,
    floor: Floor,
}

/// The least that the limit may be.
struct Floor {
    rows: usize,
    sample: Sample,
    /// The last sample with a floor that has been kept, and whether the floor has been doubled since.
    kept: Option<Sample>,
    is_on_trial: bool,
    paused_samples: u32,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    batches: u32,
    rows: usize,
    seconds: f64,
}

impl Default for BufferDebloater {
    /// The start is cautious, and until a span of work is done each batch may be as large as all before it.
    fn default() -> Self {
        Self { rows: (BATCH_ROWS / 4) as f64, seconds: 0.0, floor: Floor::lowest() }
    }
}

impl BufferDebloater {
    /// `busy` is any time in which the task was not waiting for input.
    pub fn note(&mut self, rows: usize, busy: Duration) {
        let seconds = self.seconds + busy.as_secs_f64();
        let kept = (MEMORY_SECONDS / seconds).min(1.0);
        (self.rows, self.seconds) = ((self.rows + rows as f64) * kept, seconds * kept);
        if self.rows_in_span() <= self.floor.rows {
            self.floor.note(rows, busy);
        }
    }

    fn rows_in_span(&self) -> usize {
        (self.rows * (SPAN_SECONDS / self.seconds).min(1.0)) as usize
    }

    pub fn in_flight_limit_rows(&self) -> usize {
        self.rows_in_span().max(self.floor.rows)
    }
}

impl Floor {
    fn lowest() -> Self {
        Self { rows: MIN_ROWS, sample: Sample::default(), kept: None, is_on_trial: false, paused_samples: 0 }
    }

    fn note(&mut self, rows: usize, busy: Duration) {
        // The work has changed, and its cost may now be in the rows. One such batch is enough to hold a barrier up.
        let is_far_slower = |kept: Sample| busy.as_secs_f64() > kept.seconds / 2.0;
        if self.rows > 2 * MIN_ROWS && self.kept.is_some_and(is_far_slower) {
            return *self = Self::lowest();
        }
        self.sample.batches += u32::from(rows > 0);
        self.sample.rows += rows;
        self.sample.seconds += busy.as_secs_f64();
        if self.sample.batches < SAMPLE_BATCHES {
            return;
        }
        let sample = std::mem::take(&mut self.sample);
        match self.kept {
            // Batches that have not grown, because the input is scarce, prove nothing.
            Some(kept)
                if self.is_on_trial
                    && (sample.seconds > kept.seconds * CHEAP_GROWTH || sample.rows < kept.rows * 3 / 2) =>
            {
                (self.rows, self.is_on_trial, self.paused_samples) = (self.rows / 2, false, PAUSE_SAMPLES);
            }
            // The same for work that has slowed down gradually.
            Some(kept) if sample.seconds > kept.seconds * 2.0 && self.rows > MIN_ROWS => {
                *self = Self::lowest()
            }
            _ if self.paused_samples > 0 => self.paused_samples -= 1,
            _ if self.rows < BATCH_ROWS => {
                (self.rows, self.kept, self.is_on_trial) = (self.rows * 2, Some(sample), true)
            }
            _ => self.is_on_trial = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs 500 batches that take `seconds` by their number of rows, and returns their limits.
    fn limits(debloater: &mut BufferDebloater, seconds: impl Fn(f64) -> f64) -> Vec<usize> {
        let step = |_| {
            let rows = debloater.in_flight_limit_rows();
            debloater.note(rows, Duration::from_secs_f64(seconds(rows as f64)));
            rows
        };
        (0..500).map(step).collect()
    }

    #[test]
    fn the_intake_follows_the_speed_down_and_up() {
        let mut debloater = BufferDebloater::default();
        for (rows_per_second, expected) in [(1e7, 100_000), (5e4, 500), (10.0, MIN_ROWS), (1e6, 10_000)] {
            let last = limits(&mut debloater, |rows| rows / rows_per_second)[499];
            assert!(last.abs_diff(expected) <= expected / 100, "{last}");
        }
    }

    #[test]
    fn batches_stay_large_only_while_their_cost_does_not_depend_on_their_size() {
        let mut debloater = BufferDebloater::default();
        assert_eq!(limits(&mut debloater, |rows| 0.1 + rows / 1e6)[100..], [BATCH_ROWS; 400]);
        let slow_rows = limits(&mut debloater, |rows| rows / 1e3);
        assert!(slow_rows[1..].iter().all(|&rows| rows <= 2 * MIN_ROWS), "{slow_rows:?}");
        assert!(slow_rows.iter().filter(|&&rows| rows == MIN_ROWS).count() > 450, "{slow_rows:?}");
    }
}
