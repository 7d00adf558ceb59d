//! Whole queries: `WITH`, `VALUES`, and the clauses that follow any body.

use freshet_core::{Error, Field, Result, Type};
use freshet_functions::{Expr, common_type};
use sqlparser::ast::{self, Query, SetExpr, TableAlias, With};

use super::order::order_keys;
use super::{Binder, Relation, Scope, at};
use crate::errors::{refuse_repeats, too_deep, unsupported};
use crate::limits;
use crate::ops::Values;
use crate::syntax::Located;

/// What a query's rows are for, which decides whether an aggregate of no rows must give one.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Table,
    /// `EXISTS`, `IN` and their like.
    Test,
    /// A scalar subquery, for which no row is as good as NULL.
    Value,
}

impl Binder<'_> {
    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        self.query_for(query, Use::Table)
    }

    pub(super) fn query_for(&mut self, query: &Query, purpose: Use) -> Result<Relation> {
        let outer_queries = self.named_queries.len();
        self.query_depth += 1;
        let bound = match self.query_depth {
            ..=limits::NESTING => self.query_clauses(query, purpose),
            _ => Err(too_deep("the query, with its views,", limits::NESTING)),
        };
        self.query_depth -= 1;
        self.named_queries.truncate(outer_queries);
        bound.and_then(|relation| self.check_size(&relation).map(|()| relation)).map_err(at(query))
    }

    fn query_clauses(&mut self, query: &Query, purpose: Use) -> Result<Relation> {
        if !query.locks.is_empty() || query.for_clause.is_some() {
            return Err(unsupported("FOR after a query"));
        }
        query.with.iter().try_for_each(|with| self.with(with))?;
        let keys = order_keys(query)?;
        let (rows, columns) = if let SetExpr::Select(select) = &*query.body {
            self.select(select, keys, purpose)?
        } else {
            let mut rows = self.body(&query.body)?;
            let mut scope = self.scope_of(&rows, Vec::new());
            let items = scope.star();
            let exprs = keys
                .iter()
                .map(|key| self.order_expr(&key.expr, &items, &mut scope))
                .collect::<Result<Vec<_>>>()?;
            let columns = self.graph.extend(&mut rows.id, &exprs);
            (rows, columns)
        };
        self.order(rows, &columns, query)
    }

    fn with(&mut self, with: &With) -> Result<()> {
        if with.recursive {
            return Err(unsupported("WITH RECURSIVE").at(with.with_token.0.bytes()));
        }
        refuse_repeats("query", with.cte_tables.iter().map(|named| &named.alias.name))?;
        for named in &with.cte_tables {
            let relation = aliased(self.query(&named.query)?, &named.alias)?;
            self.graph.shared.insert(relation.id);
            self.named_queries.push((named.alias.name.value.clone(), relation));
        }
        Ok(())
    }

    pub(super) fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        let bound = match body {
            SetExpr::Select(select) => self.select(select, &[], Use::Table).map(|(rows, _)| rows),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { .. } => self.set_operation(body),
            SetExpr::Table(table) => {
                let name: Vec<_> = table.schema_name.iter().chain(&table.table_name).cloned().collect();
                self.named(&name).map(|(rows, _)| rows)
            }
            _ => Err(unsupported("this kind of query")),
        };
        bound.and_then(|relation| self.check_size(&relation).map(|()| relation)).map_err(at(body))
    }

    fn values(&mut self, values: &ast::Values) -> Result<Relation> {
        let width = values.rows[0].content.len();
        let mut rows = Vec::new();
        for row in &values.rows {
            if row.content.len() != width {
                let message = format!("this row has {} values, but the first has {width}", row.content.len());
                return Err(Error::user(message)
                    .at(row.opening_token.0.bytes().start..row.closing_token.0.bytes().end));
            }
            rows.push(self.exprs(&row.content, &mut Scope::default())?);
        }
        let names: Vec<_> = (0..width).map(unnamed_column).collect();
        let mut fields = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let ty = column_type(name, rows.iter().map(|row| row[index].ty()))?;
            for row in &mut rows {
                row[index] = self.builder.assign(row[index].clone(), &ty.kind)?;
            }
            fields.push(Field::new(name, ty));
        }
        Ok(Relation::new(
            self.graph.add(Values { rows: rows.into(), fields, is_report: false }, Vec::new()),
            names,
        ))
    }

    /// What a `SELECT` without `FROM` selects from.
    pub(super) fn one_empty_row(&mut self) -> Relation {
        let rows: [Vec<Expr>; 1] = [Vec::new()];
        Relation::new(
            self.graph.add(Values { rows: rows.into(), fields: Vec::new(), is_report: false }, Vec::new()),
            Vec::new(),
        )
    }
}

pub fn unnamed_column(position: usize) -> String {
    format!("EXPR${position}")
}

pub fn aliased(relation: Relation, alias: &TableAlias) -> Result<Relation> {
    if alias.columns.iter().any(|column| column.data_type.is_some()) {
        return Err(unsupported("a type in a list of aliases").at(alias.name.bytes()));
    }
    relation.renamed(&alias.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>())
}

pub fn column_type<'t>(name: &str, types: impl Iterator<Item = &'t Type>) -> Result<Type> {
    common_type(types).map_err(|error| error.within(format_args!("column '{name}'")))
}
