//! The stored form of a `BITMAP`: a set of 32-bit numbers, as Roaring's portable bytes.

use freshet_core::{Error, Result};
pub use roaring::RoaringBitmap as Bitmap;

pub fn read(bytes: &[u8]) -> Result<Bitmap> {
    Bitmap::deserialize_from(bytes).map_err(|_| {
        Error::user("the bytes are no bitmap")
            .with_hint("write them with BITMAP_TO_BYTES, or in Roaring's portable form")
    })
}

/// Equal sets give equal bytes, however they were made, so that they compare and group as equal.
pub fn write(out: &mut Vec<u8>, mut bitmap: Bitmap) {
    bitmap.remove_run_compression();
    bitmap.optimize();
    bitmap.serialize_into(out).expect("a vector takes any bytes");
}
