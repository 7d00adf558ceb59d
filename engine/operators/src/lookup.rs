//! The lookup join, like Flink's `AsyncLookupJoinRunner`. It sends each batch's keys to an external table,
//! and joins the batch when the answer arrives.
//!
//! The batches that are waiting for an answer are checkpointed as the operator's state, so for insert-only
//! input a slow table does not delay a barrier.
//!
//! With retries, the keys that found no row are requested again, and their whole batch waits for that. Its place
//! in the order, its watermark and its checkpoint are therefore those of any batch that waits.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::{Array, UInt32Array};
use arrow_select::concat::concat;
use arrow_select::take::take;
use freshet_core::connector::{Lookup, Matches};
use freshet_core::{BATCH_ROWS, Batch, Changelog, Result, Subtask, Type, Watermark};
use freshet_functions::{Expr, evaluate_all};
use freshet_state::{Changes, Delta, InFlightRows, KeyIndex, Keys, Scope};

use crate::layout::StoredTable;
use crate::{Operator, Request, Stateful};

/// The limit on waiting rows. It allows enough concurrent requests to hide a table's latency.
const MAX_WAITING_ROWS: usize = 4 * BATCH_ROWS;
const TABLE: &str = "waiting";

/// The result has the input's columns and then the table's.
#[derive(Clone)]
pub struct LookupSpec {
    pub table: Arc<dyn Lookup>,
    pub input: Vec<Type>,
    pub changelog: Changelog,
    /// Expressions on the input that have the types of the table's key columns. A row with a NULL key matches
    /// nothing.
    pub keys: Vec<Expr>,
    /// The rest of the join's condition, over the result's columns.
    pub condition: Option<Expr>,
    /// For a `LEFT JOIN`: a row without a match is emitted padded with NULLs.
    pub keeps_unmatched: bool,
    pub retries: Option<LookupRetries>,
}

/// How a key that finds no row is looked up again, like Flink's `ResultRetryStrategy`. A row that fails the rest of the
/// condition is no miss.
#[derive(Clone, Copy)]
pub struct LookupRetries {
    pub delay: Duration,
    /// Besides the first attempt.
    pub count: usize,
}

impl fmt::Display for LookupRetries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "after {:?}, at most {} times", self.delay, self.count)
    }
}

pub struct LookupJoin {
    spec: LookupSpec,
    /// The batches that wait for an answer, by request id and therefore in input order.
    waiting: BTreeMap<u64, Waiting>,
    waiting_rows: usize,
    next_request: u64,
    requests: VecDeque<Request>,
    /// The answers that have arrived since the last `pull`, each with its request id.
    answered: Vec<(u64, Matches)>,
    joining: Option<Joining>,
    watermark: Watermark,
    backlog: InFlightRows,
}

struct Waiting {
    batch: Batch,
    /// For each row, its key's position in the request, unless the key has a NULL.
    keys: Vec<Option<u32>>,
    /// The watermark when the batch arrived. The output's watermark must not pass it until the batch has been
    /// emitted.
    watermark: Watermark,
    /// The distinct keys, as in the first request.
    asked: Batch,
    /// The positions among them of the keys that the current request asks for. It is `None` once the answer is final.
    pending: Option<Vec<u32>>,
    retries_left: usize,
    /// The answers so far, by the keys' positions in the first request.
    answers: Vec<Matches>,
}

/// An answered batch that is being joined and emitted.
struct Joining {
    input: Waiting,
    found: Batch,
    /// For each requested key, the positions of its rows in `found`.
    matches: Vec<Vec<u32>>,
    next_row: usize,
}

impl LookupJoin {
    pub fn new(spec: LookupSpec, subtask: Subtask) -> Self {
        Self {
            backlog: InFlightRows::new(spec.input.iter().map(Type::arrow).collect(), subtask),
            spec,
            waiting: BTreeMap::new(),
            waiting_rows: 0,
            next_request: 0,
            requests: VecDeque::new(),
            answered: Vec::new(),
            joining: None,
            watermark: Watermark::START,
        }
    }

    fn request(&mut self, id: u64, keys: Batch, retry_after: Option<Duration>) {
        let (table, holds_barriers) = (self.spec.table.clone(), self.spec.changelog != Changelog::InsertOnly);
        self.requests.push_back(Request { id, table, keys, holds_barriers, retry_after });
    }

    /// Adds an answer to its batch, and asks again for the keys that it lacks if a retry is left.
    fn receive(&mut self, request: u64, mut matches: Matches) -> Result<()> {
        let Some(waiting) = self.waiting.get_mut(&request) else { return Ok(()) };
        let Some(pending) = waiting.pending.take() else { return Ok(()) };
        let mut is_missing = vec![true; pending.len()];
        for key in &mut matches.keys {
            is_missing[*key as usize] = false;
            *key = pending[*key as usize];
        }
        // The first answer is kept even if it has no row, since it has the columns.
        if waiting.answers.is_empty() || !matches.keys.is_empty() {
            waiting.answers.push(matches);
        }
        if waiting.retries_left > 0 && is_missing.contains(&true) {
            let missing: Vec<_> =
                pending.into_iter().zip(is_missing).filter(|key| key.1).map(|key| key.0).collect();
            let keys = waiting.asked.take(&missing.clone().into())?;
            (waiting.pending, waiting.retries_left) = (Some(missing), waiting.retries_left - 1);
            self.request(request, keys, self.spec.retries.map(|retries| retries.delay));
        }
        Ok(())
    }

    /// Takes the next batch that can be emitted. Only insert-only batches may overtake each other.
    fn take_answered(&mut self) -> Option<Waiting> {
        let reach = if self.spec.table.may_reorder() && self.spec.changelog == Changelog::InsertOnly {
            usize::MAX
        } else {
            1
        };
        let (&request, _) = self.waiting.iter().take(reach).find(|(_, waiting)| waiting.pending.is_none())?;
        self.waiting.remove(&request).inspect(|input| self.waiting_rows -= input.batch.rows())
    }
}

impl Joining {
    fn new(mut input: Waiting) -> Result<Self> {
        let answers = std::mem::take(&mut input.answers);
        let mut matches = vec![Vec::new(); input.asked.rows()];
        let keys = answers.iter().flat_map(|answer| &answer.keys);
        (0..).zip(keys).for_each(|(row, &key)| matches[key as usize].push(row));
        let column = |at: usize| {
            Ok(concat(&answers.iter().map(|answer| &**answer.rows.column(at)).collect::<Vec<_>>())?)
        };
        let columns = (0..answers[0].rows.columns().len()).map(column).collect::<Result<_>>()?;
        let found = Batch::new(columns, answers.iter().map(|answer| answer.keys.len()).sum());
        Ok(Self { input, found, matches, next_row: 0 })
    }

    /// Joins the next input rows, until there is about one batch of results.
    fn next(&mut self, spec: &LookupSpec) -> Result<Batch> {
        let (first, mut pairs) = (self.next_row as u32, Vec::new());
        while self.next_row < self.input.batch.rows() && pairs.len() < BATCH_ROWS {
            let found = self.input.keys[self.next_row].map_or(&[][..], |key| &self.matches[key as usize]);
            pairs.extend(found.iter().map(|&found| (self.next_row as u32, Some(found))));
            self.next_row += 1;
        }
        if let Some(condition) = &spec.condition {
            let holds = condition.evaluate(&self.rows(&pairs)?)?;
            let mut holds = holds.as_boolean().iter();
            pairs.retain(|_| holds.next() == Some(Some(true)));
        }
        if spec.keeps_unmatched {
            let is_unmatched = |row: &u32| pairs.binary_search_by_key(row, |pair| pair.0).is_err();
            let unmatched: Vec<_> = (first..self.next_row as u32).filter(is_unmatched).collect();
            pairs.extend(unmatched.into_iter().map(|row| (row, None)));
            pairs.sort_by_key(|pair| pair.0);
        }
        self.rows(&pairs)
    }

    fn rows(&self, pairs: &[(u32, Option<u32>)]) -> Result<Batch> {
        let left = self.input.batch.take(&pairs.iter().map(|pair| pair.0).collect())?;
        let found: UInt32Array = pairs.iter().map(|pair| pair.1).collect();
        let right = self.found.columns().iter().map(|column| Ok(take(column, &found, None)?));
        Ok(left.with_columns(left.columns().iter().cloned().map(Ok).chain(right).collect::<Result<_>>()?))
    }
}

impl Operator for LookupJoin {
    fn push(&mut self, _port: usize, batch: Batch) -> Result<()> {
        let columns = Batch::new(evaluate_all(&self.spec.keys, &batch)?, batch.rows());
        let (mut encoded, mut distinct) = (Keys::default(), KeyIndex::default());
        encoded.encode(columns.columns(), batch.rows());
        let slots = distinct.update(&encoded);
        let nulls: Vec<_> = columns.columns().iter().filter_map(|column| column.logical_nulls()).collect();

        let (mut asked, mut positions) = (Vec::new(), vec![None; distinct.slot_bound()]);
        for &(row, slot) in
            distinct.added().iter().filter(|(row, _)| nulls.iter().all(|nulls| nulls.is_valid(*row)))
        {
            positions[slot as usize] = Some(asked.len() as u32);
            asked.push(row as u32);
        }
        let keys = slots.into_iter().map(|slot| positions[slot as usize]).collect();
        let (pending, asked) = (Some((0..asked.len() as u32).collect()), columns.take(&asked.into())?);
        self.request(self.next_request, asked.clone(), None);
        self.waiting_rows += batch.rows();
        let (watermark, retries_left) =
            (self.watermark, self.spec.retries.map_or(0, |retries| retries.count));
        let waiting = Waiting { batch, keys, watermark, asked, pending, retries_left, answers: Vec::new() };
        self.waiting.insert(self.next_request, waiting);
        self.next_request += 1;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        for (request, matches) in std::mem::take(&mut self.answered) {
            self.receive(request, matches)?;
        }
        while let Some(mut joining) =
            self.joining.take().map(Ok).or_else(|| self.take_answered().map(Joining::new)).transpose()?
        {
            let batch = joining.next(&self.spec)?;
            self.joining = Some(joining).filter(|joining| joining.next_row < joining.input.batch.rows());
            if !batch.is_empty() {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        self.waiting.first_key_value().map_or(input, |(_, oldest)| oldest.watermark)
    }

    fn take_request(&mut self) -> Option<Request> {
        self.requests.pop_front()
    }

    fn answer(&mut self, request: u64, matches: Matches) {
        self.answered.push((request, matches));
    }

    fn is_saturated(&self) -> bool {
        self.waiting_rows >= MAX_WAITING_ROWS
    }

    fn state(&mut self) -> Option<&mut dyn Stateful> {
        Some(self)
    }
}

impl Stateful for LookupJoin {
    fn take_changes(&mut self, _scope: Scope) -> Result<Vec<(String, Changes)>> {
        let changes = self.backlog.replace(self.waiting.values().map(|waiting| &waiting.batch))?;
        Ok(vec![(TABLE.to_owned(), changes)])
    }

    fn restore(&mut self, _table: &str, delta: &Delta) -> Result<()> {
        self.backlog.restore(delta)
    }

    fn finish_restore(&mut self) -> Result<()> {
        self.backlog.take_restored()?.into_iter().try_for_each(|batch| self.push(0, batch))
    }

    fn layout(&self) -> Vec<StoredTable> {
        vec![StoredTable::plain(TABLE)]
    }

    fn memory_bytes(&self) -> usize {
        self.waiting.values().map(|waiting| waiting.batch.memory_bytes()).sum()
    }
}
