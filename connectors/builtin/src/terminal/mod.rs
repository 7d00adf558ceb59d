//! The `terminal` connector, which shows the result of a bare `SELECT` on standard output.

mod grid;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use freshet_core::connector::{
    Connector, Guarantee, Scan, Sink, SinkWriter, Source, Table, TableDefinition, Write,
};
use freshet_core::{Attempt, Options, Result, Subtask};

use self::writer::{Mode, TerminalWriter};
use crate::output::Output;
use crate::refusals::{cannot_read, refuse_overwrite};

pub struct Terminal;

impl Connector for Terminal {
    fn name(&self) -> &'static str {
        "terminal"
    }

    fn table(&self, definition: &TableDefinition, _: &Options) -> Result<Box<dyn Table>> {
        Ok(Box::new(TerminalTable(definition.clone())))
    }
}

struct TerminalTable(TableDefinition);

impl Table for TerminalTable {
    fn source(&self, _: Scan) -> Result<Arc<dyn Source>> {
        Err(cannot_read(Terminal.name()))
    }

    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>> {
        refuse_overwrite(Terminal.name(), &write)?;
        Ok(Arc::new(TerminalSink { definition: self.0.clone(), mode: Mode::of(&write) }))
    }
}

struct TerminalSink {
    definition: TableDefinition,
    mode: Mode,
}

#[async_trait]
impl Sink for TerminalSink {
    fn describe(&self) -> String {
        Terminal.name().to_owned()
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::None
    }

    fn parallelism(&self) -> Option<usize> {
        Some(1)
    }

    async fn writer(&self, _: Attempt, _: Subtask) -> Result<Box<dyn SinkWriter>> {
        Ok(Box::new(TerminalWriter::new(&self.definition, self.mode, Output::stdout()?)?))
    }
}
