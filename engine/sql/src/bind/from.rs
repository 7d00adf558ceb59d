//! The `FROM` clause.

use freshet_core::Result;
use sqlparser::ast::{self, Ident, TableAlias, TableFactor, TableWithJoins};

use super::query::aliased;
use super::{Binder, Relation, Scope, at};
use crate::catalog::{Object, Path, View};
use crate::errors::unsupported;
use crate::logical::RelId;
use crate::syntax::{Located, arguments, idents};

impl Binder<'_> {
    pub(super) fn from(&mut self, tables: &[TableWithJoins]) -> Result<(RelId, Scope)> {
        let (relation, qualifier) = match tables {
            [] => (self.one_empty_row(), Vec::new()),
            [only] => self.joined(only)?,
            [_, second, ..] => return Err(at(&second.relation)(unsupported("JOIN"))),
        };
        Ok((relation.id, self.scope_of(&relation, qualifier)))
    }

    pub(super) fn scope_of(&self, relation: &Relation, qualifier: Vec<String>) -> Scope {
        let mut scope = Scope::default();
        let columns = (0..).map(|index| self.graph[relation.id].column(index));
        scope.add_table(qualifier, relation.names.iter().cloned().zip(columns));
        scope
    }

    fn joined(&mut self, table: &TableWithJoins) -> Result<(Relation, Vec<String>)> {
        match table.joins.first() {
            Some(join) => Err(at(&join.relation)(unsupported("JOIN"))),
            None => self.factor(&table.relation).map_err(at(&table.relation)),
        }
    }

    /// The relation, and the name that may qualify its columns.
    fn factor(&mut self, factor: &TableFactor) -> Result<(Relation, Vec<String>)> {
        let ((relation, qualifier), alias): (_, &Option<TableAlias>) = match factor {
            TableFactor::Table { version: Some(_), .. } => return Err(unsupported("FOR SYSTEM_TIME AS OF")),
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                return Err(unsupported("TABLESAMPLE"));
            }
            TableFactor::Table { with_hints, with_ordinality, .. }
                if *with_ordinality || !with_hints.is_empty() =>
            {
                return Err(unsupported("WITH after a table")
                    .with_hint("give options as /*+ OPTIONS('key' = 'value') */"));
            }
            TableFactor::Table { name, alias, args: None, .. } => (self.named(&idents(name))?, alias),
            TableFactor::Table { name, alias, args: Some(args), .. } => {
                ((self.table_function(&idents(name), &args.args)?, Vec::new()), alias)
            }
            TableFactor::TableFunction { expr: ast::Expr::Function(call), alias } => {
                ((self.table_function(&idents(&call.name), arguments(call))?, Vec::new()), alias)
            }
            TableFactor::Derived { lateral: false, subquery, alias, .. } => {
                ((self.query(subquery)?, Vec::new()), alias)
            }
            TableFactor::Derived { .. } | TableFactor::Function { .. } => return Err(unsupported("LATERAL")),
            TableFactor::NestedJoin { .. } => return Err(unsupported("JOIN")),
            TableFactor::MatchRecognize { .. } => return Err(unsupported("MATCH_RECOGNIZE")),
            _ => return Err(unsupported("this kind of table")),
        };
        match alias {
            Some(alias) => Ok((aliased(relation, alias)?, vec![alias.name.value.clone()])),
            None => Ok((relation, qualifier)),
        }
    }

    /// A `WITH` query, a view or a table, and its full name.
    pub(super) fn named(&mut self, name: &[Ident]) -> Result<(Relation, Vec<String>)> {
        if let [only] = name
            && let Some((name, relation)) = self.named_queries.iter().rfind(|(name, _)| *name == only.value)
        {
            return Ok((relation.clone(), vec![name.clone()]));
        }
        let (path, object) = self.context.catalog.find(name, &self.database)?;
        let relation = match object {
            Object::Table(body) => self.scan(&path, body, self.context.annotations.hints.options_after(name)),
            Object::View(view) => self.shared_view(&path, view),
        };
        Ok((relation.map_err(|error| error.at(name.bytes()))?, path.parts()))
    }

    fn shared_view(&mut self, path: &Path, view: &View) -> Result<Relation> {
        if let Some(bound) = self.views.get(path) {
            return Ok(bound.clone());
        }
        let bound = self.view(view)?;
        self.views.insert(path.clone(), bound.clone());
        Ok(bound)
    }

    /// A view sees none of the names round the place where it is used.
    pub fn view(&mut self, view: &View) -> Result<Relation> {
        let named_queries = std::mem::take(&mut self.named_queries);
        let database = std::mem::replace(&mut self.database, view.database.clone());
        let bound = self.query(&view.query);
        (self.named_queries, self.database) = (named_queries, database);
        let bound = bound?.renamed(&view.columns)?;
        Ok(Relation { names: bound.unique_names(), ..bound })
    }
}
