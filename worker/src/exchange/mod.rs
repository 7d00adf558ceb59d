//! Channels between subtasks: by pointer within a worker, and as Arrow IPC over gRPC between two.
//!
//! Each channel has its own credit. Rows take credit and the receiver gives it back once it has processed
//! them; the other messages need none. So a receiver can always take in whatever arrives, and a channel that is
//! blocked for alignment never holds up another on the same connection.

mod channel;
mod credit;
mod inbox;
mod ipc;
mod link;
mod message;
mod outbox;
mod remote;
pub mod standalone;
#[cfg(test)]
mod tests;

pub use channel::Channel;
pub use credit::Credit;
pub use inbox::{Inbox, InboxSender, Input};
pub use message::Marker;
pub use outbox::Outbox;
pub use remote::{Exchange, Offer};
