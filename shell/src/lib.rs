//! `freshet sql`.
//!
//! Text comes from the `prompt` or from a `batch`, and is cut into `statements` by a forgiving `lexer`. The `session`
//! plans each with the definitions before it, and gives those that run to an `engine`: this process, or a cluster. A
//! `query` passes its rows to a `view`.

mod batch;
mod command;
mod engine;
mod keys;
mod lexer;
mod prompt;
mod query;
mod session;
mod statements;
mod view;

use std::io::{self, IsTerminal};

use freshet_client::{SAID, v1};
use freshet_core::{Result, printable_lines};

pub use self::engine::Engine;
use self::session::Session;
pub use self::view::Format;

pub struct Config {
    /// The init scripts, variables and settings. It has no SQL of its own.
    pub script: v1::Script,
    /// The value of a variable that the script does not have.
    pub variable: fn(&str) -> Option<String>,
    pub engine: Engine,
    /// By default, a table on a terminal and CSV elsewhere.
    pub format: Option<Format>,
    /// Texts to run in place of standard input, each with its name.
    pub texts: Vec<(String, String)>,
}

/// How a statement, or the shell, has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    Interrupted,
    /// The user has asked to leave, or nobody reads the output any more.
    Quit,
}

/// Blocks its thread while it waits at the prompt.
pub async fn run(mut config: Config) -> Result<Ending> {
    let texts = std::mem::take(&mut config.texts);
    let is_interactive = texts.is_empty() && io::stdin().is_terminal();
    let mut session = Session::open(config, is_interactive)?;
    session.check_init().await?;
    let ending = if is_interactive {
        prompt::converse(&mut session).await
    } else if texts.is_empty() {
        batch::run_input(&mut session).await
    } else {
        batch::run_texts(&mut session, &texts).await
    };
    ending.map_err(|error| freshet_core::Error::new(error.blame(), printable_lines(&error.to_string())))
}

/// Tells the user something that is no result.
fn say(text: impl std::fmt::Display) {
    tracing::info!(target: SAID, "{}", printable_lines(&text.to_string()));
}

/// Ctrl-C, from now on.
fn interruption() -> impl Future<Output = ()> + Unpin {
    let signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
    Box::pin(async move {
        match signal {
            Ok(mut signal) => _ = signal.recv().await,
            // It then ends the process, as it does by default.
            Err(_) => std::future::pending().await,
        }
    })
}
