//! Whole rows under the slots of a [`KeyIndex`](crate::KeyIndex), kept by column.

mod checkpoint;
mod segments;
mod store;
#[cfg(test)]
mod tests;
mod values;

pub use store::{RowId, RowStore};
