//! Freshet's gRPC services and messages.
