//! Keeps a progress line below the results and logs that share its terminal.

use std::io::{self, Write};

use indicatif::ProgressBar;
use parking_lot::Mutex;

/// A process has one terminal, as it has one standard output.
static PROGRESS: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn keep_at_bottom(progress: ProgressBar) {
    *PROGRESS.lock() = Some(progress);
}

/// A standard stream, for whole lines. The progress line makes way for each write.
pub struct AboveProgress<W>(pub W);

impl<W: Write> Write for AboveProgress<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let progress = PROGRESS.lock().clone();
        match progress {
            Some(progress) => progress.suspend(|| self.0.write_all(bytes).and_then(|()| self.0.flush())),
            None => self.0.write_all(bytes),
        }?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
