//! The end of the input, for an operator that must then go through all its keys. They are read in order of their hashes,
//! a piece at a time, and each piece is finished by a scratch operator.

use freshet_core::{Batch, Result};
use freshet_state::KeyHash;
use freshet_state::cold::{ColdTimers, Drain, TableDeltas};

use super::cold_state::ColdState;
use super::external_sort::ExternalSort;
use super::limits::{Limits, MIN_WORKING_BYTES};
use super::scratch::Scratch;

pub struct Ending {
    /// One for each family.
    drains: Vec<Drain>,
    /// For each family, whether one key's rows may be divided among several pieces.
    is_divisible: Vec<bool>,
    /// While a key is being divided: its family, and its rows of the join's other side, which every piece needs.
    divided: Option<(KeyHash, usize, TableDeltas)>,
    sort: Option<ExternalSort>,
}

pub enum Step {
    Finish(TableDeltas),
    Emit(Batch),
    Done,
}

impl Ending {
    /// All state must be cold.
    pub fn new(cold: &mut ColdState) -> Result<Self> {
        cold.timers.iter_mut().for_each(ColdTimers::clear);
        let is_divisible = |family| cold.keying.ports.iter().any(|port| port.joins_pieces_of == Some(family));
        Ok(Self {
            is_divisible: (0..cold.families.len()).map(is_divisible).collect(),
            drains: cold.families.iter_mut().map(|family| family.drain()).collect::<Result<_>>()?,
            divided: None,
            sort: cold.keying.sort.as_ref().map(|sort| ExternalSort::new(sort, cold.disk.clone())),
        })
    }

    /// `finish` makes a scratch operator that has seen the end of the input.
    pub fn step(&mut self, limits: Limits, finish: impl Fn(TableDeltas) -> Result<Scratch>) -> Result<Step> {
        let has_more = self.drains.iter().any(|drain| drain.peek().is_some());
        Ok(match &mut self.sort {
            Some(sort) if has_more => {
                let mut sorted = finish(self.drains[0].take_piece(limits.piece_bytes())?)?;
                sort.add_run(|| sorted.pull())?;
                Step::Emit(Batch::new(Vec::new(), 0))
            }
            Some(sort) => sort.next()?.map_or(Step::Done, Step::Emit),
            None if has_more => Step::Finish(self.next_piece(limits)?),
            None => Step::Done,
        })
    }

    fn next_piece(&mut self, limits: Limits) -> Result<TableDeltas> {
        if let Some((hash, family, other_side)) = self.divided.take()
            && self.drains[family].peek() == Some(hash)
        {
            self.read_key(family, hash, limits.piece_bytes())?;
            let piece = [other_side.clone(), self.drains[family].take()?].concat();
            self.divided = Some((hash, family, other_side));
            return Ok(piece);
        }
        // A small piece is best, since it stays in the processor's cache.
        while let Some(hash) = self.drains.iter().filter_map(Drain::peek).min()
            && self.drains.iter().map(Drain::memory_bytes).sum::<usize>() < MIN_WORKING_BYTES
        {
            let mut unfinished = None;
            for family in 0..self.drains.len() {
                if !self.read_key(family, hash, limits.key_bytes())? && unfinished.replace(family).is_some() {
                    return Err(limits.key_too_large());
                }
            }
            if let Some(family) = unfinished {
                return self.divide(hash, family, limits);
            }
        }
        Ok(self.drains.iter_mut().map(Drain::take).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Reads a key's records until the family has `max_bytes`, and returns whether that was all of them.
    fn read_key(&mut self, family: usize, hash: KeyHash, max_bytes: usize) -> Result<bool> {
        let drain = &mut self.drains[family];
        while drain.peek() == Some(hash) {
            if drain.memory_bytes() >= max_bytes {
                return Ok(false);
            }
            drain.read(hash)?;
        }
        Ok(true)
    }

    /// Returns all that has been read, which ends with the first piece of a key that is too large.
    fn divide(&mut self, hash: KeyHash, family: usize, limits: Limits) -> Result<TableDeltas> {
        if !self.is_divisible[family] {
            return Err(limits.key_too_large());
        }
        let others = self.drains[1 - family].take()?;
        let of_key = others.iter().map(|(table, delta)| Ok((table.clone(), delta.with_hash(hash)?)));
        self.divided = Some((hash, family, of_key.collect::<Result<_>>()?));
        Ok([others, self.drains[family].take()?].concat())
    }
}
