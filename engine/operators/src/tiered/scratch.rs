//! A short-lived instance of an operator, which shows some cold state one event that the running instance has had already.

use freshet_core::{Batch, Result, Subtask, Watermark};
use freshet_state::Scope;
use freshet_state::cold::TableDeltas;

use super::cold_state::{move_into, take};
use crate::{Operator, OperatorSpec};

pub enum Event {
    Watermark(Watermark),
    Rows(usize, Batch),
}

pub struct Scratch {
    operator: Box<dyn Operator>,
    /// It is delivered once the output of the restore itself has been pulled.
    event: Option<Event>,
}

impl Scratch {
    pub fn new(
        spec: &OperatorSpec,
        subtask: Subtask,
        state: TableDeltas,
        now_millis: i64,
        event: Event,
    ) -> Result<Self> {
        let mut operator = spec.build(subtask)?;
        move_into(&mut *operator, state)?;
        operator.tick(now_millis);
        Ok(Self { operator, event: Some(event) })
    }

    pub fn pull(&mut self) -> Result<Option<Batch>> {
        if let Some(batch) = self.operator.pull()? {
            return Ok(Some(batch));
        }
        match self.event.take() {
            None | Some(Event::Watermark(Watermark::START)) => return Ok(None),
            Some(Event::Watermark(watermark)) => self.operator.advance(watermark),
            Some(Event::Rows(port, batch)) => self.operator.push(port, batch)?,
        }
        self.operator.pull()
    }

    pub fn late_rows(&self) -> u64 {
        self.operator.late_rows()
    }

    /// What is left of its state, once all its output has been pulled.
    pub fn into_state(mut self) -> Result<TableDeltas> {
        take(&mut *self.operator, Scope::ALL)
    }
}
