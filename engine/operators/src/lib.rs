//! Streaming operators, as synchronous state machines.
