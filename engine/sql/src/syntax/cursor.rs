//! Small steps on sqlparser's parser, and the way back from its errors to ours.

use freshet_core::Error;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Located, Span, slips};
use crate::errors::too_deep;
use crate::limits;

pub type Parse<T> = Result<T, ParserError>;

/// How sqlparser puts a place in a message. Every token is on line 1; see [`super::tokens::located`].
const PLACE: &str = " at Line: 1, Column: ";
const HINT: &str = "\nhint: ";

/// Whether the token is this unquoted word, in any case. Many of Flink's words are not keywords of sqlparser.
pub fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(found) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

pub trait Cursor<'a> {
    fn parser(&mut self) -> &mut Parser<'a>;

    /// Whether these words, parted by spaces, come next.
    fn sees(&mut self, words: &str) -> bool {
        let parser = self.parser();
        words
            .split(' ')
            .enumerate()
            .all(|(ahead, word)| is_word(&parser.peek_nth_token_ref(ahead).token, word))
    }

    fn sees_token(&mut self, token: &Token) -> bool {
        self.parser().peek_token_ref().token == *token
    }

    fn take(&mut self, words: &str) -> bool {
        let found = self.sees(words);
        if found {
            words.split(' ').for_each(|_| self.parser().advance_token());
        }
        found
    }

    fn take_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.take(words))
    }

    fn require(&mut self, words: &str) -> Parse<()> {
        if self.take(words) { Ok(()) } else { self.wanted(words) }
    }

    fn require_any(&mut self, choices: &[&'static str]) -> Parse<&'static str> {
        self.take_any(choices).map_or_else(|| self.wanted(&format!("one of {}", choices.join(", "))), Ok)
    }

    fn wanted<T>(&mut self, what: &str) -> Parse<T> {
        let parser = self.parser();
        parser.expected_ref(what, parser.peek_token_ref())
    }

    /// An error at the next token.
    fn refuse<T>(&mut self, message: &str, hint: &str) -> Parse<T> {
        Err(ParserError::ParserError(format!("{message}{HINT}{hint}{PLACE}{}", self.here() + 1)))
    }

    fn string(&mut self) -> Parse<String> {
        let Token::SingleQuotedString(text) = self.parser().peek_token().token else {
            return self.wanted("a string in single quotes");
        };
        self.parser().advance_token();
        Ok(text)
    }

    fn number_in(&mut self, allowed: std::ops::RangeInclusive<u32>) -> Parse<u32> {
        if let Token::Number(digits, _) = &self.parser().peek_token_ref().token
            && let Some(number) = digits.parse().ok().filter(|number| allowed.contains(number))
        {
            self.parser().advance_token();
            return Ok(number);
        }
        self.wanted(&format!("a number from {} to {}", allowed.start(), allowed.end()))
    }

    /// `(item, ...)`, perhaps empty.
    fn list<T>(&mut self, item: impl FnMut(&mut Parser<'a>) -> Parse<T>) -> Parse<Vec<T>> {
        self.list_between(&Token::LParen, &Token::RParen, item)
    }

    fn list_between<T>(
        &mut self,
        open: &Token,
        close: &Token,
        item: impl FnMut(&mut Parser<'a>) -> Parse<T>,
    ) -> Parse<Vec<T>> {
        let parser = self.parser();
        parser.expect_token(open)?;
        let items = parser.parse_comma_separated0(item, close.clone())?;
        if parser.consume_token(close) { Ok(items) } else { self.wanted(&format!("',' or '{close}'")) }
    }

    /// The first byte of the next token.
    fn here(&mut self) -> usize {
        self.parser().peek_token_ref().bytes().start
    }

    /// From `start` to the end of the last token taken.
    fn since(&mut self, start: usize) -> Span {
        start..self.parser().get_current_token().bytes().end.max(start)
    }
}

impl<'a> Cursor<'a> for Parser<'a> {
    fn parser(&mut self) -> &mut Self {
        self
    }
}

/// Marks the token at fault, or failing that the one `reached`. It is never quoted, since it may be a secret.
pub fn explain(error: ParserError, tokens: &[TokenWithSpan], reached: usize) -> Error {
    let token = |index: usize| &tokens[index.min(tokens.len() - 1)];
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        return too_deep("the query", limits::NESTING).at(token(reached).bytes());
    };
    let place =
        text.rsplit_once(PLACE).and_then(|(text, column)| Some((text, column.parse::<usize>().ok()?)));
    let (text, index) = place.map_or((text.as_str(), reached), |(text, column)| {
        (text, tokens.partition_point(|token| token.bytes().start + 1 < column))
    });
    let (before, token) = (token(index.saturating_sub(1)), token(index));
    let error = match (text.strip_prefix("Expected"), text.split_once(HINT)) {
        (Some(rest), _) => {
            let wanted = rest.split(", found").next().unwrap_or(rest).trim_start_matches([':', ' ']);
            let ending = if token.token == Token::EOF { ", but the script ends" } else { "" };
            Error::user(format!("syntax error: expected {wanted}{ending}"))
        }
        (None, Some((message, hint))) => Error::user(message).with_hint(hint),
        (None, None) => Error::user(format!("syntax error: {text}")),
    };
    let wanted = error.message().strip_prefix("syntax error: expected ");
    let slip = wanted.and_then(|wanted| slips::hint(wanted, &before.token, &token.token));
    error.with_hint(slip).at(token.bytes())
}

/// The position of the token that the error marks, if that is the first word of a query in parentheses.
pub fn blamed_subquery(error: &Error, tokens: &[TokenWithSpan]) -> Option<usize> {
    let start = error.span()?.start;
    let index = tokens.partition_point(|token| token.bytes().start < start);
    let [open, first] = tokens.get(index.checked_sub(1)?..=index)? else { return None };
    (open.token == Token::LParen
        && super::dialect::QUERY_WORDS.iter().any(|word| is_word(&first.token, word)))
    .then_some(index)
}
