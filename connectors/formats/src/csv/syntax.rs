//! CSV's grammar as a table of states, which both finding boundaries and splitting fields follow.
//!
//! A quote is special only at the start of a field, so `5" disk` is data. No count of quotes can tell whether a line
//! break is inside a field, which is why a file is cut only by walking it from a known boundary.

use memchr::memchr2;

use crate::simd::Index;

pub(crate) struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub allows_comments: bool,
    pub trims_spaces: bool,
    classes: [Class; 256],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Data,
    Delimiter,
    LineBreak,
    Quote,
    Escape,
    Hash,
    Space,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    RecordStart,
    FieldStart,
    Plain,
    /// Just after a quote, which either closes the field or is the first of a pair.
    Closed,
    Comment,
    Quoted,
    PlainEscape,
    QuotedEscape,
}

impl State {
    /// A row for each state, and a column for each [`Class`].
    const NEXT: [[Self; 7]; 8] = {
        use State::{Closed, Comment, FieldStart, Plain, PlainEscape, Quoted, QuotedEscape, RecordStart};
        [
            [Plain, FieldStart, RecordStart, Quoted, PlainEscape, Comment, FieldStart],
            [Plain, FieldStart, RecordStart, Quoted, PlainEscape, Plain, FieldStart],
            [Plain, FieldStart, RecordStart, Plain, PlainEscape, Plain, Plain],
            [Plain, FieldStart, RecordStart, Quoted, PlainEscape, Plain, Plain],
            [Comment, Comment, RecordStart, Comment, Comment, Comment, Comment],
            [Quoted, Quoted, Quoted, Closed, QuotedEscape, Quoted, Quoted],
            [Plain; 7],
            [Quoted; 7],
        ]
    };

    #[inline(always)]
    pub fn next(self, class: Class) -> Self {
        Self::NEXT[self as usize][class as usize]
    }

    pub fn ends_at_line_break(self) -> bool {
        self.next(Class::LineBreak) == Self::RecordStart
    }
}

impl Syntax {
    pub fn new(
        delimiter: u8,
        quote: Option<u8>,
        escape: Option<u8>,
        allows_comments: bool,
        trims_spaces: bool,
    ) -> Self {
        let mut classes = [Class::Data; 256];
        for (byte, class) in [
            (allows_comments.then_some(b'#'), Class::Hash),
            (trims_spaces.then_some(b' '), Class::Space),
            (escape, Class::Escape),
            (quote, Class::Quote),
            (Some(delimiter), Class::Delimiter),
            (Some(b'\n'), Class::LineBreak),
            (Some(b'\r'), Class::LineBreak),
        ] {
            byte.into_iter().for_each(|byte| classes[usize::from(byte)] = class);
        }
        Self { delimiter, quote, escape, allows_comments, trims_spaces, classes }
    }

    #[inline(always)]
    pub fn class(&self, byte: u8) -> Class {
        self.classes[usize::from(byte)]
    }

    pub fn has_quoting(&self, bytes: &[u8]) -> bool {
        let Some(either) = self.quote.or(self.escape) else { return false };
        memchr2(either, self.escape.unwrap_or(either), bytes).is_some()
    }

    /// Steps through `bytes`, telling `visit` the position of each one that is not data and the states before and after.
    #[inline(always)]
    pub fn walk(
        &self,
        bytes: &[u8],
        mut state: State,
        index: &mut Index,
        mut visit: impl FnMut(usize, State, State),
    ) -> State {
        let Self { delimiter, quote, escape, .. } = *self;
        let or_delimiter = |byte: Option<u8>| byte.unwrap_or(delimiter);
        let marks = if escape.is_some() || self.allows_comments || self.trims_spaces {
            let rare =
                [quote, escape, self.allows_comments.then_some(b'#'), self.trims_spaces.then_some(b' ')];
            let [quote, escape, hash, space] = rare.map(or_delimiter);
            index.build(bytes, [delimiter, b'\n', b'\r', quote, escape, hash, space])
        } else {
            index.build(bytes, [delimiter, b'\n', b'\r', or_delimiter(quote)])
        };
        // One step stands for a whole run of data, since a second would change nothing.
        let mut next = 0;
        for at in marks[1..].iter().map(|&at| at as usize) {
            let before = if at > next { state.next(Class::Data) } else { state };
            state = before.next(self.class(bytes[at]));
            visit(at, before, state);
            next = at + 1;
        }
        if bytes.len() > next { state.next(Class::Data) } else { state }
    }
}
