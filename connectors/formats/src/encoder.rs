//! Writing one file, a batch at a time.

use freshet_core::{Batch, Result};

/// Each method appends to `out` the bytes that come next in the file, which may be none.
pub trait Encoder: Send {
    /// The batch holds the format's columns, in order.
    fn write(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()>;

    /// The memory held by rows that were written and have not come out yet. Line formats hold none.
    fn buffered_bytes(&self) -> usize {
        0
    }

    /// Gives up that memory, by ending a row group or a block early.
    fn flush(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Ends the file.
    fn finish(mut self: Box<Self>, out: &mut Vec<u8>) -> Result<()> {
        self.flush(out)
    }
}
