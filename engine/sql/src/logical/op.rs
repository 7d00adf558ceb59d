//! The relational operators.

use std::rc::Rc;
use std::sync::Arc;

use freshet_core::connector::{ScanColumn, Sink, Table};
use freshet_core::{Changelog, Field, Type};
use freshet_functions::Expr;
use freshet_operators::{AggregateCall, AggregateFunction};

use super::{Column, Digest, Rel, TimeRole, meaning};

#[derive(Clone)]
pub enum Op {
    Scan(Scan),
    /// Rows of constant expressions, and their columns.
    Values(Arc<[Vec<Expr>]>, Vec<Field>),
    Calc(Calc),
    /// `UNION ALL` of inputs whose columns have the same types.
    Union,
    Aggregate(Aggregate),
    Sink(Rc<SinkTable>),
}

#[derive(Clone)]
pub struct Scan {
    pub table: Rc<SourceTable>,
    /// Positions in [`SourceTable::columns`].
    pub columns: Vec<usize>,
    /// In milliseconds, over the columns read.
    pub watermark: Option<Expr>,
}

pub struct SourceTable {
    pub name: String,
    /// Of its name, physical columns and options, but for credentials and parallelism.
    pub digest: u128,
    pub connector: Box<dyn Table>,
    /// The physical columns, then the metadata declared.
    pub columns: Vec<(ScanColumn, Field)>,
    pub primary_key: Vec<usize>,
    pub partition_by: Vec<usize>,
    pub is_bounded: bool,
}

pub struct SinkTable {
    pub name: String,
    pub digest: u128,
    pub sink: Arc<dyn Sink>,
    pub primary_key: Vec<usize>,
}

/// Keeps the rows that pass `filter`, then computes `outputs`.
#[derive(Clone)]
pub struct Calc {
    pub filter: Option<Expr>,
    pub outputs: Vec<Output>,
}

#[derive(Clone)]
pub struct Output {
    pub expr: Expr,
    pub time: Option<TimeRole>,
}

/// Gives its keys, then one column for each call.
#[derive(Clone)]
pub struct Aggregate {
    pub keys: Vec<usize>,
    /// As they were bound, so that no optimisation renames the state.
    pub key_meanings: Vec<String>,
    /// Each with the type of its result.
    pub calls: Vec<(AggregateCall, Type)>,
    /// The position in `keys` of a window's last instant.
    pub window_time: Option<usize>,
}

impl Output {
    fn column(&self, input: &[Column]) -> Column {
        let meaning = match self.time {
            Some(TimeRole::WindowStart(_)) => "window_start".to_owned(),
            Some(TimeRole::WindowEnd(_)) => "window_end".to_owned(),
            Some(TimeRole::WindowTime(_)) => "window_time".to_owned(),
            _ => meaning(&self.expr, input),
        };
        Column { meaning, ty: self.expr.ty().clone(), time: self.time }
    }
}

impl Aggregate {
    /// Whether a group keeps a few values, however many rows it has.
    pub(super) fn has_fixed_size(&self, input: Changelog) -> bool {
        use AggregateFunction::{Avg, Count, Max, Min, Sum};
        self.calls.iter().all(|(call, _)| {
            let is_running_extreme = matches!(call.function, Min | Max) && input == Changelog::InsertOnly;
            !call.distinct && (matches!(call.function, Count | Sum | Avg) || is_running_extreme)
        })
    }
}

impl Calc {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.filter.iter().chain(self.outputs.iter().map(|output| &output.expr))
    }

    /// The columns that it passes on, if that is all it does.
    pub fn picks(&self) -> Option<Vec<usize>> {
        self.filter.is_none().then(|| self.outputs.iter().map(|output| output.expr.as_column()).collect())?
    }

    #[must_use]
    pub fn map(&self, change: impl Fn(&Expr) -> Expr) -> Self {
        let outputs =
            self.outputs.iter().map(|output| Output { expr: change(&output.expr), time: output.time });
        Self { outputs: outputs.collect(), filter: self.filter.as_ref().map(&change) }
    }
}

impl Op {
    pub(super) fn columns(&self, inputs: &[&Rel]) -> Vec<Column> {
        match self {
            Self::Scan(scan) => {
                scan.columns.iter().map(|&index| Column::from(&scan.table.columns[index].1)).collect()
            }
            Self::Values(_, fields) => fields.iter().map(Column::from).collect(),
            Self::Calc(calc) => calc.outputs.iter().map(|output| output.column(&inputs[0].columns)).collect(),
            Self::Union => (0..inputs[0].columns.len()).map(|index| union_column(inputs, index)).collect(),
            Self::Aggregate(aggregate) => {
                let keys = aggregate
                    .key_meanings
                    .iter()
                    .zip(aggregate.keys.iter().map(|&key| &inputs[0].columns[key].ty));
                let calls = aggregate.calls.iter().map(|(call, ty)| (&call.meaning, ty));
                keys.chain(calls)
                    .map(|(meaning, ty)| Column::from(&Field::new(meaning, ty.clone())))
                    .collect()
            }
            Self::Sink(_) => Vec::new(),
        }
    }

    pub(super) fn is_deterministic(&self) -> bool {
        match self {
            Self::Calc(calc) => calc.exprs().all(Expr::is_deterministic),
            Self::Values(rows, _) => rows.iter().flatten().all(Expr::is_deterministic),
            Self::Scan(_) | Self::Union | Self::Aggregate(_) | Self::Sink(_) => true,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Scan(_) | Self::Values(..) => "source",
            Self::Calc(_) => "calc",
            Self::Union => "union",
            Self::Aggregate(Aggregate { window_time: None, .. }) => "aggregate",
            Self::Aggregate(_) => "window",
            Self::Sink(_) => "sink",
        }
    }

    pub(super) fn digest(&self) -> Digest {
        let mut digest = Digest::of(self.kind());
        match self {
            Self::Scan(scan) => {
                digest.number(scan.table.digest);
                scan.columns
                    .iter()
                    .for_each(|&index| digest.text(format_args!("{:?}", scan.table.columns[index].0)));
                scan.watermark.iter().for_each(|watermark| digest.expr(watermark));
            }
            Self::Values(rows, _) => {
                digest.text(rows.len());
                rows.iter().flatten().for_each(|value| digest.expr(value));
            }
            Self::Calc(calc) => {
                calc.exprs().for_each(|expr| digest.expr(expr));
                calc.outputs.iter().for_each(|output| digest.text(format_args!("{:?}", output.time)));
            }
            Self::Union => {}
            Self::Aggregate(aggregate) => {
                digest.text(format_args!("{:?} {:?}", aggregate.keys, aggregate.window_time));
                aggregate.calls.iter().for_each(|(call, _)| digest.text(format_args!("{call:?}")));
            }
            Self::Sink(table) => digest.number(table.digest),
        }
        digest
    }
}

fn union_column(inputs: &[&Rel], index: usize) -> Column {
    let first = &inputs[0].columns[index];
    let all = || inputs.iter().map(|input| &input.columns[index]);
    let is_event_time =
        |column: &Column| matches!(column.time, Some(TimeRole::Event | TimeRole::WindowTime(_)));
    Column {
        meaning: first.meaning.clone(),
        ty: Type { kind: first.ty.kind.clone(), nullable: all().any(|column| column.ty.nullable) },
        time: if all().all(|column| column.time == first.time) {
            first.time
        } else {
            all().all(is_event_time).then_some(TimeRole::Event)
        },
    }
}
