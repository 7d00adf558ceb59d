//! `/*+ ... */` hints.

use std::cell::Cell;
use std::collections::BTreeMap;

use freshet_core::{Error, Result};
use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parse};
use super::dialect::Flink;
use super::tokens::{self, HintComment};
use super::{Located, Property, Span, ddl};
use crate::Script;
use crate::errors::unsupported;

/// The `OPTIONS` hints, by the end of the token that each follows.
pub struct Hints(BTreeMap<usize, OptionsHint>);

struct OptionsHint {
    options: Vec<Property>,
    span: Span,
    is_used: Cell<bool>,
}

impl Hints {
    pub(super) fn read(script: &Script, comments: &[HintComment], notices: &mut Vec<String>) -> Result<Self> {
        let mut hints = BTreeMap::new();
        for comment in comments {
            let (tokens, _) = tokens::read(script, comment.text.clone())?;
            for (name, options) in super::run(&Flink::default(), &tokens, hint_list)? {
                match name.value.to_uppercase().as_str() {
                    "OPTIONS" => {
                        let empty =
                            OptionsHint { options: Vec::new(), span: name.bytes(), is_used: false.into() };
                        hints.entry(comment.follows).or_insert(empty).options.extend(options);
                    }
                    "STATE_TTL" => return Err(unsupported("the hint STATE_TTL").at(name.bytes())),
                    other => notices.push(format!("the hint {other} has no effect")),
                }
            }
        }
        Ok(Self(hints))
    }

    /// The options given just after a table's name.
    pub fn options_after(&self, table: &[Ident]) -> &[Property] {
        self.0.get(&table.bytes().end).map_or(&[], |hint| {
            hint.is_used.set(true);
            &hint.options
        })
    }

    pub fn refuse_unused(&self) -> Result<()> {
        self.0.values().find(|hint| !hint.is_used.get()).map_or(Ok(()), |hint| {
            let remedy = "put it straight after the name of a table, before any alias; views take no options";
            Err(Error::user("this OPTIONS hint applies to no table").with_hint(remedy).at(hint.span.clone()))
        })
    }
}

fn hint_list(parser: &mut Parser) -> Parse<Vec<(Ident, Vec<Property>)>> {
    let hints = parser.parse_comma_separated(hint)?;
    if parser.sees_token(&Token::EOF) { Ok(hints) } else { parser.wanted("the end of the hint") }
}

fn hint(parser: &mut Parser) -> Parse<(Ident, Vec<Property>)> {
    let is_options = parser.sees("OPTIONS");
    let name = parser.parse_identifier()?;
    if is_options {
        return Ok((name, ddl::properties(parser)?));
    }
    if parser.sees_token(&Token::LParen) {
        parser.list(Parser::parse_expr)?;
    }
    Ok((name, Vec::new()))
}
