//! Flink's five metrics of a sink.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use freshet_core::connector::{Gauge, Gauges};

/// Rates are taken over this long, which spans the default flush time twice.
const WINDOW: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Meter {
    records: usize,
    bytes: usize,
    /// Of the last request, with its retries.
    send_time: Duration,
    /// The records and bytes of each second of the window that had any.
    recent: VecDeque<(Instant, usize, usize)>,
}

impl Meter {
    pub fn count(&mut self, records: usize, bytes: usize, send_time: Duration) {
        (self.records, self.bytes, self.send_time) = (self.records + records, self.bytes + bytes, send_time);
        match self.recent.back_mut().filter(|second| second.0.elapsed() < Duration::from_secs(1)) {
            Some(second) => (second.1, second.2) = (second.1 + records, second.2 + bytes),
            None => self.recent.push_back((Instant::now(), records, bytes)),
        }
        self.forget_old();
    }

    fn forget_old(&mut self) {
        while self.recent.pop_front_if(|second| second.0.elapsed() > WINDOW).is_some() {}
    }

    pub fn gauges(&mut self) -> Gauges {
        self.forget_old();
        let (records, bytes) =
            self.recent.iter().fold((0, 0), |sum, second| (sum.0 + second.1, sum.1 + second.2));
        vec![
            ("numRecordsOut", Gauge::Sum(self.records as f64)),
            ("numRecordsOutPerSecond", Gauge::Sum(records as f64 / WINDOW.as_secs_f64())),
            ("numBytesOut", Gauge::Sum(self.bytes as f64)),
            ("numBytesOutPerSecond", Gauge::Sum(bytes as f64 / WINDOW.as_secs_f64())),
            ("currentSendTime", Gauge::Max(self.send_time.as_secs_f64() * 1000.0)),
        ]
    }
}
