//! Local stand-ins for OSS and Tablestore.
