//! The names that an expression may use.

use std::collections::HashMap;
use std::ops::Range;

use freshet_core::{Error, Result, Type};
use freshet_functions::Expr;
use sqlparser::ast::Ident;

use super::group::BoundCall;
use crate::errors::unknown;
use crate::syntax::Located;

#[derive(Default)]
pub struct Scope {
    pub columns: Vec<(String, Expr)>,
    by_name: HashMap<String, Vec<usize>>,
    /// Each table's alias or full name, and its columns.
    tables: Vec<(Vec<String>, Range<usize>)>,
    /// Present where aggregates are allowed.
    pub aggregates: Option<Aggregates>,
}

/// The aggregate calls met so far. Each stands in expressions as a column beyond those of the input.
pub struct Aggregates {
    pub first_column: usize,
    pub calls: Vec<(BoundCall, Type)>,
    /// The time of the window that the rows are grouped by, if any.
    pub window_time: Option<Expr>,
}

impl Scope {
    pub fn add_table(&mut self, qualifier: Vec<String>, columns: impl IntoIterator<Item = (String, Expr)>) {
        let first = self.columns.len();
        for (name, expr) in columns {
            self.by_name.entry(name.clone()).or_default().push(self.columns.len());
            self.columns.push((name, expr));
        }
        self.tables.push((qualifier, first..self.columns.len()));
    }

    /// The columns of the table that this names.
    pub fn table(&self, name: &[Ident]) -> Option<Range<usize>> {
        let name: Vec<_> = name.iter().map(|part| part.value.clone()).collect();
        self.tables
            .iter()
            .find(|(qualifier, _)| qualifier.ends_with(&name))
            .map(|(_, columns)| columns.clone())
    }

    /// The column that `path` starts with, and the rest of the path, which names fields.
    pub fn resolve<'p>(&self, path: &'p [Ident]) -> Result<(Expr, &'p [Ident])> {
        let qualified =
            (1..path.len().min(4)).rev().find_map(|length| Some((length, self.table(&path[..length])?)));
        let unqualified = || Ok((self.column(&path[0], 0..self.columns.len())?, &path[1..]));
        match qualified {
            Some((length, columns)) => match self.column(&path[length], columns) {
                Ok(column) => Ok((column, &path[length + 1..])),
                Err(error) => unqualified().map_err(|_: Error| error),
            },
            None if path.len() > 1 && !self.by_name.contains_key(&path[0].value) => {
                let tables = self.tables.iter().filter_map(|(qualifier, _)| qualifier.last());
                Err(unknown("table", &path[0], tables.map(String::as_str)))
            }
            None => unqualified(),
        }
    }

    pub fn column(&self, name: &Ident, among: Range<usize>) -> Result<Expr> {
        let mut found =
            self.by_name.get(&name.value).into_iter().flatten().filter(|index| among.contains(index));
        match (found.next(), found.next()) {
            (Some(&index), None) => Ok(self.columns[index].1.clone()),
            (None, _) => {
                Err(unknown("column", name, self.columns[among].iter().map(|(name, _)| name.as_str())))
            }
            _ => Err(Error::user(format!("more than one column is named '{}'", name.value))
                .with_hint("put its table's name before it, or give the columns different names")
                .at(name.bytes())),
        }
    }
}
