//! Local stand-ins for OSS and Tablestore.

pub mod oss;
pub mod tablestore;
