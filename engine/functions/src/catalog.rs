//! Finds a function's definition, and checks arguments against its signature.
//!
//! A signature reads `NAME|ALIAS(CLASS name[, CLASS name], CLASS name...) -> TYPE`. It is both what the reference
//! shows and what calls are checked by. A name may have several, and the first that fits is taken.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use freshet_core::{Error, Opaque, Result, TypeKind, did_you_mean};

use crate::call::Call;
use crate::library::SECTIONS;
use crate::{Builder, Expr};

pub(crate) struct Function {
    signature: &'static str,
    /// How SQL spells it, if not as a plain call.
    syntax: Option<&'static str>,
    #[cfg_attr(not(test), allow(dead_code, reason = "a test writes the reference"))]
    doc: &'static str,
    bind: fn(Call) -> Result<Expr>,
}

pub(crate) const fn define(
    signature: &'static str,
    doc: &'static str,
    bind: fn(Call) -> Result<Expr>,
) -> Function {
    Function { signature, syntax: None, doc, bind }
}

impl Function {
    pub const fn written(self, syntax: &'static str) -> Self {
        Self { syntax: Some(syntax), ..self }
    }

    /// The names, the parameters and the result.
    fn parts(&self) -> (&'static str, &'static str, &'static str) {
        let (names, rest) = self.signature.split_once('(').expect("a signature has parameters");
        let (parameters, result) = rest.split_once(") -> ").expect("a signature has a result");
        (names, parameters, result)
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        let names = self.parts().0;
        names.split(if names == "||" { ' ' } else { '|' })
    }

    fn usage(&self) -> String {
        let plain = || format!("{}({})", self.names().next().unwrap_or_default(), self.parts().1);
        self.syntax.map_or_else(plain, str::to_owned)
    }

    /// The class of each argument, if they fit.
    fn classes(&self, args: &[Expr]) -> Option<Vec<&'static str>> {
        let parameters = self.parts().1;
        let classes = |list: &'static str| {
            list.split([',', '[', ']']).filter_map(|part| part.split_whitespace().next())
        };
        let required = classes(parameters.split('[').next()?).count();
        let repeated = classes(parameters).next_back().filter(|_| parameters.contains("..."));
        let found: Vec<_> =
            classes(parameters).chain(repeated.into_iter().cycle()).take(args.len()).collect();
        let fit = found.iter().zip(args).all(|(class, arg)| belongs(arg.kind(), class));
        (fit && args.len() >= required && found.len() == args.len()).then_some(found)
    }
}

fn belongs(kind: &TypeKind, class: &str) -> bool {
    use TypeKind::*;
    match class {
        _ if *kind == Null => class == "ANY" || type_named(class).is_some(),
        "STRING" | "KEYWORD" => kind.is_string(),
        "BYTES" => kind.is_binary(),
        "TEXT" => kind.is_string() || kind.is_binary(),
        "INT" => kind.is_integer(),
        "NUMBER" | "DOUBLE" => kind.is_numeric(),
        "BOOLEAN" => *kind == Boolean,
        "DATETIME" => matches!(kind, Date | Time(_) | Timestamp(_) | TimestampLtz(_)),
        "INTERVAL" => matches!(kind, IntervalMonths | IntervalMillis),
        "ARRAY" => matches!(kind, Array(_)),
        "MAP" => matches!(kind, Map(..) | Multiset(_)),
        "ROW" => matches!(kind, Row(_)) && Opaque::of(kind).is_none(),
        _ => class == "ANY" || Opaque::of(kind).is_some_and(|opaque| opaque.name() == class),
    }
}

/// A result's type, or the type that a bare `NULL` takes in a class.
fn type_named(name: &str) -> Option<TypeKind> {
    Some(match name {
        "STRING" | "TEXT" => TypeKind::STRING,
        "BYTES" => TypeKind::BYTES,
        "INT" | "NUMBER" => TypeKind::Int,
        "BIGINT" => TypeKind::BigInt,
        "DOUBLE" => TypeKind::Double,
        "BOOLEAN" => TypeKind::Boolean,
        "DATE" => TypeKind::Date,
        "TIME" => TypeKind::Time(0),
        "TIMESTAMP(3)" | "DATETIME" => TypeKind::Timestamp(3),
        "TIMESTAMP_LTZ(3)" => TypeKind::TimestampLtz(3),
        "ARRAY<STRING>" => TypeKind::Array(Arc::new(TypeKind::STRING.nullable())),
        _ => Opaque::ALL.into_iter().find(|opaque| opaque.name() == name)?.kind(),
    })
}

fn functions() -> impl Iterator<Item = &'static Function> {
    SECTIONS.iter().flat_map(|(_, groups)| groups.iter().copied().flatten())
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    functions().flat_map(Function::names)
}

pub(crate) fn bind(builder: &Builder, name: &str, args: Vec<Expr>) -> Result<Expr> {
    static BY_NAME: LazyLock<HashMap<&str, Vec<&Function>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for function in functions() {
            function.names().for_each(|name| by_name.entry(name).or_default().push(function));
        }
        by_name
    });
    let name = name.to_uppercase();
    let overloads = BY_NAME.get(name.as_str()).ok_or_else(|| unknown(&name))?;
    let Some((function, classes)) = overloads.iter().find_map(|each| Some((each, each.classes(&args)?)))
    else {
        let usages: Vec<_> = overloads.iter().map(|each| each.usage()).collect();
        let call =
            Call::new(builder, overloads[0].names().find(|each| *each == name).unwrap_or_default(), args);
        let hint = match call.args.iter().any(|arg| arg.kind().is_string()) {
            true if name == "+" => "join text with ||, or CAST it to a number".to_owned(),
            _ => format!("expected {}", usages.join(" or ")),
        };
        return Err(call.mismatch().with_hint(hint));
    };
    let coerce = |(arg, class): (Expr, &str)| match type_named(class) {
        Some(kind) if kind == TypeKind::Double || *arg.kind() == TypeKind::Null => builder.coerce(arg, &kind),
        _ => Ok(arg),
    };
    let args = args.into_iter().zip(classes).map(coerce).collect::<Result<_>>()?;
    let mut call = Call::new(builder, function.names().next().unwrap_or_default(), args);
    if let Some(result) =
        type_named(function.parts().2).filter(|_| !matches!(function.parts().2, "NUMBER" | "DATETIME"))
    {
        call.result = result;
    }
    (function.bind)(call)
}

fn unknown(name: &str) -> Error {
    Error::user(format!("unknown function '{name}'"))
        .with_hint("docs/functions.md lists them all")
        .with_hint(did_you_mean(name, names()))
}

/// The tables of `docs/functions.md`.
#[cfg(test)]
pub(crate) fn reference() -> String {
    let mut page = String::new();
    for (title, groups) in SECTIONS {
        page += &format!("\n## {title}\n\n| Function | Result | Meaning |\n|---|---|---|\n");
        for function in groups.iter().copied().flatten() {
            let aliases: String = function.names().skip(1).map(|alias| format!(" Also `{alias}`.")).collect();
            let cells = [
                format!("`{}`", function.usage()),
                format!("`{}`", function.parts().2),
                function.doc.to_owned() + &aliases,
            ];
            page += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
    }
    page
}
