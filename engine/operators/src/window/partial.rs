//! The half of a fixed window's aggregate that runs before the exchange: it groups by key and slice.

use std::sync::Arc;

use arrow_array::Int64Array;
use freshet_core::{Batch, Result, TypeKind, Watermark};

use super::Window;
use super::layout::Layout;
use super::wall::WallClock;
use crate::aggregate::PartialAggregate;
use crate::{AggregateSpec, Operator};

pub struct PartialSlices {
    layout: Layout,
    clock: WallClock,
    time: usize,
    aggregate: PartialAggregate,
    /// The first window that needs the rows held. They must leave ahead of the watermark that closes it.
    first_window: Option<i64>,
}

impl PartialSlices {
    pub fn new(window: &Window, time: usize, spec: &AggregateSpec) -> Result<Self> {
        let mut by_slice = spec.clone();
        by_slice.keys.push(spec.input.len());
        by_slice.input.push(TypeKind::BigInt.not_null());
        let (layout, clock) = (Layout::new(window), WallClock(window.zone.clone()));
        Ok(Self { layout, clock, time, aggregate: PartialAggregate::new(&by_slice)?, first_window: None })
    }
}

impl Operator for PartialSlices {
    fn push(&mut self, port: usize, batch: Batch) -> Result<()> {
        let times = self.clock.read(batch.column(self.time))?;
        let first = times.iter().min().map(|&time| self.layout.slice(time).windows.start);
        self.first_window = self.first_window.into_iter().chain(first).min();
        let starts =
            Int64Array::from_iter_values(times.iter().map(|&time| self.layout.slice(time).span.start));
        self.aggregate.push(port, batch.with_columns([batch.columns(), &[Arc::new(starts)]].concat()))
    }

    fn advance(&mut self, watermark: Watermark) {
        if self
            .first_window
            .is_some_and(|first| self.layout.last_instant(first) <= self.clock.passed(watermark))
        {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.first_window = None;
        self.aggregate.flush();
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        self.aggregate.pull()
    }
}
