//! Slows a reader to a rate, for `execution.source.rows-per-second`.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

/// Rows leave in pieces of about this long, so that the rate is smooth.
const PIECE_SECONDS: f64 = 0.01;

pub struct Throttle {
    rows_per_second: f64,
    pause: Pin<Box<Sleep>>,
}

impl Throttle {
    pub fn new(rows_per_second: f64) -> Self {
        Self { rows_per_second, pause: Box::pin(sleep_until(Instant::now())) }
    }

    /// How many rows may leave now.
    pub fn allowance(&mut self, context: &mut Context) -> usize {
        if self.pause.as_mut().poll(context).is_ready() {
            (self.rows_per_second * PIECE_SECONDS).ceil() as usize
        } else {
            0
        }
    }

    /// A reader that has fallen behind makes up no more than a piece.
    pub fn spend(&mut self, rows: usize) {
        let since = self.pause.deadline().max(Instant::now() - Duration::from_secs_f64(PIECE_SECONDS));
        self.pause.as_mut().reset(since + Duration::from_secs_f64(rows as f64 / self.rows_per_second));
    }
}
