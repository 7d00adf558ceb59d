//! Joins a row with a key whose rows on the other side do not fit in memory, as when a product changes that has millions of
//! orders.
//!
//! The running join gets the row but none of those others, so it only stores the row. Each piece of the others then meets it
//! in a scratch join, beside the key's earlier rows of the row's own side, among which a retraction must find its match.

use freshet_core::{Batch, Result};
use freshet_state::KeyHash;
use freshet_state::cold::{Drain, TableDeltas};

use super::cold_state::ColdState;
use super::limits::Limits;
use super::scratch::Event;

pub struct LargeKey {
    port: usize,
    /// One row, or the two of an update.
    rows: Batch,
    pub own_side: TableDeltas,
    other_side: Vec<Drain>,
    /// The other side's table, if the join changes its rows. What a scratch join leaves of it must be kept.
    pub changed_table: Option<&'static str>,
}

impl LargeKey {
    /// All state must be cold.
    pub fn new(cold: &mut ColdState, port: usize, other: usize, rows: Batch, limits: Limits) -> Result<Self> {
        let mut hashes: Vec<KeyHash> = cold.hashes_of(port, &rows);
        hashes.sort_unstable();
        hashes.dedup();
        let own: Vec<_> =
            cold.keying.ports[port].loads.iter().copied().filter(|&family| family != other).collect();
        let own_side = cold.load(&hashes, &own, limits.key_bytes())?.ok_or_else(|| limits.key_too_large())?;
        let other_side =
            hashes.into_iter().map(|hash| cold.families[other].drain_key(hash)).collect::<Result<_>>()?;
        let family = cold.keying.families[other];
        Ok(Self {
            port,
            rows,
            own_side,
            other_side,
            changed_table: (!family.is_append_only).then_some(family.name),
        })
    }

    /// The state and the event of the next scratch join.
    pub fn next_piece(&mut self, limits: Limits) -> Result<Option<(TableDeltas, Event)>> {
        let Some(drain) = self.other_side.iter_mut().find(|drain| drain.peek().is_some()) else {
            return Ok(None);
        };
        let state = [self.own_side.clone(), drain.take_piece(limits.piece_bytes())?].concat();
        Ok(Some((state, Event::Rows(self.port, self.rows.clone()))))
    }
}
