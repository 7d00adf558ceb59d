//! An async client for Alibaba Cloud Tablestore.
