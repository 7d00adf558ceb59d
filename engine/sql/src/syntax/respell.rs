//! Rewrites the few forms of Flink's SQL for which sqlparser has no hook into forms that it reads.

use freshet_core::Result;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Located;
use super::cursor::is_word;
use super::tokens::located;
use super::variables::substitute;
use crate::Script;

/// The name of the `DEFINE` that holds a pattern's `WITHIN` interval. No variable can have it.
pub const WITHIN: &str = "";

/// The table function that gives its subquery's rows, where sqlparser takes only a name.
pub const ROWS_OF: &str = "ROWS OF";

/// Words that end a list of `VALUES`.
const AFTER_VALUES: [&str; 7] = ["UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT", "OFFSET", "FETCH"];

struct Speller<'a> {
    script: &'a Script,
    rest: &'a [TokenWithSpan],
    written: Vec<TokenWithSpan>,
    /// The positions in `written` of the brackets that are open.
    open: Vec<usize>,
    /// That of the bracket that was closed last.
    closed: usize,
    /// For each list of `VALUES` without brackets that is being read, how many brackets were open before it.
    bare_lists: Vec<usize>,
}

/// The last of the tokens marks the end.
pub fn respell(script: &Script, tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>> {
    let mut speller = Speller {
        script,
        rest: tokens,
        written: Vec::new(),
        open: Vec::new(),
        closed: 0,
        bare_lists: Vec::new(),
    };
    while let [next, rest @ ..] = speller.rest {
        speller.rest = rest;
        speller.take(next)?;
    }
    Ok(speller.written)
}

impl<'a> Speller<'a> {
    fn take(&mut self, next: &TokenWithSpan) -> Result<()> {
        let is = |word| is_word(&next.token, word);
        let starts_statement = self.written.last().is_none_or(|last| last.token == Token::SemiColon);
        let in_bare_list = self.bare_lists.last() == Some(&self.open.len());
        let ends_list = matches!(next.token, Token::RParen | Token::SemiColon | Token::EOF)
            || AFTER_VALUES.into_iter().any(is);
        if in_bare_list && (ends_list || next.token == Token::Comma) {
            self.write(Token::RParen, next);
            self.bare_lists.pop_if(|_| ends_list);
        }
        match &next.token {
            Token::LParen | Token::LBracket => self.open.push(self.written.len()),
            Token::RParen | Token::RBracket => self.closed = self.open.pop().unwrap_or(0),
            Token::SingleQuotedString(more) if self.continues_string(more, next) => return Ok(()),
            _ if is("WITHIN") && self.sees("INTERVAL") => {
                self.within(next);
                return Ok(());
            }
            _ if is("MATCH_RECOGNIZE") => self.name_subquery(next),
            _ => {}
        }
        self.written.push(next.clone());
        if (in_bare_list && next.token == Token::Comma) || (is("VALUES") && self.sees_bare_value()) {
            self.bare_lists.extend((!in_bare_list).then_some(self.open.len()));
            self.write(Token::LParen, next);
        } else if is("TO")
            && self.wrote(2, "SKIP")
            && !["NEXT", "FIRST", "LAST"].into_iter().any(|word| self.sees(word))
        {
            self.write(Token::make_keyword("LAST"), next);
        } else if starts_statement
            && (is("SET") || is("RESET"))
            && matches!(self.rest[0].token, Token::Word(_))
        {
            self.quote_until(|token| *token == Token::Eq)?;
            if let [equals @ TokenWithSpan { token: Token::Eq, .. }, rest @ ..] = self.rest {
                self.written.push(equals.clone());
                self.rest = rest;
                self.quote_until(|_| false)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, token: Token, place: &TokenWithSpan) {
        self.written.push(TokenWithSpan::new(token, place.span));
    }

    fn sees(&self, word: &str) -> bool {
        self.rest.first().is_some_and(|next| is_word(&next.token, word))
    }

    /// Whether this word was written so many tokens back.
    fn wrote(&self, back: usize, word: &str) -> bool {
        self.written.iter().nth_back(back - 1).is_some_and(|token| is_word(&token.token, word))
    }

    fn sees_bare_value(&self) -> bool {
        let is_a_name = self.written.iter().nth_back(1).is_some_and(|before| before.token == Token::Period);
        !is_a_name && self.rest[0].token != Token::LParen && !self.sees("ROW")
    }

    /// Joins a string to one that ended the line before, unless it is a key whose comma was forgotten.
    fn continues_string(&mut self, more: &str, next: &TokenWithSpan) -> bool {
        let Some(last) = self.written.last_mut().filter(|_| self.rest[0].token != Token::Eq) else {
            return false;
        };
        let between = self.script.sql.get(last.bytes().end..next.bytes().start).unwrap_or_default();
        let (Token::SingleQuotedString(text), true) = (&mut last.token, between.contains('\n')) else {
            return false;
        };
        text.push_str(more);
        last.span = last.span.union(&next.span);
        true
    }

    /// `WITHIN interval DEFINE` becomes `DEFINE name AS interval,`.
    fn within(&mut self, word: &TokenWithSpan) {
        let length = self.rest.iter().take(16).position(|token| is_word(&token.token, "DEFINE"));
        let Some(length) = length else { return self.written.push(word.clone()) };
        for token in
            [Token::make_keyword("DEFINE"), Token::make_word(WITHIN, Some('`')), Token::make_keyword("AS")]
        {
            self.write(token, word);
        }
        self.written.extend_from_slice(&self.rest[..length]);
        self.write(Token::Comma, word);
        self.rest = &self.rest[length + 1..];
    }

    /// Makes a table function of a subquery that has just been written, perhaps with an alias.
    fn name_subquery(&mut self, place: &TokenWithSpan) {
        let alias_length = if self.wrote(2, "AS") {
            2
        } else {
            usize::from(self.written.last().is_some_and(|last| matches!(last.token, Token::Word(_))))
        };
        let end = self.written.len() - alias_length;
        let follows_keyword = |before: &TokenWithSpan| {
            is_word(&before.token, "FROM") || is_word(&before.token, "JOIN") || before.token == Token::Comma
        };
        if self.written[..end].last().is_some_and(|last| last.token == Token::RParen)
            && self.written[..self.closed].last().is_some_and(follows_keyword)
        {
            self.written.insert(end, TokenWithSpan::new(Token::RParen, place.span));
            let start = self.written[self.closed].span;
            let opening = [Token::make_word(ROWS_OF, Some('`')), Token::LParen]
                .map(|token| TokenWithSpan::new(token, start));
            self.written.splice(self.closed..self.closed, opening);
        }
    }

    /// Makes one string of the text from here to the token that `ends` it, or to the end of the statement.
    fn quote_until(&mut self, ends: impl Fn(&Token) -> bool) -> Result<()> {
        let length = self
            .rest
            .iter()
            .take_while(|each| !ends(&each.token) && !matches!(each.token, Token::SemiColon | Token::EOF))
            .count();
        let words: &'a [TokenWithSpan];
        (words, self.rest) = self.rest.split_at(length);
        match words {
            [] | [TokenWithSpan { token: Token::SingleQuotedString(_), .. }] => {
                self.written.extend_from_slice(words)
            }
            _ => {
                let text = substitute(&self.script.sql[words.bytes()], &self.script.variables)?;
                self.written
                    .push(TokenWithSpan::new(Token::SingleQuotedString(text), located(words.bytes())));
            }
        }
        Ok(())
    }
}
