//! Local stand-ins for OSS and Tablestore.

pub mod oss;
pub mod tablestore;
mod threads;

use std::fmt::Display;
use std::io;

/// Names the place of a failure.
fn failure_in(place: impl Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{place}: {error}"))
}
