//! Single values as text, spelt as Flink spells them. Shared by casts, formats and partition folders.
//!
//! Nothing here allocates. A `parse_*` function takes the whole of its text, with no space round it
//! (`trim_ascii` first, where that is allowed), and gives `None` both for text that is no such value and for a
//! value that does not fit. A `write_*` function appends ASCII.

mod calendar;
mod decimal;
mod number;
#[cfg(test)]
mod tests;
mod time;

pub use calendar::{SECONDS_PER_DAY, civil_from_days, days_from_civil, days_in_month};
pub use decimal::{parse_decimal, power_of_ten, rescale_decimal, write_decimal, write_decimal_scientific};
pub use number::{
    parse_boolean, parse_double, parse_float, parse_integer, parse_integer_truncating, write_double,
    write_float, write_integer,
};
pub use time::{
    Fraction, parse_date, parse_time, parse_timestamp, parse_timestamp_with, split_ticks, split_utc_offset,
    write_date, write_time, write_timestamp, write_timestamp_with,
};
