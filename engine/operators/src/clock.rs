//! Processing time, for any operator that knows event time.

use freshet_core::{Batch, Result, Watermark};

use crate::{Operator, Stateful};

pub struct OnClock(pub Box<dyn Operator>);

impl Operator for OnClock {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        self.0.push(port, batch)
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.0.pull()
    }

    /// Flink drops the windows that are open when the input ends. Here they close, so that no row is lost.
    fn advance(&mut self, watermark: Watermark) {
        if watermark == Watermark::END {
            self.0.advance(watermark);
        }
    }

    /// Rows may still come in this very millisecond.
    fn tick(&mut self, now_millis: i64) {
        self.0.tick(now_millis);
        self.0.advance(Watermark(now_millis - 1));
    }

    fn flush(&mut self) {
        self.0.flush();
    }

    fn late_rows(&self) -> u64 {
        self.0.late_rows()
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        self.0.state()
    }
}
