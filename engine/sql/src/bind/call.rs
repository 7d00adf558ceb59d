//! Function calls.

use freshet_core::{Error, Result, TypeKind, did_you_mean};
use freshet_functions::{Builder, Expr};
use freshet_operators::AggregateFunction;
use sqlparser::ast::{self, Function, FunctionArguments, Value};

use super::{Binder, Scope};
use crate::errors::unsupported;
use crate::syntax::{Located, function_name, plain_arguments};

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &Function, scope: &mut Scope) -> Result<Expr> {
        let name = function_name(function);
        let list = if let FunctionArguments::List(list) = &function.args { Some(list) } else { None };
        if function.over.is_some() {
            return Err(unsupported("OVER"));
        }
        if !function.within_group.is_empty()
            || function.null_treatment.is_some()
            || list.is_some_and(|list| !list.clauses.is_empty())
        {
            return Err(unsupported(format_args!(
                "a clause that orders, limits or skips the values of {name}"
            )));
        }
        if let Some(aggregate) = AggregateFunction::named(&name) {
            return self.aggregate_call(aggregate, function, scope);
        }
        if function.filter.is_some() || list.is_some_and(|list| list.duplicate_treatment.is_some()) {
            let known: Vec<_> = AggregateFunction::names().collect();
            let hint = format!("DISTINCT and FILTER go with {}", known.join(", "));
            return Err(Error::user(format!("there is no aggregate function {name}")).with_hint(hint));
        }
        let args = plain_arguments(function)?;
        if name == "LITERAL" {
            return typed_literal(&args);
        }
        if let Some(bound) = self.group_window_call(&name, &args, scope)? {
            return Ok(bound);
        }
        let mut args = self.exprs(args, scope)?;
        match (name.as_str(), self.context.annotations.types.get(&function.bytes().start)) {
            ("CAST", Some(to)) => self.builder.cast(args.remove(0), &to.kind),
            ("TRY_CAST", Some(to)) => self.builder.try_cast(args.remove(0), &to.kind),
            ("UNKNOWN", _) => Ok(Expr::null(TypeKind::Boolean)),
            (_, returning) => {
                if let Some(returning) = returning {
                    args.insert(2, Expr::null(returning.kind.clone()));
                }
                self.builder.call(&name, args).map_err(|error| suggest_aggregate(error, &name))
            }
        }
    }
}

/// The scalar library does not know that `COUTN` is near an aggregate's name.
fn suggest_aggregate(error: Error, name: &str) -> Error {
    let is_scalar = Builder::function_names().any(|known| known == name);
    if is_scalar {
        error
    } else {
        error.with_hint(did_you_mean(name, Builder::function_names().chain(AggregateFunction::names())))
    }
}

/// The parser gives `DATE '2025-03-10'` as the call `LITERAL('DATE', '2025-03-10')`.
fn typed_literal(args: &[&ast::Expr]) -> Result<Expr> {
    let words = args.iter().map(|arg| match arg {
        ast::Expr::Value(value) if let Value::SingleQuotedString(word) = &value.value => word.as_str(),
        _ => "",
    });
    match words.collect::<Vec<_>>()[..] {
        ["DATE", text] => Expr::date(text),
        ["TIME", text] => Expr::time(text),
        ["TIMESTAMP", text] => Expr::timestamp(text),
        ["INTERVAL", text, unit] => Expr::interval(text, unit, None),
        ["INTERVAL", text, first, last] => Expr::interval(text, first, Some(last)),
        _ => Err(unsupported("this kind of literal")),
    }
}
