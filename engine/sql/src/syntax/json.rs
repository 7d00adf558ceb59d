//! The clauses of the JSON functions, as plain arguments with every default filled in.

use freshet_core::{Type, TypeKind};
use sqlparser::ast::{Expr, Function, Value, WindowType};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parse};
use super::tree::{call, text};
use super::types::data_type;

/// `JSON_EXISTS`, `JSON_VALUE` or `JSON_QUERY`. The binder puts the `returning` type in the third place.
pub fn query(parser: &mut Parser, name: &str, returning: impl FnOnce(Type)) -> Parse<Vec<Expr>> {
    let mut args = vec![parser.parse_expr()?];
    parser.expect_token(&Token::Comma)?;
    args.push(parser.parse_expr()?);
    if name == "JSON_EXISTS" {
        if let Some(behaviour) = parser.take_any(&["TRUE", "FALSE", "UNKNOWN", "ERROR"]) {
            parser.require("ON ERROR")?;
            args.push(text(behaviour));
        }
        return Ok(args);
    }
    returning(if parser.take("RETURNING") { data_type(parser)? } else { TypeKind::STRING.nullable() });
    let is_value = name == "JSON_VALUE";
    if !is_value {
        args.push(text(wrapper(parser)?));
    }
    let choices: &[_] = if is_value {
        &["NULL", "ERROR", "DEFAULT"]
    } else {
        &["NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"]
    };
    let null = || Expr::value(Value::Null);
    let mut behaviours = [("NULL", null()), ("NULL", null())];
    while let Some(behaviour) = parser.take_any(choices) {
        let default = if behaviour == "DEFAULT" { parser.parse_expr()? } else { null() };
        let is_on_error = parser.require_any(&["ON EMPTY", "ON ERROR"])? == "ON ERROR";
        behaviours[usize::from(is_on_error)] = (behaviour, default);
    }
    for (behaviour, default) in behaviours {
        args.push(text(behaviour));
        args.extend(is_value.then_some(default));
    }
    Ok(args)
}

fn wrapper(parser: &mut Parser) -> Parse<&'static str> {
    let wrapper = match parser.take_any(&["WITHOUT", "WITH CONDITIONAL", "WITH UNCONDITIONAL", "WITH"]) {
        None => return Ok("WITHOUT"),
        Some("WITHOUT") => "WITHOUT",
        Some("WITH CONDITIONAL") => "CONDITIONAL",
        Some(_) => "UNCONDITIONAL",
    };
    parser.require_any(&["ARRAY WRAPPER", "WRAPPER"])?;
    Ok(wrapper)
}

/// Such a call with the clauses that may follow an aggregate.
pub fn aggregate(parser: &mut Parser, name: &str, args: Vec<Expr>, start: usize) -> Parse<Expr> {
    let mut filter = None;
    if parser.take("FILTER") {
        parser.expect_token(&Token::LParen)?;
        parser.require("WHERE")?;
        filter = Some(parser.parse_expr()?.into());
        parser.expect_token(&Token::RParen)?;
    }
    let over = match parser.take("OVER").then(|| parser.consume_token(&Token::LParen)) {
        Some(true) => Some(WindowType::WindowSpec(parser.parse_window_spec()?)),
        Some(false) => Some(WindowType::NamedWindow(parser.parse_identifier()?)),
        None => None,
    };
    Ok(match call(name, args, parser.since(start)) {
        Expr::Function(function) => Expr::Function(Function { filter, over, ..function }),
        other => other,
    })
}

/// `JSON_OBJECT` or `JSON_ARRAY`: what becomes of a NULL, then the items.
pub fn constructor(parser: &mut Parser, is_object: bool) -> Parse<Vec<Expr>> {
    let mut args = Vec::new();
    let mut has_more =
        !(parser.sees_token(&Token::RParen) || parser.sees("NULL ON NULL") || parser.sees("ABSENT ON NULL"));
    while has_more {
        if is_object {
            if !parser.sees("KEY VALUE") {
                parser.take("KEY");
            }
            args.push(parser.parse_expr()?);
            if !parser.consume_token(&Token::Colon) {
                parser.require("VALUE")?;
            }
        }
        args.push(parser.parse_expr()?);
        has_more = parser.consume_token(&Token::Comma);
    }
    let keeps_nulls = parser
        .take_any(&["NULL ON NULL", "ABSENT ON NULL"])
        .map_or(is_object, |given| given == "NULL ON NULL");
    args.insert(0, text(if keeps_nulls { "NULL" } else { "ABSENT" }));
    Ok(args)
}
