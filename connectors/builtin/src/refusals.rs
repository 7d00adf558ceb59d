//! What the sinks that keep no rows cannot do.

use freshet_core::connector::Write;
use freshet_core::{Error, Result};

pub fn cannot_read(connector: &str) -> Error {
    Error::user(format!("a '{connector}' table cannot be read"))
        .with_hint("use it as the target of an INSERT")
}

pub fn refuse_overwrite(connector: &str, write: &Write) -> Result<()> {
    if write.overwrite {
        let message = format!("a '{connector}' table has no rows to overwrite");
        return Err(Error::user(message).with_hint("use INSERT INTO"));
    }
    Ok(())
}
