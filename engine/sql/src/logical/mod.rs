//! The logical plan of one statement: relational operators, and what is known of each.
//!
//! A [`Graph`] only grows, and each [`Rel`] comes after its inputs. So a pass is a loop, forwards or backwards,
//! that builds a new graph. Equal operators on equal inputs are one node, which is how a table or view that is
//! used twice comes to be read once.

mod digest;
mod facts;
mod meaning;
mod op;

use std::collections::HashMap;

use freshet_core::{Field, Result, Type};
use freshet_functions::{Builder, Expr};

pub use digest::Digest;
pub use facts::{Facts, State};
pub use meaning::meaning;
pub use op::{Aggregate, Calc, Op, Output, Scan, SinkTable, SourceTable};

pub type RelId = usize;

pub struct Rel {
    pub op: Op,
    pub inputs: Vec<RelId>,
    pub columns: Vec<Column>,
    pub facts: Facts,
    /// Sums up what this node and those before it compute.
    pub digest: u128,
    /// The length of the longest path from a source.
    pub height: usize,
}

#[derive(Clone)]
pub struct Column {
    /// What it holds, in terms of the tables' columns and not of aliases: `SUM(price * 2)`. It names state, and
    /// is what `explain` shows.
    pub meaning: String,
    pub ty: Type,
    pub time: Option<TimeRole>,
}

impl From<&Field> for Column {
    fn from(field: &Field) -> Self {
        Self { meaning: field.name.clone(), ty: field.ty.clone(), time: None }
    }
}

/// What a column says about time, beyond its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeRole {
    /// Watermarks speak of it.
    Event,
    Processing,
    WindowStart(Window),
    WindowEnd(Window),
    /// A window's last instant, which is event time too.
    WindowTime(Window),
}

/// A tumbling window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub size_millis: i64,
    pub offset_millis: i64,
}

impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [size, offset] = [self.size_millis, self.offset_millis].map(Expr::interval_millis);
        if self.offset_millis == 0 {
            write!(f, "TUMBLE({size:?})")
        } else {
            write!(f, "TUMBLE({size:?}, {offset:?})")
        }
    }
}

#[derive(Default)]
pub struct Graph {
    rels: Vec<Rel>,
    by_digest: HashMap<u128, RelId>,
    size: usize,
}

impl Graph {
    pub fn add(&mut self, op: Op, inputs: Vec<RelId>) -> RelId {
        let input_rels: Vec<_> = inputs.iter().map(|&input| &self.rels[input]).collect();
        let mut digest = op.digest();
        input_rels.iter().for_each(|input| digest.number(input.digest));
        // Two draws of RAND() are two, however alike they are written.
        while !op.is_deterministic() && self.by_digest.contains_key(&digest.finish()) {
            digest.number(self.rels.len() as u128);
        }
        let digest = digest.finish();
        if let Some(&existing) = self.by_digest.get(&digest) {
            return existing;
        }
        let (columns, facts) = (op.columns(&input_rels), Facts::of(&op, &input_rels));
        let height = input_rels.iter().map(|input| input.height + 1).max().unwrap_or(0);
        self.size += 1 + columns.len();
        self.by_digest.insert(digest, self.rels.len());
        self.rels.push(Rel { op, inputs, columns, facts, digest, height });
        self.rels.len() - 1
    }

    /// Adds a calculation, unless it would change nothing.
    pub fn calc(&mut self, input: RelId, filter: Option<Expr>, outputs: Vec<Output>) -> RelId {
        let columns = &self[input].columns;
        let is_identity = outputs.len() == columns.len()
            && outputs.iter().zip(columns).enumerate().all(|(index, (output, column))| {
                output.expr.as_column() == Some(index)
                    && output.time == column.time
                    && *output.expr.ty() == column.ty
            });
        if is_identity && filter.is_none() {
            input
        } else {
            self.add(Op::Calc(Calc { filter, outputs }), vec![input])
        }
    }

    /// Nodes and their columns, counted together.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn len(&self) -> usize {
        self.rels.len()
    }

    /// For each node, those that read it on the way to a sink: once for each input that it feeds.
    pub fn consumers(&self) -> Vec<Vec<RelId>> {
        let mut consumers = vec![Vec::new(); self.rels.len()];
        for (id, rel) in self.rels.iter().enumerate().rev() {
            if matches!(rel.op, Op::Sink(_)) || !consumers[id].is_empty() {
                rel.inputs.iter().for_each(|&input| consumers[input].push(id));
            }
        }
        consumers
    }

    /// The sinks and what feeds them, inputs first.
    pub fn live(&self) -> Vec<(RelId, &Rel)> {
        let consumers = self.consumers();
        let is_live = |&(id, rel): &(RelId, &Rel)| matches!(rel.op, Op::Sink(_)) || !consumers[id].is_empty();
        self.rels.iter().enumerate().filter(is_live).collect()
    }
}

impl std::ops::Index<RelId> for Graph {
    type Output = Rel;

    fn index(&self, id: RelId) -> &Rel {
        &self.rels[id]
    }
}

impl Rel {
    pub fn column(&self, index: usize) -> Expr {
        Expr::column(index, self.columns[index].ty.clone())
    }

    /// One of this node's columns, passed on as it is.
    pub fn pass(&self, index: usize) -> Output {
        self.output(self.column(index))
    }

    pub fn pass_all(&self) -> Vec<Output> {
        (0..self.columns.len()).map(|index| self.pass(index)).collect()
    }

    /// An expression over this node. Only a column passed on untouched stays a time attribute.
    pub fn output(&self, expr: Expr) -> Output {
        let time = match expr.as_call() {
            Some(("PROCTIME", _)) => Some(TimeRole::Processing),
            _ => expr.as_column().and_then(|index| self.columns[index].time),
        };
        Output { expr, time }
    }
}

/// The `AND` or `OR` of some conditions, if there are any.
pub fn joined_by(builder: &Builder, operator: &str, mut conditions: Vec<Expr>) -> Result<Option<Expr>> {
    if conditions.len() < 2 { Ok(conditions.pop()) } else { builder.call(operator, conditions).map(Some) }
}
