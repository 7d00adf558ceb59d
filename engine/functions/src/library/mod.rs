//! Every operator and scalar function. To add one, add a `define` to a list; the reference follows from it.

mod arithmetic;
mod comparison;
mod logic;
mod values;

pub(crate) use values::field;

use crate::catalog::Function;

/// The reference's sections.
pub(crate) static SECTIONS: &[(&str, &[&[Function]])] = &[
    ("Comparison", &[comparison::FUNCTIONS]),
    ("Logic and conditions", &[logic::FUNCTIONS]),
    ("Arithmetic", &[arithmetic::FUNCTIONS]),
    ("Values", &[values::FUNCTIONS]),
];

/// Flink's functions that are refused by name, and why.
pub(crate) static NOT_SUPPORTED: &[(&[&str], &str)] = &[
    (&["PARSE_JSON", "TRY_PARSE_JSON"], "there is no VARIANT type; keep JSON as STRING and use JSON_VALUE"),
    (&["OBJECT_OF", "OBJECT_UPDATE"], "structured types name Java classes; use ROW"),
    (
        &[
            "BITMAP_AND",
            "BITMAP_ANDNOT",
            "BITMAP_BUILD",
            "BITMAP_CARDINALITY",
            "BITMAP_FROM_BYTES",
            "BITMAP_OR",
            "BITMAP_TO_ARRAY",
            "BITMAP_TO_BYTES",
            "BITMAP_TO_STRING",
            "BITMAP_XOR",
        ],
        "there is no BITMAP type; use ARRAY<INT> or COUNT(DISTINCT ...)",
    ),
];

/// Where the character at a position counted from 0 starts, or else the text's end.
pub(crate) fn byte_offset(text: &str, chars: usize) -> usize {
    let ascii_end = chars.min(text.len());
    if text.as_bytes()[..ascii_end].is_ascii() {
        return ascii_end;
    }
    text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset)
}
