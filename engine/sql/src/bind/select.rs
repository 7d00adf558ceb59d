//! `SELECT`: a filter, perhaps a grouping, and a projection.

use freshet_core::{Error, Result, TypeKind};
use freshet_functions::Expr;
use sqlparser::ast::{
    self, AccessExpr, Distinct, GroupByExpr, Select, SelectItem, SelectItemQualifiedWildcardKind,
};

use super::query::unnamed_column;
use super::scope::Aggregates;
use super::{Binder, Relation, Scope, at};
use crate::errors::unsupported;
use crate::logical::{RelId, TimeRole};
use crate::syntax::{CLOCKS, Located, function_name, idents};

/// A column of the result, with the syntax that asked for it.
struct Item<'q> {
    name: String,
    expr: Expr,
    syntax: Option<&'q ast::Expr>,
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &Select) -> Result<Relation> {
        let keys = supported_keys(select)?;
        let (mut input, mut scope) = self.from(&select.from)?;
        if let Some(condition) = &select.selection {
            let filter = self.condition("WHERE", condition, &mut scope)?;
            input = self.graph.calc(input, Some(filter), self.graph[input].pass_all());
        }
        let grouping = self.grouping(input, keys, &mut scope)?;

        scope.aggregates = Some(Aggregates {
            first_column: self.graph[input].columns.len(),
            calls: Vec::new(),
            window_time: grouping.window.as_ref().map(|window| window.bounds.time.clone()),
        });
        let mut items = Vec::new();
        for item in &select.projection {
            self.item(item, &mut scope, &mut items)?;
        }
        let mut having =
            select.having.as_ref().map(|having| self.condition("HAVING", having, &mut scope)).transpose()?;
        let calls = scope.aggregates.take().map(|found| found.calls).unwrap_or_default();

        if !keys.is_empty() || !calls.is_empty() || having.is_some() {
            let groups = self.aggregate(input, grouping, calls)?;
            for item in &mut items {
                item.expr = groups.translate(&item.expr, item.syntax, &scope)?;
            }
            having =
                having.map(|having| groups.translate(&having, select.having.as_ref(), &scope)).transpose()?;
            input = groups.id;
        }
        let (names, exprs): (Vec<_>, Vec<_>) = items.into_iter().map(|item| (item.name, item.expr)).unzip();
        let mut id = self.project(input, having, exprs);
        if select.distinct == Some(Distinct::Distinct) {
            id = self.distinct(id, names.len())?;
        }
        Ok(Relation { id, names })
    }

    /// A window's time goes along with its bounds, unseen, so that a later `GROUP BY` can close the window.
    fn project(&mut self, input: RelId, filter: Option<Expr>, exprs: Vec<Expr>) -> RelId {
        let rel = &self.graph[input];
        let mut outputs: Vec<_> = exprs.into_iter().map(|expr| rel.output(expr)).collect();
        for (index, column) in rel.columns.iter().enumerate() {
            let has = |time| outputs.iter().any(|output| output.time == Some(time));
            if let Some(time @ TimeRole::WindowTime(window)) = column.time
                && has(TimeRole::WindowEnd(window))
                && !has(time)
            {
                outputs.push(rel.pass(index));
            }
        }
        self.graph.calc(input, filter, outputs)
    }

    /// Groups by the first `width` columns.
    fn distinct(&mut self, input: RelId, width: usize) -> Result<RelId> {
        let columns: Vec<_> = (0..width).map(|index| self.graph[input].column(index)).collect();
        let groups = self.aggregate(input, self.grouping_by(input, columns.clone()), Vec::new())?;
        let exprs = columns
            .iter()
            .map(|column| groups.translate(column, None, &Scope::default()))
            .collect::<Result<_>>()?;
        Ok(self.project(groups.id, None, exprs))
    }

    fn item<'q>(&mut self, item: &'q SelectItem, scope: &mut Scope, items: &mut Vec<Item<'q>>) -> Result<()> {
        let (syntax, name) = match item {
            SelectItem::UnnamedExpr(expr) => {
                (expr, own_name(expr).unwrap_or_else(|| unnamed_column(items.len())))
            }
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
            wildcard => {
                let columns = self.expand(wildcard, scope)?;
                items.extend(columns.into_iter().map(|(name, expr)| Item { name, expr, syntax: None }));
                return Ok(());
            }
        };
        items.push(Item { name, expr: self.expr(syntax, scope)?, syntax: Some(syntax) });
        Ok(())
    }

    /// `*`, `table.*` or `row.*`.
    fn expand(&self, wildcard: &SelectItem, scope: &Scope) -> Result<Vec<(String, Expr)>> {
        let path = match wildcard {
            SelectItem::Wildcard(star) if scope.columns.is_empty() => {
                return Err(Error::user("SELECT * needs a FROM clause").at(star.wildcard_token.0.bytes()));
            }
            SelectItem::Wildcard(_) => return Ok(scope.columns.clone()),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                idents(name)
            }
            _ => return Err(unsupported("this item of SELECT")),
        };
        if let Some(columns) = scope.table(&path) {
            return Ok(scope.columns[columns].to_vec());
        }
        let row = self.path(&path, scope)?;
        let TypeKind::Row(fields) = &row.ty().kind else {
            return Err(
                Error::user(format!(".* needs a table or a ROW, not {}", row.ty().kind)).at(path.bytes())
            );
        };
        fields
            .iter()
            .map(|field| Ok((field.name.clone(), self.builder.field(row.clone(), &field.name)?)))
            .collect()
    }
}

/// The keys of `GROUP BY`, once every clause that cannot be run has been refused.
fn supported_keys(select: &Select) -> Result<&[ast::Expr]> {
    if let Some(condition) = &select.qualify {
        return Err(at(condition)(unsupported("QUALIFY")));
    }
    let clauses = [
        (matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (select.top.is_some(), "TOP"),
        (select.into.is_some(), "SELECT INTO"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (!select.named_window.is_empty(), "WINDOW"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
    ];
    match (clauses.iter().find(|(is_present, _)| *is_present), &select.group_by) {
        (Some((_, clause)), _) => Err(unsupported(clause)),
        (None, GroupByExpr::Expressions(keys, modifiers)) if modifiers.is_empty() => Ok(keys),
        (None, _) => Err(unsupported("GROUP BY ALL")),
    }
}

/// The name that a column takes when it has no alias.
fn own_name(expr: &ast::Expr) -> Option<String> {
    match expr {
        ast::Expr::Identifier(name) => Some(name.value.clone()),
        ast::Expr::CompoundIdentifier(path) => path.last().map(|name| name.value.clone()),
        ast::Expr::Nested(inner) => own_name(inner),
        ast::Expr::Function(call) => Some(function_name(call)).filter(|name| CLOCKS.contains(&name.as_str())),
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last() {
            Some(AccessExpr::Dot(field)) => own_name(field),
            _ => None,
        },
        _ => None,
    }
}
