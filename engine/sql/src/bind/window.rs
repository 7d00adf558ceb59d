//! Tumbling windows, as a table function and in the older `GROUP BY TUMBLE(...)` form.
//!
//! Assigning rows to windows is a projection. Grouping by a window is an aggregate keyed by the window's time
//! alone, after which its start and end are worked out again.

use freshet_core::{Error, Result, TypeKind};
use freshet_functions::{Expr, Literal, WindowBounds};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, Ident};

use super::group::Grouping;
use super::{Binder, Relation, Scope, at};
use crate::errors::{unknown, unsupported};
use crate::logical::{Output, RelId, TimeRole, Window};
use crate::syntax::{function_name, plain_arguments};

const USAGE: &str = "write TUMBLE(TABLE orders, DESCRIPTOR(order_time), INTERVAL '5' MINUTES)";

pub struct GroupWindow {
    pub window: Window,
    /// Over the aggregate's input.
    pub bounds: WindowBounds,
}

impl Binder<'_> {
    pub(super) fn table_function(&mut self, name: &[Ident], args: &[FunctionArg]) -> Result<Relation> {
        let name = name.iter().map(|part| part.value.to_uppercase()).collect::<Vec<_>>().join(".");
        if name != "TUMBLE" {
            return Err(unsupported(format_args!("the table function {name}")));
        }
        let [Some(data), Some(descriptor), Some(size), offset] =
            by_parameter(args, ["DATA", "TIMECOL", "SIZE", "OFFSET"])?
        else {
            return Err(Error::user("TUMBLE needs a table, a time column and a size").with_hint(USAGE));
        };
        let input = match (data, operand_of("TABLE", data)) {
            (ast::Expr::Subquery(query), _) => self.query(query)?,
            (_, Some(ast::Expr::CompoundIdentifier(table))) => self.named(table)?.0,
            _ => return Err(at(data)(Error::user("expected TABLE and a table's name").with_hint(USAGE))),
        };
        let Some(column) = operand_of("DESCRIPTOR", descriptor) else {
            return Err(at(descriptor)(Error::user("expected DESCRIPTOR and one column").with_hint(USAGE)));
        };
        let time = self.expr(column, &mut self.scope_of(&input, Vec::new()))?;
        self.check_event_time(input.id, &time).map_err(at(column))?;
        let offset_millis = offset.map(|offset| self.millis(offset)).transpose()?.unwrap_or(0);
        let window = Window { size_millis: self.millis(size)?, offset_millis };
        let bounds = self.bounds(time, window).map_err(at(size))?;

        let mut outputs: Vec<_> =
            (0..input.names.len()).map(|index| self.graph[input.id].pass(index)).collect();
        // Windows assigned earlier are only values now.
        outputs.iter_mut().for_each(|output| {
            output.time = output.time.filter(|time| matches!(time, TimeRole::Event | TimeRole::Processing))
        });
        outputs.extend(window_outputs(bounds, window));
        let names =
            input.names.into_iter().chain(["window_start", "window_end", "window_time"].map(String::from));
        Ok(Relation { id: self.graph.calc(input.id, None, outputs), names: names.collect() })
    }

    /// Keys that have both bounds of a window group by that window.
    pub(super) fn grouping_by(&self, input: RelId, mut keys: Vec<Expr>) -> Grouping {
        let rel = &self.graph[input];
        let key_that_is =
            |time| keys.iter().find(|key| rel.output((*key).clone()).time == Some(time)).cloned();
        let window = rel.columns.iter().enumerate().find_map(|(index, column)| {
            let Some(TimeRole::WindowTime(window)) = column.time else { return None };
            let (start, end) =
                (key_that_is(TimeRole::WindowStart(window))?, key_that_is(TimeRole::WindowEnd(window))?);
            Some(GroupWindow { window, bounds: WindowBounds { start, end, time: rel.column(index) } })
        });
        if let Some(GroupWindow { bounds, .. }) = &window {
            keys.retain(|key| ![&bounds.start, &bounds.end, &bounds.time].contains(&key));
        }
        Grouping { keys, window }
    }

    /// Marks the aggregate's first key as the window's time, and appends the window's start and end.
    pub(super) fn restore_window_columns(&mut self, aggregate: RelId, window: Window) -> Result<RelId> {
        let rel = &self.graph[aggregate];
        let [start, end, time] = window_outputs(self.bounds(rel.column(0), window)?, window);
        let mut outputs = rel.pass_all();
        outputs[0].time = time.time;
        outputs.extend([start, end]);
        Ok(self.graph.calc(aggregate, None, outputs))
    }

    /// A key of the form `TUMBLE(time, size)`.
    pub(super) fn group_window(
        &mut self,
        input: RelId,
        key: &ast::Expr,
        scope: &mut Scope,
    ) -> Result<Option<GroupWindow>> {
        let ast::Expr::Function(call) = key else { return Ok(None) };
        match function_name(call).as_str() {
            "TUMBLE" => {
                let (time, window) = self.group_window_operands(&plain_arguments(call)?, scope)?;
                self.check_event_time(input, &time)?;
                Ok(Some(GroupWindow { window, bounds: self.bounds(time, window)? }))
            }
            name @ ("HOP" | "SESSION") => Err(unsupported(format_args!("the window {name}"))),
            _ => Ok(None),
        }
    }

    /// `TUMBLE_START` and its like, which only match the `GROUP BY` if they are given the same arguments.
    pub(super) fn group_window_call(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
        scope: &mut Scope,
    ) -> Result<Option<Expr>> {
        let pick: fn(WindowBounds) -> Expr = match name {
            "TUMBLE_START" => |bounds| bounds.start,
            "TUMBLE_END" => |bounds| bounds.end,
            "TUMBLE_ROWTIME" => |bounds| bounds.time,
            "TUMBLE_PROCTIME" => return Err(unsupported("a window on processing time")),
            _ => return Ok(None),
        };
        let (time, window) = self.group_window_operands(args, scope)?;
        let bounds = self.bounds(time, window)?;
        if scope.aggregates.as_ref().is_none_or(|found| found.window_time.as_ref() != Some(&bounds.time)) {
            return Err(Error::user(format!("{name} needs a GROUP BY TUMBLE with the same arguments")));
        }
        Ok(Some(pick(bounds)))
    }

    fn group_window_operands(&mut self, args: &[&ast::Expr], scope: &mut Scope) -> Result<(Expr, Window)> {
        let [time, size] = args else {
            return Err(Error::user("expected a time column and a size")
                .with_hint("write (order_time, INTERVAL '5' MINUTES)"));
        };
        Ok((self.expr(time, scope)?, Window { size_millis: self.millis(size)?, offset_millis: 0 }))
    }

    fn check_event_time(&self, input: RelId, time: &Expr) -> Result<()> {
        match self.graph[input].output(time.clone()).time {
            Some(TimeRole::Event | TimeRole::WindowTime(_)) => Ok(()),
            Some(TimeRole::Processing) => Err(unsupported("a window on processing time")),
            _ => Err(Error::user("a window needs a time attribute, and this is none")
                .with_hint("declare a WATERMARK FOR the column, and pass it on unchanged")),
        }
    }

    fn bounds(&self, mut time: Expr, window: Window) -> Result<WindowBounds> {
        if time.ty().nullable {
            time = self
                .builder
                .require_not_null(time, "a row's event time is NULL, so it belongs to no window")?;
        }
        self.builder.tumble(time, window.size_millis, window.offset_millis)
    }

    fn millis(&mut self, interval: &ast::Expr) -> Result<i64> {
        let bound = self.expr(interval, &mut Scope::default())?;
        let error = match (&bound.ty().kind, bound.as_literal().and_then(Literal::as_interval_millis)) {
            (_, Some(millis)) => return Ok(millis),
            (TypeKind::IntervalMonths, _) => unsupported("a window of months or years"),
            _ => Error::user("expected a constant interval").with_hint("write it as INTERVAL '5' MINUTES"),
        };
        Err(at(interval)(error))
    }
}

fn window_outputs(bounds: WindowBounds, window: Window) -> [Output; 3] {
    [
        (bounds.start, TimeRole::WindowStart(window)),
        (bounds.end, TimeRole::WindowEnd(window)),
        (bounds.time, TimeRole::WindowTime(window)),
    ]
    .map(|(expr, time)| Output { expr, time: Some(time) })
}

/// `x`, if the expression is `keyword(x)`.
fn operand_of<'e>(keyword: &str, expr: &'e ast::Expr) -> Option<&'e ast::Expr> {
    let ast::Expr::Function(call) = expr else { return None };
    let [operand] = plain_arguments(call).ok()?[..] else { return None };
    (function_name(call) == keyword).then_some(operand)
}

/// The arguments in the order of `parameters`, whether they were given by position or by name.
fn by_parameter<'e, const N: usize>(
    args: &'e [FunctionArg],
    parameters: [&str; N],
) -> Result<[Option<&'e ast::Expr>; N]> {
    let mut ordered = [None; N];
    for (position, arg) in args.iter().enumerate() {
        let (position, value) = match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (position, value),
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                let position =
                    parameters.iter().position(|parameter| parameter.eq_ignore_ascii_case(&name.value));
                (position.ok_or_else(|| unknown("parameter", name, parameters))?, value)
            }
            _ => return Err(unsupported("'*' as an argument of this function")),
        };
        match ordered.get_mut(position) {
            Some(slot @ None) => *slot = Some(value),
            _ => return Err(at(value)(Error::user("this argument is one too many").with_hint(USAGE))),
        }
    }
    Ok(ordered)
}
