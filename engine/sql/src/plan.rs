//! A script, planned.

use freshet_core::connector::Connectors;
use freshet_core::{Error, Result, Settings};

use crate::session::Session;
use crate::{Dataflow, Script, limits, syntax};

pub struct Plan {
    /// To be run in order, each to its end.
    pub statements: Vec<Dataflow>,
    /// Lines to show the user, about settings and hints that have no effect.
    pub notices: Vec<String>,
    /// As they stand at the first statement that runs. They give the job's name and checkpoint folder.
    pub settings: Settings,
    pub(crate) fingerprint: u64,
    pub(crate) explanations: Vec<String>,
}

impl Plan {
    /// Sums up what the job computes, reads and writes. It is the same on every node, and does not depend on
    /// credentials, comments, layout, parallelism or checkpoint settings.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Each statement's chains and exchanges, its state and its sinks' guarantees.
    pub fn explain(&self) -> String {
        if self.explanations.is_empty() {
            return "The script has no INSERT or query, so it runs nothing.\n".to_owned();
        }
        self.explanations.join("\n")
    }
}

/// Plans every statement. It does no I/O, and gives the same plan wherever it is called.
pub fn plan(script: &Script, connectors: &Connectors) -> Result<Plan> {
    let work = || {
        let syntax::Parsed { statements, annotations, notices } = syntax::parse(script)?;
        let mut session = Session::new(script, connectors, &annotations, notices);
        for (statement, span) in statements {
            session.execute(statement).map_err(|error| error.at(span))?;
        }
        annotations.hints.refuse_unused()?;
        Ok(session.finish())
    };
    // On a thread of its own, so that how deep a script may be does not depend on the caller's stack.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("planner".to_owned()).stack_size(limits::STACK_BYTES);
        let planner = thread
            .spawn_scoped(scope, work)
            .map_err(|error| Error::transient(format!("cannot start planning: {error}")))?;
        planner.join().map_err(|_| Error::internal("the planner panicked"))?
    })
}
