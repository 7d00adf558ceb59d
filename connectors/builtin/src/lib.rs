//! The datagen, print and blackhole connectors.
