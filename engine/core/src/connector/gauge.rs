//! What a connector has to say in `status`.

/// A figure of one worker's share of a source or sink, and how to combine it with the other workers'.
#[derive(Clone, Debug, PartialEq)]
pub enum Gauge {
    Sum(f64),
    Max(f64),
    /// Different texts are shown side by side.
    Text(String),
}

pub type Gauges = Vec<(&'static str, Gauge)>;
