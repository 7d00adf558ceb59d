//! `GROUP BY` and aggregate calls.
//!
//! What `SELECT` and `HAVING` ask for is first bound over the input. [`Groups::translate`] then puts the
//! aggregate's columns in the place of keys and calls. Any input column left over was not grouped.

use std::collections::{HashMap, HashSet};

use freshet_core::{Error, Result, Type};
use freshet_functions::Expr;
use freshet_operators::{AggregateCall, AggregateFunction};
use sqlparser::ast::{self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::window::GroupWindow;
use super::{Binder, Scope, at};
use crate::logical::{Aggregate, Column, Op, RelId, meaning};
use crate::syntax::{arguments, plain_arguments, walk};

#[derive(PartialEq)]
pub struct BoundCall {
    function: AggregateFunction,
    arguments: Vec<Expr>,
    distinct: bool,
    filter: Option<Expr>,
}

pub struct Grouping {
    /// Without the window's columns.
    pub keys: Vec<Expr>,
    pub window: Option<GroupWindow>,
}

pub struct Groups {
    pub id: RelId,
    /// For each expression over the input that a group has one value of, the column that holds it.
    columns: HashMap<Expr, Expr>,
}

impl Binder<'_> {
    pub(super) fn grouping(
        &mut self,
        input: RelId,
        keys: &[ast::Expr],
        scope: &mut Scope,
    ) -> Result<Grouping> {
        let mut bound = Vec::new();
        let mut window = None;
        let unbracketed = keys.iter().flat_map(|key| match key {
            ast::Expr::Tuple(keys) => &keys[..],
            key => std::slice::from_ref(key),
        });
        for key in unbracketed {
            match self.group_window(input, key, scope).map_err(at(key))? {
                Some(_) if window.is_some() => {
                    return Err(at(key)(Error::user("GROUP BY can have only one window")));
                }
                Some(found) => window = Some(found),
                None => bound.push(self.expr(key, scope)?),
            }
        }
        Ok(if window.is_some() { Grouping { keys: bound, window } } else { self.grouping_by(input, bound) })
    }

    /// The column that will hold the call's result.
    pub(super) fn aggregate_call(
        &mut self,
        function: AggregateFunction,
        syntax: &Function,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let Some(mut found) = scope.aggregates.take() else {
            return Err(Error::user(format!("{} is not allowed here", function.name()))
                .with_hint("an aggregate goes in SELECT or HAVING, and not inside another"));
        };
        let call = self.call_operands(function, syntax, scope)?;
        let position = match found.calls.iter().position(|(known, _)| *known == call) {
            Some(position) => position,
            None => {
                let mut operands = Operands::default();
                let ty = call.over(&mut operands, String::new()).result_type(&operands.types())?;
                found.calls.push((call, ty));
                found.calls.len() - 1
            }
        };
        let column = Expr::column(found.first_column + position, found.calls[position].1.clone());
        scope.aggregates = Some(found);
        Ok(column)
    }

    fn call_operands(
        &mut self,
        function: AggregateFunction,
        syntax: &Function,
        scope: &mut Scope,
    ) -> Result<BoundCall> {
        let distinct = matches!(&syntax.args, FunctionArguments::List(list)
            if list.duplicate_treatment == Some(DuplicateTreatment::Distinct));
        let counts_rows = function == AggregateFunction::Count && !distinct;
        let mut arguments = match arguments(syntax) {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if counts_rows => Vec::new(),
            [] => return Err(Error::user(format!("{} needs an argument", function.name()))),
            _ => self.exprs(plain_arguments(syntax)?, scope)?,
        };
        if counts_rows {
            arguments.retain(|argument| argument.as_literal().is_none() || argument.ty().nullable);
        }
        let filter =
            syntax.filter.as_ref().map(|filter| self.condition("FILTER", filter, scope)).transpose()?;
        Ok(BoundCall { function, arguments, distinct, filter })
    }

    pub(super) fn aggregate(
        &mut self,
        input: RelId,
        grouping: Grouping,
        calls: Vec<(BoundCall, Type)>,
    ) -> Result<Groups> {
        let Grouping { keys, window } = grouping;
        let rel = &self.graph[input];
        let mut operands = Operands::default();
        for key in window.iter().map(|window| &window.bounds.time).chain(&keys) {
            operands.position(key);
        }
        let mut held = operands.exprs.clone();
        let mut aggregate = Aggregate {
            keys: (0..held.len()).collect(),
            key_meanings: held.iter().map(|key| meaning(key, &rel.columns)).collect(),
            calls: Vec::new(),
            window_time: window.as_ref().map(|_| 0),
        };
        if let Some(window) = &window {
            aggregate.key_meanings[0] = window.window.to_string();
        }
        let mut meanings = HashSet::new();
        for (position, (call, ty)) in calls.into_iter().enumerate() {
            let mut meaning = call.meaning(&rel.columns);
            while !meanings.insert(meaning.clone()) {
                meaning.push('\'');
            }
            held.push(Expr::column(rel.columns.len() + position, ty.clone()));
            aggregate.calls.push((call.over(&mut operands, meaning), ty));
        }
        let outputs = operands.exprs.into_iter().map(|expr| rel.output(expr)).collect();
        let prepared = self.graph.calc(input, None, outputs);
        let mut id = self.graph.add(Op::Aggregate(aggregate), vec![prepared]);
        if let Some(window) = window {
            id = self.restore_window_columns(id, window.window)?;
            held.extend([window.bounds.start, window.bounds.end]);
        }
        let columns =
            held.into_iter().enumerate().map(|(index, expr)| (expr, self.graph[id].column(index))).collect();
        Ok(Groups { id, columns })
    }
}

impl Groups {
    pub fn translate(&self, expr: &Expr, syntax: Option<&ast::Expr>, scope: &Scope) -> Result<Expr> {
        let mut stray = None;
        let translated = expr.rewrite(&mut |part| {
            let column = self.columns.get(part).cloned();
            if column.is_none() && part.as_column().is_some() {
                stray.get_or_insert_with(|| part.clone());
            }
            column
        });
        let Some(stray) = stray else { return Ok(translated) };
        let name = scope.columns.iter().find(|(_, column)| *column == stray).map_or("", |(name, _)| name);
        let error = Error::user(format!("the column '{name}' is not grouped"))
            .with_hint(format!("add it to GROUP BY, or put it in an aggregate such as MAX({name})"));
        let is_stray =
            |part: &&ast::Expr| matches!(part, ast::Expr::Identifier(found) if found.value == name);
        let mention = syntax.map(|whole| walk(whole).find(is_stray).unwrap_or(whole));
        Err(mention.into_iter().fold(error, |error, place| at(place)(error)))
    }
}

impl BoundCall {
    fn over(&self, operands: &mut Operands, meaning: String) -> AggregateCall {
        AggregateCall {
            meaning,
            function: self.function,
            arguments: self.arguments.iter().map(|argument| operands.position(argument)).collect(),
            distinct: self.distinct,
            filter: self.filter.as_ref().map(|filter| operands.position(filter)),
        }
    }

    fn meaning(&self, columns: &[Column]) -> String {
        let words = |expr| meaning(expr, columns);
        let arguments: Vec<_> = self.arguments.iter().map(words).collect();
        format!(
            "{}({}{}){}",
            self.function.name(),
            if self.distinct { "DISTINCT " } else { "" },
            if arguments.is_empty() { "*".to_owned() } else { arguments.join(", ") },
            self.filter
                .as_ref()
                .map(|filter| format!(" FILTER (WHERE {})", words(filter)))
                .unwrap_or_default(),
        )
    }
}

/// The columns that an aggregate reads, each computed once.
#[derive(Default)]
struct Operands {
    exprs: Vec<Expr>,
    positions: HashMap<Expr, usize>,
}

impl Operands {
    fn position(&mut self, expr: &Expr) -> usize {
        *self.positions.entry(expr.clone()).or_insert_with(|| {
            self.exprs.push(expr.clone());
            self.exprs.len() - 1
        })
    }

    fn types(&self) -> Vec<Type> {
        self.exprs.iter().map(|expr| expr.ty().clone()).collect()
    }
}
