//! Turns Flink SQL scripts into dataflows.
