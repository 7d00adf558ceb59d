//! Writes text to a stream that may stall for ever, such as a full pipe.
//!
//! The blocking calls are made by a thread of its own, which nobody joins. Tokio's blocking pool would not do:
//! a runtime waits for that pool when it shuts down, so a stalled write would keep a cancelled job alive.

use std::io::{self, Write};
use std::thread;

use freshet_core::{Error, Result};
use tokio::sync::mpsc;

use crate::screen::AboveProgress;

pub struct Output {
    name: &'static str,
    texts: mpsc::UnboundedSender<String>,
    outcomes: mpsc::UnboundedReceiver<io::Result<()>>,
    /// At most one text is with the thread, which bounds both channels.
    is_writing: bool,
    is_closed: bool,
}

impl Output {
    pub fn stdout() -> Result<Self> {
        Self::new("standard output", AboveProgress(io::stdout()))
    }

    pub fn stderr() -> Result<Self> {
        Self::new("standard error", AboveProgress(io::stderr()))
    }

    pub fn new(name: &'static str, mut stream: impl Write + Send + 'static) -> Result<Self> {
        let (texts, mut inbox) = mpsc::unbounded_channel::<String>();
        let (outbox, outcomes) = mpsc::unbounded_channel();
        let serve = move || {
            while let Some(text) = inbox.blocking_recv() {
                // The standard streams stay locked throughout a `write_all`, so subtasks' lines never mingle.
                if outbox.send(stream.write_all(text.as_bytes()).and_then(|()| stream.flush())).is_err() {
                    break;
                }
            }
        };
        let spawned = thread::Builder::new().name("output".to_owned()).spawn(serve);
        spawned.map_err(|error| Error::transient(format!("cannot start a thread for {name}: {error}")))?;
        Ok(Self { name, texts, outcomes, is_writing: false, is_closed: false })
    }

    /// Whether a write has failed because nobody reads any more.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Starts to write `text`, once the text before it is written.
    pub async fn write(&mut self, text: String) -> Result<()> {
        if !text.is_empty() {
            self.flush().await?;
            self.texts.send(text).map_err(|_| self.thread_is_gone())?;
            self.is_writing = true;
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        if !self.is_writing {
            return Ok(());
        }
        let outcome = self.outcomes.recv().await.ok_or_else(|| self.thread_is_gone())?;
        self.is_writing = false;
        self.is_closed |= outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        outcome.map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Error::user(format!("{} was closed by its reader", self.name)),
            _ => Error::user(format!("cannot write to {}: {error}", self.name)),
        })
    }

    fn thread_is_gone(&self) -> Error {
        Error::internal(format!("the thread that writes to {} has ended", self.name))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_full_pipe_holds_the_writer_back_until_it_is_read() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut output = Output::new("the pipe", writer).unwrap();
        let more_than_a_pipe_holds = 4 << 20;
        output.write("a".repeat(more_than_a_pipe_holds)).await.unwrap();
        assert!(output.write("dropped".to_owned()).now_or_never().is_none());

        reader.read_exact(&mut vec![0; more_than_a_pipe_holds]).unwrap();
        output.write("b".to_owned()).await.unwrap();
        output.flush().await.unwrap();
        drop(output);
        assert_eq!(io::read_to_string(reader).unwrap(), "b");
    }

    #[tokio::test]
    async fn a_closed_pipe_is_an_error() {
        let (_, writer) = io::pipe().unwrap();
        let mut output = Output::new("the pipe", writer).unwrap();
        output.write("a".to_owned()).await.unwrap();
        assert_eq!(output.flush().await.unwrap_err().message(), "the pipe was closed by its reader");
    }
}
