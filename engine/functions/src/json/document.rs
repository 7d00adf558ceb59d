//! A checked JSON text, read in place.

use std::borrow::Cow;

use serde_json::value::RawValue;

/// As in Flink's parser. It bounds the recursion of whatever walks a document.
const MAX_DEPTH: usize = 1_000;

/// The text of one valid value, with no space round it.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a>(&'a str);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let value = serde_json::from_str::<&RawValue>(text).ok()?.get();
        (value.len() < 2 * MAX_DEPTH || depth(value) <= MAX_DEPTH).then_some(Self(value))
    }

    pub fn raw(self) -> &'a str {
        self.0
    }

    pub fn kind(self) -> Kind {
        match self.0.as_bytes()[0] {
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Boolean,
            b'"' => Kind::String,
            b'[' => Kind::Array,
            b'{' => Kind::Object,
            _ => Kind::Number,
        }
    }

    pub fn is_container(self) -> bool {
        matches!(self.kind(), Kind::Array | Kind::Object)
    }

    /// A string's characters.
    pub fn string(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') {
            serde_json::from_str(self.0).ok().map(Cow::Owned)
        } else {
            Some(inner.into())
        }
    }

    /// An array's elements; none for another value.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        values(self.0.strip_prefix('[').unwrap_or_default())
    }

    /// An object's keys and values; none for another value.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut values = values(self.0.strip_prefix('{').unwrap_or_default());
        std::iter::from_fn(move || Some((values.next()?.string().unwrap_or_default(), values.next()?)))
    }

    /// The elements or the members' values.
    pub fn children(self) -> impl Iterator<Item = Self> {
        self.elements().chain(self.members().map(|(_, value)| value))
    }
}

/// The values up to a closing bracket. The text is valid, so commas and colons need only be skipped.
fn values(mut rest: &str) -> impl Iterator<Item = Json<'_>> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches([',', ':', ' ', '\t', '\n', '\r']);
        if rest.starts_with([']', '}']) {
            return None;
        }
        let value = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next()?.ok()?.get();
        rest = &rest[value.len()..];
        Some(Json(value))
    })
}

fn depth(text: &str) -> usize {
    let (mut bytes, mut in_string, mut depth, mut deepest) = (text.bytes(), false, 0, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
