//! Rows as bytes that compare as the rows do. Checkpoints store them and key groups follow their hash, so the
//! form can never change:
//!
//! | Value | Bytes |
//! |---|---|
//! | NULL | `00`, and so it sorts first. Any other value is `01`, then: |
//! | boolean | `00` or `01` |
//! | integer, decimal | big-endian, with the sign bit flipped |
//! | float | big-endian, with the sign bit flipped, or every bit if it is negative |
//! | text, bytes | the bytes with each `00` as `00 FF`, then `00 00` |
//! | list | `01` before each item, then `00` |
//! | struct | its fields |

mod decode;
mod encode;
#[cfg(test)]
mod tests;

use arrow_buffer::i256;
pub use decode::decode;
pub use encode::Encoder;

const NULL: u8 = 0;
const PRESENT: u8 = 1;
const ESCAPED_ZERO: [u8; 2] = [0, 0xFF];
const END_OF_BYTES: [u8; 2] = [0, 0];

/// The last value of an encoded row, which must be a `BIGINT` that is not NULL.
#[inline]
pub fn last_int64(row: &[u8]) -> i64 {
    row.last_chunk().map_or(0, |&bytes| i64::from_sortable(bytes))
}

/// A number that can be encoded as bytes that sort in numeric order.
trait Sortable<const N: usize>: Copy {
    fn to_sortable(self) -> [u8; N];
    fn from_sortable(bytes: [u8; N]) -> Self;
}

macro_rules! sortable_integers {
    ($($integer:ty),*) => {$(
        impl Sortable<{ size_of::<$integer>() }> for $integer {
            #[inline]
            fn to_sortable(self) -> [u8; size_of::<$integer>()] {
                (self ^ Self::MIN).to_be_bytes()
            }

            #[inline]
            fn from_sortable(bytes: [u8; size_of::<$integer>()]) -> Self {
                Self::from_be_bytes(bytes) ^ Self::MIN
            }
        }
    )*};
}

macro_rules! sortable_floats {
    ($($float:ty as $integer:ty),*) => {$(
        impl Sortable<{ size_of::<$float>() }> for $float {
            /// Every NaN is one key, whatever its sign and payload.
            fn to_sortable(self) -> [u8; size_of::<$float>()] {
                let bits = if self.is_nan() { Self::NAN } else { self }.to_bits().cast_signed();
                (if bits < 0 { bits ^ <$integer>::MAX } else { bits }).to_sortable()
            }

            fn from_sortable(bytes: [u8; size_of::<$float>()]) -> Self {
                let bits = <$integer>::from_sortable(bytes);
                Self::from_bits((if bits < 0 { bits ^ <$integer>::MAX } else { bits }).cast_unsigned())
            }
        }
    )*};
}

sortable_integers!(i8, i16, i32, i64, i128, i256, u16);
sortable_floats!(f32 as i32, f64 as i64);
