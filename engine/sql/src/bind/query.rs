//! Whole queries: `WITH`, `UNION ALL` and `VALUES`.

use freshet_core::{Error, Field, Result, Type};
use freshet_functions::{Expr, common_type};
use sqlparser::ast::{OrderByKind, Query, SetExpr, SetOperator, SetQuantifier, TableAlias, Values, With};

use super::{Binder, Relation, Scope, at};
use crate::errors::{refuse_repeats, too_deep, unsupported};
use crate::limits;
use crate::logical::Op;
use crate::syntax::Located;

impl Binder<'_> {
    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        let outer_queries = self.named_queries.len();
        self.query_depth += 1;
        let bound = match self.query_depth {
            ..=limits::NESTING => self.query_clauses(query),
            _ => Err(too_deep("the query, with its views,", limits::NESTING)),
        };
        self.query_depth -= 1;
        self.named_queries.truncate(outer_queries);
        bound.and_then(|relation| self.check_size(relation)).map_err(at(query))
    }

    fn query_clauses(&mut self, query: &Query) -> Result<Relation> {
        if let Some(order) = &query.order_by {
            let error = unsupported("ORDER BY");
            return Err(match &order.kind {
                OrderByKind::Expressions(keys) if let Some(key) = keys.first() => at(&key.expr)(error),
                _ => error,
            });
        }
        if query.limit_clause.is_some() || query.fetch.is_some() {
            return Err(unsupported("LIMIT"));
        }
        if !query.locks.is_empty() || query.for_clause.is_some() {
            return Err(unsupported("FOR after a query"));
        }
        query.with.iter().try_for_each(|with| self.with(with))?;
        self.body(&query.body)
    }

    fn with(&mut self, with: &With) -> Result<()> {
        if with.recursive {
            return Err(unsupported("WITH RECURSIVE").at(with.with_token.0.bytes()));
        }
        refuse_repeats("query", with.cte_tables.iter().map(|named| &named.alias.name))?;
        for named in &with.cte_tables {
            let relation = aliased(self.query(&named.query)?, &named.alias)?;
            self.named_queries.push((named.alias.name.value.clone(), relation));
        }
        Ok(())
    }

    fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        let bound = match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { .. } => self.union(body),
            _ => Err(unsupported("this kind of query")),
        };
        bound.and_then(|relation| self.check_size(relation)).map_err(at(body))
    }

    fn union(&mut self, body: &SetExpr) -> Result<Relation> {
        let bodies = union_branches(body)?;
        let branches = bodies.iter().map(|body| self.body(body)).collect::<Result<Vec<_>>>()?;
        let names = branches[0].names.clone();
        if let Some((body, odd)) =
            bodies.iter().zip(&branches).find(|(_, branch)| branch.names.len() != names.len())
        {
            let message =
                format!("this query has {} columns, but the first has {}", odd.names.len(), names.len());
            return Err(at(*body)(Error::user(message)));
        }
        let type_at = |(index, name): (usize, &String)| {
            column_type(name, branches.iter().map(|branch| &self.graph[branch.id].columns[index].ty))
        };
        let types = names.iter().enumerate().map(type_at).collect::<Result<Vec<_>>>()?;
        let mut inputs = Vec::new();
        for branch in branches {
            let rel = &self.graph[branch.id];
            let widen = |(index, ty): (usize, &Type)| {
                Ok(rel.output(self.builder.assign(rel.column(index), &ty.kind)?))
            };
            let outputs = types.iter().enumerate().map(widen).collect::<Result<_>>()?;
            inputs.push(self.graph.calc(branch.id, None, outputs));
        }
        Ok(Relation { id: self.graph.add(Op::Union, inputs), names })
    }

    fn values(&mut self, values: &Values) -> Result<Relation> {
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
        Ok(Relation { id: self.graph.add(Op::Values(rows.into(), fields), Vec::new()), names })
    }

    /// What a `SELECT` without `FROM` selects from.
    pub(super) fn one_empty_row(&mut self) -> Relation {
        let rows: [Vec<Expr>; 1] = [Vec::new()];
        Relation { id: self.graph.add(Op::Values(rows.into(), Vec::new()), Vec::new()), names: Vec::new() }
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

fn union_branches(mut body: &SetExpr) -> Result<Vec<&SetExpr>> {
    let mut branches = Vec::new();
    while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
        match (op, set_quantifier) {
            (SetOperator::Union, SetQuantifier::All) => branches.push(&**right),
            (SetOperator::Union, _) => {
                let hint = "write UNION ALL, within a SELECT DISTINCT if rows may repeat";
                return Err(at(&**right)(unsupported("UNION without ALL").with_hint(hint)));
            }
            _ => return Err(at(&**right)(unsupported(op))),
        }
        body = left;
    }
    branches.push(body);
    branches.reverse();
    Ok(branches)
}

fn column_type<'t>(name: &str, types: impl Iterator<Item = &'t Type>) -> Result<Type> {
    common_type(types).map_err(|error| error.within(format_args!("column '{name}'")))
}
