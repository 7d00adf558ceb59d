//! Finds whether a `GROUP BY` is one by window, and lets it make the windows itself where it can. Rows then need
//! not be repeated for each window that they lie in.

use std::collections::HashMap;

use freshet_core::Result;
use freshet_functions::Expr;

use super::aggregate::BoundCall;
use super::{Binder, Scope};
use crate::logical::RelId;
use crate::ops::{Assign, Calc, Emission, Windows};

/// What a table function's rows would be had it assigned no windows: NULL for those, and a last column of the time.
struct Unassigned {
    id: RelId,
    assign: Assign,
    /// For each column that is a copy, its position in the function's result, where the window's begin at `start`.
    origins: Vec<Option<usize>>,
    start: usize,
}

impl Binder<'_> {
    /// When the groups of these keys are given, of which every grouping set has the `common` ones. Where the
    /// aggregate is to make the windows itself, also says which keys are a window's start (0), end (1) or time (2).
    pub(super) fn emission(
        &mut self,
        id: &mut RelId,
        keys: &mut Vec<Expr>,
        common: &[usize],
        calls: &[BoundCall],
        scope: &Scope,
    ) -> Result<(Emission, HashMap<usize, usize>)> {
        if let Some(window) = &scope.group_window {
            return Ok((Emission::PerWindow(self.windows(id, window)?), HashMap::new()));
        }
        if let Some(unassigned) = self.unassigned(*id)
            && let Some(bounds) = unassigned.bounds_among(keys, common, calls)
        {
            *id = unassigned.id;
            return Ok((
                Emission::PerWindow(Windows { time: unassigned.origins.len(), ..unassigned.assign.windows }),
                bounds,
            ));
        }
        let columns: Vec<_> = common.iter().filter_map(|&key| keys[key].as_column()).collect();
        let Some((time, _)) = self.graph[*id].window_of(&columns) else {
            return Ok((Emission::Updating(None), HashMap::new()));
        };
        let time = self.graph[*id].column(time);
        let position = keys.iter().position(|key| *key == time).unwrap_or(keys.len());
        keys.extend((position == keys.len()).then_some(time));
        Ok((Emission::AtKey(position), HashMap::new()))
    }

    /// Possible if only calculations that do not use the windows lie between the function and `id`.
    fn unassigned(&mut self, id: RelId) -> Option<Unassigned> {
        let input = *self.graph[id].inputs.first()?;
        if let Some(assign) = self.graph[id].op::<Assign>().cloned() {
            let (mut exprs, start) = (self.graph[input].exprs(), self.graph[input].width());
            exprs.extend(
                self.graph[id].columns[start..].iter().map(|column| Expr::null(column.ty.kind.clone())),
            );
            exprs.push(exprs[assign.windows.time].clone());
            let origins = (0..start + 3).map(Some).collect();
            return Some(Unassigned { id: self.graph.project(input, exprs), assign, origins, start });
        }
        let Calc { filter, mut outputs } = self.graph[id].op::<Calc>()?.clone();
        let below = self.unassigned(input)?;
        let computed = outputs.iter().map(|output| &output.expr).filter(|expr| expr.as_column().is_none());
        (!computed.chain(&filter).any(|expr| below.uses_windows(expr))).then_some(())?;
        let origins = outputs.iter().map(|output| below.origins[output.expr.as_column()?]).collect();
        outputs.push(self.graph[below.id].pass(below.origins.len()));
        Some(Unassigned { id: self.graph.calc(below.id, filter, outputs), origins, ..below })
    }
}

impl Unassigned {
    fn bound(&self, column: usize) -> Option<usize> {
        self.origins[column]?.checked_sub(self.start)
    }

    fn uses_windows(&self, expr: &Expr) -> bool {
        expr.columns().into_iter().any(|column| self.bound(column).is_some())
    }

    /// The keys that are the window's columns, if grouping by all the keys is grouping by window and by the others.
    fn bounds_among(
        &self,
        keys: &[Expr],
        common: &[usize],
        calls: &[BoundCall],
    ) -> Option<HashMap<usize, usize>> {
        let bounds: HashMap<_, _> =
            common.iter().filter_map(|&key| Some((key, self.bound(keys[key].as_column()?)?))).collect();
        let others = || (0..keys.len()).filter(|key| !bounds.contains_key(key)).map(|key| &keys[key]);
        let has_both = [0, 1].iter().all(|wanted| bounds.values().any(|bound| bound == wanted));
        let is_free =
            !others().chain(calls.iter().flat_map(BoundCall::exprs)).any(|expr| self.uses_windows(expr));
        let origins: Option<Vec<_>> = others().map(|key| self.origins[key.as_column()?]).collect();
        let is_partition = |origins: Vec<usize>| {
            let partition = &self.assign.partition;
            common.len() == keys.len()
                && origins.iter().all(|key| partition.contains(key))
                && partition.iter().all(|key| origins.contains(key))
        };
        (has_both && is_free && (!self.assign.windows.are_sessions() || origins.is_some_and(is_partition)))
            .then_some(bounds)
    }
}
