//! The bounds of tumbling windows, as expressions.

use freshet_core::{Error, Result, TypeKind};

use crate::call::Call;
use crate::time::Clock;
use crate::{Builder, Expr};

/// The three columns that a window function adds.
pub struct WindowBounds {
    /// A `TIMESTAMP(3)` on the job's wall clock.
    pub start: Expr,
    /// A `TIMESTAMP(3)` on the job's wall clock.
    pub end: Expr,
    /// The window's last millisecond: a `TIMESTAMP(3)`, or a `TIMESTAMP_LTZ(3)` if the input is one.
    pub time: Expr,
}

impl Builder {
    /// The window that holds `time`. A window's own `time` lies in it, so that gives its start and end again.
    pub fn tumble(&self, time: Expr, size_millis: i64, offset_millis: i64) -> Result<WindowBounds> {
        if size_millis <= 0 {
            return Err(Error::user("a window's size must be positive"));
        }
        let time_kind = match time.kind() {
            TypeKind::Timestamp(_) => TypeKind::Timestamp(3),
            TypeKind::TimestampLtz(_) => TypeKind::TimestampLtz(3),
            other => {
                return Err(Error::user(format!("a window needs a TIMESTAMP or TIMESTAMP_LTZ, not {other}")));
            }
        };
        let millis = self.coerce(time, &time_kind)?;
        let clock = Clock::of(&time_kind, &self.zone);
        let offset = offset_millis.rem_euclid(size_millis);
        let bound = |name, kind: TypeKind, shift: i64| {
            let args =
                vec![millis.clone(), Expr::interval_millis(size_millis), Expr::interval_millis(offset)];
            let (clock, result) = (clock.clone(), Clock::of(&kind, &self.zone));
            Call::new(self, name, args).returning(kind).runs(move |ticks| {
                let (wall, steady) = clock.wall_millis(ticks);
                let start = wall.saturating_sub(wall.saturating_sub(offset).rem_euclid(size_millis));
                let first = ticks.saturating_sub(wall - start);
                // Within one offset from UTC, the rest of the window has the same bounds.
                let span = first.max(steady.start)..first.saturating_add(size_millis).min(steady.end);
                (span, result.last_millis_at(start.saturating_add(shift)))
            })
        };
        Ok(WindowBounds {
            start: bound("WINDOW_START", TypeKind::Timestamp(3), 0)?,
            end: bound("WINDOW_END", TypeKind::Timestamp(3), size_millis)?,
            time: bound("WINDOW_TIME", time_kind, size_millis - 1)?,
        })
    }
}
