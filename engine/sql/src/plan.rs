//! A script, planned.

use std::collections::BTreeMap;

use freshet_core::connector::Connectors;
use freshet_core::{Error, Result, Settings};

use crate::inference::Uninferred;
use crate::session::Session;
use crate::syntax::{Span, Statement};
use crate::{Dataflow, Script, limits, report, syntax};

pub struct Plan {
    /// To be run in order, each to its end.
    pub statements: Vec<Dataflow>,
    /// Lines to show the user, about settings and hints that have no effect.
    pub notices: Vec<String>,
    /// As they stand at the first statement that runs. They give the job's name and checkpoint folder.
    pub settings: Settings,
    /// The names of the current database's tables and views when the script ends, each with its columns'.
    pub tables: BTreeMap<String, Vec<String>>,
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
    in_session(script, connectors, |mut session, statements| {
        session.execute_all(statements)?;
        Ok(session.finish())
    })
}

/// The first table that planning needs, and whose columns are yet to be inferred.
pub(crate) fn uninferred(script: &Script, connectors: &Connectors) -> Option<Uninferred> {
    let wanted = in_session(script, connectors, |mut session, statements| {
        if statements.iter().any(|(statement, _)| statement.leaves_out_columns()) {
            _ = session.execute_all(statements);
        }
        Ok(session.uninferred())
    });
    wanted.ok()?
}

/// [`Plan::settings`], which can be told before any columns are known. `None` if the script only looks.
pub fn writing_settings(script: &Script, connectors: &Connectors) -> Result<Option<Settings>> {
    in_session(script, connectors, |mut session, mut statements| {
        let writes =
            |statement: &Statement| matches!(statement, Statement::Insert(_) | Statement::CreateTableAs(_));
        statements.retain(|(statement, span)| !(writes(statement) && session.prelude_at(span).is_some()));
        if !statements.iter().any(|(statement, _)| writes(statement)) {
            return Ok(None);
        }
        for (statement, _) in statements {
            match statement {
                Statement::Set(_) | Statement::Reset(_) => session.execute(statement)?,
                Statement::Define(_) | Statement::Show(_) | Statement::Explain(_) => {}
                _ => break,
            }
        }
        Ok(Some(session.finish().settings))
    })
}

fn in_session<T: Send>(
    script: &Script,
    connectors: &Connectors,
    work: impl FnOnce(Session, Vec<(Statement, Span)>) -> Result<T> + Send,
) -> Result<T> {
    let work = || {
        // sqlparser logs the tokens that it reads, which have the variables' values in them.
        let _silence = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
        let syntax::Parsed { statements, annotations, notices } = syntax::parse(script)?;
        work(Session::new(script, connectors, &annotations, notices), statements)
    };
    // On a thread of its own, so that how deep a script may be does not depend on the caller's stack.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("planner".to_owned()).stack_size(limits::STACK_BYTES);
        let planner = thread
            .spawn_scoped(scope, work)
            .map_err(|error| Error::transient(format!("cannot start planning: {error}")))?;
        let planned = planner.join().map_err(|_| Error::internal("the planner panicked"))?;
        planned.map_err(|error| report::tidy(script, &error))
    })
}
