//! The aggregate functions: their names, their types and the accumulator behind each.

use std::cmp::Ordering;

use freshet_core::{Changelog, Error, Result, Type, TypeKind};

use super::accumulator::{self, Accumulator, Total};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AggregateFunction {
    Count,
    Sum,
    Avg,
    Min,
    Max,
}

impl AggregateFunction {
    const NAMED: [(&str, Self); 5] = [
        ("COUNT", Self::Count),
        ("SUM", Self::Sum),
        ("AVG", Self::Avg),
        ("MIN", Self::Min),
        ("MAX", Self::Max),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, function)| function)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::NAMED.iter().map(|&(name, _)| name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMED.iter().find(|(_, function)| *function == self).map_or("", |&(name, _)| name)
    }

    /// What the planner must compute for a call written with these `arguments`. `keeps_nulls` is true for
    /// `RESPECT NULLS` and `NULL ON NULL`, false for `IGNORE NULLS` and `ABSENT ON NULL`, and else `None`.
    pub fn operands(
        self,
        _builder: &freshet_functions::Builder,
        arguments: Vec<freshet_functions::Expr>,
        _keeps_nulls: Option<bool>,
    ) -> Result<Vec<freshet_functions::Expr>> {
        Ok(arguments)
    }

    /// Whether a group keeps a few values, however many rows it has, unless the call is `DISTINCT`.
    pub fn has_fixed_size(self, changelog: Changelog) -> bool {
        !self.needs_distinct_input(changelog)
    }

    pub(crate) fn result_type(self, arguments: &[Type]) -> Result<Type> {
        let kinds: Vec<_> = arguments.iter().map(|argument| &argument.kind).collect();
        let kind = match (self, &kinds[..]) {
            (Self::Count, _) => return Ok(TypeKind::BigInt.not_null()),
            (Self::Sum, [TypeKind::Decimal { scale, .. }]) => {
                TypeKind::Decimal { precision: 38, scale: *scale }
            }
            (Self::Avg, [TypeKind::Decimal { scale, .. }]) => {
                TypeKind::Decimal { precision: 38, scale: 6.max(*scale) }
            }
            (Self::Sum | Self::Avg, [kind]) if kind.is_numeric() => (*kind).clone(),
            (Self::Min | Self::Max, [kind]) if !kind.is_nested() => (*kind).clone(),
            _ => return Err(self.refuse(&kinds)),
        };
        Ok(kind.nullable())
    }

    fn refuse(self, kinds: &[&TypeKind]) -> Error {
        let given: Vec<_> = kinds.iter().map(ToString::to_string).collect();
        let wanted = if matches!(self, Self::Sum | Self::Avg) {
            "one number"
        } else {
            "one value that can be ordered"
        };
        Error::user(format!("{} cannot be applied to ({})", self.name(), given.join(", ")))
            .with_hint(format!("it takes {wanted}; CAST converts other types"))
    }

    /// Whether the accumulator must be given each distinct value once, and so learn when its last copy goes.
    pub(super) fn needs_distinct_input(self, changelog: Changelog) -> bool {
        matches!(self, Self::Min | Self::Max) && changelog == Changelog::Retract
    }

    pub(super) fn accumulator(
        self,
        arguments: &[Type],
        changelog: Changelog,
    ) -> Result<Box<dyn Accumulator>> {
        let result = self.result_type(arguments)?.kind;
        Ok(match self {
            Self::Count => Box::new(accumulator::Count::default()),
            Self::Sum => accumulator::sum(&arguments[0].kind, Total::Sum, result),
            Self::Avg => accumulator::sum(&arguments[0].kind, Total::Average, result),
            Self::Min => accumulator::extreme(Ordering::Less, &result, changelog),
            Self::Max => accumulator::extreme(Ordering::Greater, &result, changelog),
        })
    }
}
