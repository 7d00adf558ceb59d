//! The connectors that need no outside system.
//!
//! [`Datagen`] makes rows up. [`Print`] writes each change as a line, [`Terminal`] draws a query's result as a
//! table, and [`Blackhole`] drops what it is given. The shell draws with the terminal's parts.

mod blackhole;
mod cells;
mod datagen;
mod output;
mod print;
mod refusals;
pub mod screen;
mod terminal;
#[cfg(test)]
mod testing;

pub use blackhole::Blackhole;
pub use cells::Cells;
pub use datagen::Datagen;
pub use output::Output;
pub use print::Print;
pub use terminal::{Fold, Tableau, Terminal};
