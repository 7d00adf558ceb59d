//! Flink's expressions, typed and evaluated by column.
