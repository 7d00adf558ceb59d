//! Kernels for a column of strings that are all ASCII, which is found out once for the batch.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, StringViewArray};
use arrow_buffer::Buffer;
use freshet_core::view::INLINE_BYTES;

use super::Args;

/// Buffers that hold more than this many times the strings' bytes cost too much to look through.
const MOST_WASTE: usize = 4;
const HIGH_BITS: u128 = u128::MAX / 0xff * 0x80;

/// Whether every view, of NULLs too, holds or points at ASCII alone.
pub(super) fn is_ascii(views: &[u128], buffers: &[Buffer]) -> bool {
    let inline = views.iter().fold(0, |bits, &view| bits | if is_inline(view) { view } else { 0 });
    inline & HIGH_BITS == 0 && buffers.iter().all(|buffer| buffer.is_ascii())
}

fn is_inline(view: u128) -> bool {
    view as u32 <= INLINE_BYTES as u32
}

/// The first argument and the buffers that it uses, if it is cheaply seen to be ASCII.
fn ascii_column<'a>(args: &'a Args) -> Option<(&'a StringViewArray, &'a [Buffer])> {
    let strings = args.values[0].array.as_string_view_opt().filter(|strings| strings.len() == args.rows)?;
    let used = strings.total_buffer_bytes_used();
    let buffers: &[Buffer] = if used == 0 { &[] } else { strings.data_buffers() };
    let held: usize = buffers.iter().map(Buffer::len).sum();
    (held <= used * MOST_WASTE && is_ascii(strings.views(), buffers)).then_some((strings, buffers))
}

pub(crate) fn lengths(args: &Args) -> Option<ArrayRef> {
    let (strings, _) = ascii_column(args)?;
    let lengths = strings.views().iter().map(|&view| view as i32).collect();
    Some(Arc::new(Int32Array::new(lengths, strings.nulls().cloned())))
}

#[allow(unsafe_code)]
pub(crate) fn recase(args: &Args, to_upper: bool) -> Option<ArrayRef> {
    let (strings, buffers) = ascii_column(args)?;
    let first = if to_upper { b'a' } else { b'A' };
    let recase = move |byte: u8| if byte.wrapping_sub(first) < 26 { byte ^ 0x20 } else { byte };
    let views = strings.views().iter().map(|&view| {
        // After its length, a view has either the string, or its first four bytes and its place.
        let text = if is_inline(view) { u128::MAX << 32 } else { u128::from(u32::MAX) << 32 };
        u128::from_le_bytes(view.to_le_bytes().map(recase)) & text | view & !text
    });
    let buffers: Vec<Buffer> =
        buffers.iter().map(|buffer| Vec::from_iter(buffer.iter().copied().map(recase)).into()).collect();
    // SAFETY: lengths and places are as they were, in buffers of the same sizes, and ASCII has stayed ASCII.
    Some(Arc::new(unsafe {
        StringViewArray::new_unchecked(views.collect(), buffers.into(), strings.nulls().cloned())
    }))
}
