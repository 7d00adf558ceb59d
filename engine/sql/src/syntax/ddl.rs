//! Reads Flink's `CREATE`, `DROP` and `ALTER`.

use sqlparser::ast::Ident;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parse};
use super::parse::{identifier, name, property};
use super::statement::*;
use super::types::data_type;

pub fn create(parser: &mut Parser) -> Parse<Statement> {
    let temporary = parser.take("TEMPORARY");
    let kind = object_kind(parser, &["TABLE", "VIEW", "DATABASE"])?;
    let creation = Creation { if_not_exists: parser.take("IF NOT EXISTS"), name: name(parser)?, temporary };
    if kind == "TABLE" {
        return create_table(parser, creation);
    }
    let columns = if kind == "VIEW" && parser.sees_token(&Token::LParen) {
        parser.list(identifier)?
    } else {
        Vec::new()
    };
    skip_comment(parser)?;
    if kind == "DATABASE" {
        return Ok(Statement::Define(Definition::Database(creation)));
    }
    parser.require("AS")?;
    Ok(Statement::Define(Definition::View { creation, columns, query: parser.parse_query()?.into() }))
}

fn object_kind(parser: &mut Parser, kinds: &[&'static str]) -> Parse<&'static str> {
    if parser.sees("FUNCTION") || parser.sees("SYSTEM FUNCTION") {
        let hint = "Freshet has no JVM; write the function's logic in SQL, perhaps as a view";
        return parser.refuse("user-defined functions are not supported", hint);
    }
    let others = ["CATALOG", "MATERIALIZED TABLE", "MODEL", "OR REPLACE", "OR ALTER"];
    match others.iter().find(|other| parser.sees(other)) {
        Some(other) => parser.refuse(&format!("{other} is not supported here"), "docs/sql.md lists what is"),
        None => parser.require_any(kinds),
    }
}

fn create_table(parser: &mut Parser, creation: Creation) -> Parse<Statement> {
    let mut elements = Elements::default();
    if parser.sees_token(&Token::LParen) {
        parser.list(|parser| element(parser, &mut elements, false))?;
    }
    skip_comment(parser)?;
    if parser.sees("DISTRIBUTED") {
        return parser
            .refuse("DISTRIBUTED is not supported", "no connector here has buckets; remove the clause");
    }
    let body = TableBody {
        columns: elements.columns.into_iter().map(|(column, _)| column).collect(),
        watermark: elements.watermark,
        primary_key: elements.primary_key,
        partition_by: if parser.take("PARTITIONED BY") { parser.list(identifier)? } else { Vec::new() },
        options: if parser.take("WITH") { properties(parser)? } else { Vec::new() },
    };
    if parser.take("AS") {
        return Ok(Statement::CreateTableAs(creation, body, parser.parse_query()?));
    }
    let like = parser.take("LIKE").then(|| like(parser)).transpose()?;
    Ok(Statement::Define(Definition::Table(creation, body, like)))
}

pub fn properties(parser: &mut Parser) -> Parse<Vec<Property>> {
    parser.list(property)
}

/// Comments are for the script's readers, and change nothing.
pub fn skip_comment(parser: &mut Parser) -> Parse<()> {
    if parser.take("COMMENT") {
        parser.string()?;
    }
    Ok(())
}

fn element(parser: &mut Parser, elements: &mut Elements, is_altering: bool) -> Parse<()> {
    if parser.sees("WATERMARK FOR") {
        if elements.watermark.is_some() {
            return parser.refuse("a table can have only one watermark", "remove one of them");
        }
        parser.require("WATERMARK FOR")?;
        let column = identifier(parser)?;
        parser.require("AS")?;
        elements.watermark = Some(WatermarkDefinition { column, expr: parser.parse_expr()?.into() });
        return Ok(());
    }
    if sees_constraint(parser) {
        return primary_key(parser, elements, None);
    }
    let column = ColumnDefinition { name: identifier(parser)?, kind: column_kind(parser)? };
    if sees_constraint(parser) {
        primary_key(parser, elements, Some(&column.name))?;
    }
    skip_comment(parser)?;
    let placement = match is_altering.then(|| parser.take_any(&["FIRST", "AFTER"])).flatten() {
        Some("FIRST") => Some(Placement::First),
        Some(_) => Some(Placement::After(identifier(parser)?)),
        None => None,
    };
    elements.columns.push((column, placement));
    Ok(())
}

fn column_kind(parser: &mut Parser) -> Parse<ColumnKind> {
    if parser.take("AS") {
        return Ok(ColumnKind::Computed(parser.parse_expr()?.into()));
    }
    let ty = data_type(parser)?;
    if !parser.take("METADATA") {
        return Ok(ColumnKind::Physical(ty));
    }
    let key = parser.take("FROM").then(|| parser.string()).transpose()?;
    Ok(ColumnKind::Metadata { ty, key, is_virtual: parser.take("VIRTUAL") })
}

fn sees_constraint(parser: &mut Parser) -> bool {
    ["CONSTRAINT", "PRIMARY KEY", "UNIQUE"].iter().any(|words| parser.sees(words))
}

/// `column` is the one that the constraint is written after, if any.
fn primary_key(parser: &mut Parser, elements: &mut Elements, column: Option<&Ident>) -> Parse<()> {
    if elements.primary_key.is_some() {
        return parser
            .refuse("a table can have only one primary key", "write PRIMARY KEY (a, b) NOT ENFORCED");
    }
    let constraint = parser.take("CONSTRAINT").then(|| identifier(parser)).transpose()?;
    parser.require("PRIMARY KEY")?;
    let columns = column.map_or_else(|| parser.list(identifier), |column| Ok(vec![column.clone()]))?;
    if !parser.take("NOT ENFORCED") {
        return parser
            .refuse("a primary key must be NOT ENFORCED", "add NOT ENFORCED: Freshet does not own the data");
    }
    elements.primary_key = Some(PrimaryKey { constraint, columns });
    Ok(())
}

fn like(parser: &mut Parser) -> Parse<Like> {
    const MERGES: [(&str, Merge); 3] = [
        ("INCLUDING", Merge::Including),
        ("EXCLUDING", Merge::Excluding),
        ("OVERWRITING", Merge::Overwriting),
    ];
    const FEATURES: [(&str, Option<Feature>); 7] = [
        ("ALL", None),
        ("CONSTRAINTS", Some(Feature::Constraints)),
        ("GENERATED", Some(Feature::Generated)),
        ("METADATA", Some(Feature::Metadata)),
        ("OPTIONS", Some(Feature::Options)),
        ("PARTITIONS", Some(Feature::Partitions)),
        ("WATERMARKS", Some(Feature::Watermarks)),
    ];
    let mut like = Like { table: name(parser)?, rules: Vec::new() };
    if parser.consume_token(&Token::LParen) {
        while !parser.consume_token(&Token::RParen) {
            like.rules.push((choice(parser, &MERGES)?, choice(parser, &FEATURES)?));
            let _ = parser.consume_token(&Token::Comma);
        }
    }
    Ok(like)
}

fn choice<T: Copy>(parser: &mut Parser, choices: &[(&str, T)]) -> Parse<T> {
    match choices.iter().find(|(word, _)| parser.take(word)) {
        Some((_, value)) => Ok(*value),
        None => parser.wanted(&choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or ")),
    }
}

pub fn drop(parser: &mut Parser) -> Parse<Definition> {
    let temporary = parser.take("TEMPORARY");
    let kind = object_kind(parser, &["TABLE", "VIEW", "DATABASE"])?;
    let (if_exists, name) = (parser.take("IF EXISTS"), name(parser)?);
    Ok(match kind {
        "TABLE" => Definition::Drop { kind: ObjectKind::Table, name, temporary, if_exists },
        "VIEW" => Definition::Drop { kind: ObjectKind::View, name, temporary, if_exists },
        _ => {
            let cascade = parser.take_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE");
            Definition::DropDatabase { name, if_exists, cascade }
        }
    })
}

pub fn alter(parser: &mut Parser) -> Parse<Definition> {
    object_kind(parser, &["TABLE"])?;
    let (if_exists, table) = (parser.take("IF EXISTS"), name(parser)?);
    let change =
        match parser.require_any(&["ADD", "MODIFY", "DROP", "RENAME TO", "RENAME", "SET", "RESET"])? {
            "ADD" => Alteration::Add(altered_elements(parser)?),
            "MODIFY" => Alteration::Modify(altered_elements(parser)?),
            "DROP" if parser.take("PRIMARY KEY") => Alteration::DropPrimaryKey(None),
            "DROP" if parser.take("CONSTRAINT") => Alteration::DropPrimaryKey(Some(identifier(parser)?)),
            "DROP" if parser.take("WATERMARK") => Alteration::DropWatermark,
            "DROP" => Alteration::DropColumns(one_or_list(parser, identifier)?),
            "RENAME TO" => Alteration::Rename(name(parser)?),
            "RENAME" => {
                let old = identifier(parser)?;
                parser.require("TO")?;
                Alteration::RenameColumn(old, identifier(parser)?)
            }
            "SET" => Alteration::Set(properties(parser)?),
            _ => Alteration::Reset(parser.list(Parser::string)?),
        };
    Ok(Definition::Alter { name: table, if_exists, change })
}

fn altered_elements(parser: &mut Parser) -> Parse<Elements> {
    let mut elements = Elements::default();
    one_or_list(parser, |parser| element(parser, &mut elements, true))?;
    Ok(elements)
}

fn one_or_list<'a, T>(
    parser: &mut Parser<'a>,
    mut item: impl FnMut(&mut Parser<'a>) -> Parse<T>,
) -> Parse<Vec<T>> {
    if parser.sees_token(&Token::LParen) { parser.list(item) } else { Ok(vec![item(parser)?]) }
}
