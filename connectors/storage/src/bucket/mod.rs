//! Object stores: OSS and S3.
//!
//! opendal speaks each service's dialect for listing, reading, writing and deleting (`objects`, `listing`). It hides
//! upload ids, so `multipart` makes those calls itself, and `upload` stages files on them. Every request of either
//! kind goes through one `client`, which signs it (`signer`), repeats it and says whose fault a `failure` is.

mod client;
mod failure;
mod listing;
mod multipart;
mod network;
mod objects;
mod signer;
mod upload;

pub(crate) use objects::Bucket;
