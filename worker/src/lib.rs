//! The worker, which is Flink's `TaskManager`. It runs the tasks that the coordinator deploys, each as an actor.
//!
//! ```text
//! session ── directives ──> worker ──> deployment (one attempt of one job)
//!                                        ├─ task: source or inbox -> chain of operators -> outboxes, sinks
//!                                        └─ task ...                  exchange: by pointer, or gRPC
//! ```
//!
//! Tasks run on a runtime of their own. Sessions and gRPC run on the caller's, so a busy worker still answers.

mod budget;
mod deployment;
mod disk;
mod exchange;
mod metrics;
mod results;
mod session;
mod task;
mod worker;

pub use disk::StateFolder;
pub use exchange::standalone::decode as decode_rows;
pub use results::Results;
pub use worker::{Worker, WorkerConfig};
