//! How far event time has come.

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970, in the time attribute's own reckoning. No row at or before it is expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Watermark(pub i64);

impl Watermark {
    /// Nothing is known yet.
    pub const START: Self = Self(i64::MIN);
    /// The input has ended.
    pub const END: Self = Self(i64::MAX);
}
