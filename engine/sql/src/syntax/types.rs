//! Reads Flink's type names.

use std::ops::RangeInclusive;

use freshet_core::{Field, MAX_LENGTH, MAX_TYPE_DEPTH, Opaque, Type, TypeKind};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parse};
use super::parse::identifier;

/// A longer spelling comes before any that it starts with.
const NAMES: &[&str] = &[
    "STRING",
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "INTEGER",
    "BIGINT",
    "FLOAT",
    "REAL",
    "DOUBLE PRECISION",
    "DOUBLE",
    "DECIMAL",
    "DEC",
    "NUMERIC",
    "VARCHAR",
    "CHAR VARYING",
    "CHARACTER VARYING",
    "CHAR",
    "CHARACTER",
    "BYTES",
    "VARBINARY",
    "BINARY VARYING",
    "BINARY",
    "DATE",
    "TIME",
    "TIMESTAMP",
    "TIMESTAMP_LTZ",
    "INTERVAL",
    "ARRAY",
    "MULTISET",
    "MAP",
    "ROW",
    "STRUCTURED",
    "BITMAP",
    "VARIANT",
];

pub fn data_type(parser: &mut Parser) -> Parse<Type> {
    nested_type(parser, 0)
}

fn nested_type(parser: &mut Parser, mut depth: usize) -> Parse<Type> {
    depth = deeper(parser, depth)?;
    let mut kind = kind(parser, depth)?;
    loop {
        let ty = Type { kind, nullable: parser.take_any(&["NOT NULL", "NULL"]) != Some("NOT NULL") };
        kind = match parser.take_any(&["ARRAY", "MULTISET"]) {
            Some("ARRAY") => TypeKind::Array(ty.into()),
            Some(_) => TypeKind::Multiset(ty.into()),
            None => return Ok(ty),
        };
        depth = deeper(parser, depth)?;
    }
}

fn deeper(parser: &mut Parser, depth: usize) -> Parse<usize> {
    if depth < MAX_TYPE_DEPTH {
        return Ok(depth + 1);
    }
    parser.refuse(&format!("the type nests more than {MAX_TYPE_DEPTH} levels deep"), "flatten it")
}

fn kind(parser: &mut Parser, depth: usize) -> Parse<TypeKind> {
    let Some(name) = parser.take_any(NAMES) else {
        let found = &parser.peek_token_ref().token;
        let nearest = super::slips::foreign_type(found)
            .or_else(|| freshet_core::did_you_mean(&found.to_string(), NAMES));
        let hint =
            nearest.as_deref().unwrap_or("the types include STRING, INT, BIGINT, DOUBLE and TIMESTAMP(3)");
        return parser.refuse("syntax error: expected a type", hint);
    };
    let length =
        |parser: &mut Parser, default| parameter(parser, 1..=MAX_LENGTH).map(|n| n.unwrap_or(default));
    Ok(match name {
        "STRING" => TypeKind::STRING,
        "BYTES" => TypeKind::BYTES,
        "BOOLEAN" => TypeKind::Boolean,
        "TINYINT" => TypeKind::TinyInt,
        "SMALLINT" => TypeKind::SmallInt,
        "INT" | "INTEGER" => TypeKind::Int,
        "BIGINT" => TypeKind::BigInt,
        "FLOAT" | "REAL" => TypeKind::Float,
        "DOUBLE" | "DOUBLE PRECISION" => TypeKind::Double,
        "DECIMAL" | "DEC" | "NUMERIC" => decimal(parser)?,
        "CHAR" | "CHARACTER" => TypeKind::Char(length(parser, 1)?),
        "VARCHAR" | "CHAR VARYING" | "CHARACTER VARYING" => TypeKind::VarChar(length(parser, MAX_LENGTH)?),
        "BINARY" => TypeKind::Binary(length(parser, 1)?),
        "VARBINARY" | "BINARY VARYING" => TypeKind::VarBinary(length(parser, MAX_LENGTH)?),
        "DATE" => TypeKind::Date,
        "TIME" | "TIMESTAMP" | "TIMESTAMP_LTZ" => time(parser, name)?,
        "INTERVAL" => match interval_units(parser)?.0 {
            "YEAR" | "QUARTER" | "MONTH" => TypeKind::IntervalMonths,
            _ => TypeKind::IntervalMillis,
        },
        "ROW" if parser.consume_token(&Token::LParen) => row(parser, depth, &Token::RParen)?,
        "ROW" | "STRUCTURED" => {
            parser.expect_token(&Token::Lt)?;
            if name == "STRUCTURED" {
                parser.string()?;
                parser.expect_token(&Token::Comma)?;
            }
            row(parser, depth, &Token::Gt)?
        }
        "BITMAP" => Opaque::Bitmap.kind(),
        "VARIANT" => Opaque::Variant.kind(),
        _ => collection(parser, name, depth)?,
    })
}

fn parameter(parser: &mut Parser, allowed: RangeInclusive<u32>) -> Parse<Option<u32>> {
    if !parser.consume_token(&Token::LParen) {
        return Ok(None);
    }
    let number = parser.number_in(allowed)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Some(number))
}

fn decimal(parser: &mut Parser) -> Parse<TypeKind> {
    let (mut precision, mut scale) = (10, 0);
    if parser.consume_token(&Token::LParen) {
        precision = parser.number_in(1..=38)?;
        if parser.consume_token(&Token::Comma) {
            scale = parser.number_in(0..=precision)?;
        }
        parser.expect_token(&Token::RParen)?;
    }
    Ok(TypeKind::Decimal { precision: precision as u8, scale: scale as u8 })
}

fn time(parser: &mut Parser, name: &str) -> Parse<TypeKind> {
    let precision = parameter(parser, 0..=9)?.map(|precision| precision as u8);
    parser.take("WITHOUT TIME ZONE");
    if parser.sees("WITH TIME ZONE") {
        return parser.refuse("Flink has no type WITH TIME ZONE", "use TIMESTAMP_LTZ");
    }
    Ok(match name {
        "TIME" => TypeKind::Time(precision.unwrap_or(0)),
        "TIMESTAMP" if !parser.take("WITH LOCAL TIME ZONE") => TypeKind::Timestamp(precision.unwrap_or(6)),
        _ => TypeKind::TimestampLtz(precision.unwrap_or(6)),
    })
}

/// `DAY(3) TO SECOND`, as its first and last unit. A precision only bounds a literal's digits, so it is dropped.
pub fn interval_units(parser: &mut Parser) -> Parse<(&'static str, Option<&'static str>)> {
    let first = interval_unit(parser)?;
    Ok((first, parser.take("TO").then(|| interval_unit(parser)).transpose()?))
}

fn interval_unit(parser: &mut Parser) -> Parse<&'static str> {
    const UNITS: [&str; 8] = ["YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND"];
    let unit = UNITS.into_iter().find(|unit| parser.take(&format!("{unit}S")));
    let unit = unit.map_or_else(|| parser.require_any(&UNITS), Ok)?;
    if parser.sees_token(&Token::LParen) {
        parser.list(|parser| parser.number_in(0..=10))?;
    }
    Ok(unit)
}

/// The fields, and the bracket after them.
fn row(parser: &mut Parser, depth: usize, close: &Token) -> Parse<TypeKind> {
    let mut names = std::collections::HashSet::new();
    let field = |parser: &mut Parser| {
        let name = identifier(parser)?.value;
        if !names.insert(name.clone()) {
            parser.prev_token();
            return parser.refuse(&format!("the field '{name}' is named twice"), "rename one of them");
        }
        let ty = nested_type(parser, depth)?;
        if matches!(parser.peek_token_ref().token, Token::SingleQuotedString(_)) {
            parser.advance_token();
        }
        super::ddl::skip_comment(parser)?;
        Ok(Field::new(name, ty))
    };
    let fields = parser.parse_comma_separated0(field, close.clone())?;
    if fields.is_empty() {
        return parser.wanted("a field");
    }
    if !parser.consume_token(close) {
        return parser.wanted(&format!("',' or '{close}'"));
    }
    Ok(TypeKind::Row(fields.into()))
}

fn collection(parser: &mut Parser, name: &str, depth: usize) -> Parse<TypeKind> {
    parser.expect_token(&Token::Lt)?;
    let first = nested_type(parser, depth)?.into();
    let kind = match name {
        "ARRAY" => TypeKind::Array(first),
        "MULTISET" => TypeKind::Multiset(first),
        _ => {
            parser.expect_token(&Token::Comma)?;
            TypeKind::Map(first, nested_type(parser, depth)?.into())
        }
    };
    parser.expect_token(&Token::Gt)?;
    Ok(kind)
}
