//! Computes ranks for rows that arrive in order. Each partition then needs only two counters.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use freshet_core::Result;
use freshet_state::{Column, Delta, KeyIndex, KeySlot};

use super::partitioned_batch::PartitionedBatch;
use crate::rank::RankFunction;

const NAMES: [&str; 2] = ["ranked rows", "ranked peer groups"];

/// Each partition's counters in the order of [`NAMES`], indexed by key slot.
#[derive(Default)]
pub struct RankCounters(Vec<[i64; 2]>);

impl RankCounters {
    /// Returns one column for each [`RankFunction`].
    pub fn rank(&mut self, index: &KeyIndex, piece: &PartitionedBatch) -> [ArrayRef; 3] {
        self.0.resize(index.slot_bound(), [0; 2]);
        let mut ranks = [(); 3].map(|()| vec![0; piece.batch.rows()]);
        for (slot, members) in piece.by_slot.iter() {
            let [rows, peer_groups] = &mut self.0[slot as usize];
            for peers in members.chunk_by(|_, &next| piece.is_peer(next)) {
                let rank = *rows + 1;
                *peer_groups += 1;
                for member in peers {
                    *rows += 1;
                    ranks[RankFunction::RowNumber as usize][member.row()] = *rows;
                    ranks[RankFunction::Rank as usize][member.row()] = rank;
                    ranks[RankFunction::DenseRank as usize][member.row()] = *peer_groups;
                }
            }
        }
        ranks.map(|ranks| Arc::new(Int64Array::from(ranks)) as ArrayRef)
    }

    pub fn set(&mut self, index: &KeyIndex, slots: &[KeySlot], counters: &[[i64; 2]]) {
        self.0.resize(index.slot_bound(), [0; 2]);
        slots.iter().zip(counters).for_each(|(&slot, &counters)| self.0[slot as usize] = counters);
    }

    pub fn clear(&mut self, slot: KeySlot) {
        self.0[slot as usize] = [0; 2];
    }

    pub fn columns(&self, slots: &[KeySlot]) -> [Column; 2] {
        [0, 1].map(|count| {
            let counts = Int64Array::from_iter_values(slots.iter().map(|&slot| self.0[slot as usize][count]));
            (NAMES[count].to_owned(), Arc::new(counts) as ArrayRef)
        })
    }

    pub fn restore(&mut self, index: &KeyIndex, slots: &[KeySlot], delta: &Delta) -> Result<()> {
        self.0.resize(index.slot_bound(), [0; 2]);
        if delta.is_removals() {
            slots.iter().for_each(|&slot| self.0[slot as usize] = [0; 2]);
            return Ok(());
        }
        for (count, like) in self.columns(&[]).iter().enumerate() {
            for (&slot, stored) in slots.iter().zip(delta.column(like)?.as_primitive::<Int64Type>().values())
            {
                self.0[slot as usize][count] = *stored;
            }
        }
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}
