//! A client for Freshet clusters.
