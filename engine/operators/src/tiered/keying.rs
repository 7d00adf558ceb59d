//! What the cold tier must know about each operator: its keys, its families of tables, and its clock.

use std::time::Duration;

use freshet_core::{Changelog, Watermark};
use freshet_state::cold::FamilySpec;

use crate::OperatorSpec;
use crate::batch::{BatchOverSpec, BatchSpec};
use crate::changelog::{ChangelogSpec, FeedHistory, KeyedStore};
use crate::join::{self, JoinSpec, LEFT, RIGHT, StreamJoinSpec, Timing};
use crate::over::OverCall;
use crate::rank::RankSpec;
use crate::window::{LocalTime, WindowWork};

/// The family of an operator that has only one.
const WHOLE: &str = "state";

pub struct Keying {
    /// Where there are several, each has the one table of its name.
    pub families: Vec<FamilySpec>,
    pub ports: Vec<Port>,
    /// Whether the end of the input concerns every key, with a timer or without.
    pub needs_all_at_end: bool,
    /// Present if the operator emits all its rows in one order.
    pub sort: Option<BatchOverSpec>,
    clock: LocalTime,
    is_on_processing_time: bool,
}

pub struct Port {
    pub key_columns: Vec<usize>,
    /// The families that must be loaded for a row of this input. It may add to the others without reading them.
    pub loads: Vec<usize>,
    /// A row with a NULL in any of these needs no state, because it matches nothing.
    pub needless_if_null: Vec<usize>,
    /// Present for a join in which a row of this input need not remember whether it has a match: the other input's family.
    /// The rows can then be joined with that one piece at a time.
    pub joins_pieces_of: Option<usize>,
}

impl Keying {
    /// Returns `None` if the operator's state stays in memory: it has a single key that every row needs, or rows that
    /// hold the watermark back.
    pub fn of(spec: &OperatorSpec) -> Option<Self> {
        match spec {
            OperatorSpec::Aggregate(spec) => Self::by(&spec.key_columns(), spec.ttl),
            OperatorSpec::Batch(spec) => Some(Self { needs_all_at_end: true, ..Self::of_batch(spec)? }),
            OperatorSpec::Changelog(
                ChangelogSpec::Normalize(rows)
                | ChangelogSpec::UpsertMaterialize(rows)
                | ChangelogSpec::NonDeterministicUpdate { rows, .. },
            ) => Self::by(&rows.keys, rows.ttl),
            OperatorSpec::Changelog(ChangelogSpec::CompleteRetractions(spec)) => {
                Self::by(&Vec::from_iter(spec.rows.keys.iter().map(|&key| spec.kept[key])), spec.rows.ttl)
            }
            OperatorSpec::Join(JoinSpec::Streams(spec)) => {
                let mut keying = Self::of_join(spec);
                // A key with timers must be in memory as a whole, or not at all.
                if spec.timing != Timing::Regular {
                    keying.ports.iter_mut().for_each(|port| port.joins_pieces_of = None);
                }
                Some(keying)
            }
            OperatorSpec::Over(spec) if spec.calls.iter().any(|call| matches!(call, OverCall::Lead(_))) => {
                None
            }
            OperatorSpec::Over(spec) => Self::by(&spec.partition, spec.ttl),
            OperatorSpec::Pattern(spec) => {
                Some(Self { needs_all_at_end: true, ..Self::by(&spec.partition, spec.ttl)? })
            }
            OperatorSpec::Rank(RankSpec::TopN(spec)) => Self::by(&spec.partition, spec.ttl),
            OperatorSpec::Rank(RankSpec::Deduplicate(spec)) => {
                let mut keying = Self::by(&spec.keys, spec.ttl)?;
                keying.families[0].is_append_only = spec.time.is_none();
                Some(keying)
            }
            OperatorSpec::Window(spec) => {
                let keys = match &spec.work {
                    WindowWork::Assign { partition, .. } => partition.clone(),
                    WindowWork::Aggregate(spec) | WindowWork::Firing(spec, _) => spec.key_columns(),
                };
                Some(Self { clock: LocalTime(spec.window.zone.clone()), ..Self::by(&keys, None)? })
            }
            OperatorSpec::ProcessingTime { spec, times } => {
                let inner = Self::of(spec)?;
                // The time column is filled in later, so it cannot serve as a key here.
                let is_keyed_by_time =
                    inner.ports.iter().zip(times).any(|(port, time)| port.key_columns.contains(time));
                (!is_keyed_by_time).then_some(Self { is_on_processing_time: true, ..inner })
            }
            OperatorSpec::Calc(_)
            | OperatorSpec::Changelog(ChangelogSpec::Upserts { .. } | ChangelogSpec::Repeat)
            | OperatorSpec::CurrentWatermark
            | OperatorSpec::Join(JoinSpec::Unnest(_))
            | OperatorSpec::Kinds(_)
            | OperatorSpec::Lookup(_)
            | OperatorSpec::Rank(RankSpec::TemporalSort { .. }) => None,
        }
    }

    fn of_batch(spec: &BatchSpec) -> Option<Self> {
        let only_appends = |mut keying: Self| {
            keying.ports.iter_mut().for_each(|port| port.loads.clear());
            keying
        };
        match spec {
            BatchSpec::Aggregate(spec) | BatchSpec::WindowAggregate { aggregate: spec, .. } => {
                Self::by(&spec.key_columns(), None)
            }
            BatchSpec::TopN(spec) => Self::by(&spec.partition, None),
            BatchSpec::Join(spec) => Some(only_appends(Self::of_join(spec))),
            BatchSpec::Over(spec) if spec.changelog != Changelog::InsertOnly => {
                Self::by(&spec.partition, None)
            }
            BatchSpec::Over(spec) if spec.partition.is_empty() && spec.calls.is_empty() => {
                Some(only_appends(Self { sort: Some(spec.clone()), ..Self::whole(&[], None) }))
            }
            BatchSpec::Over(spec) => Self::by(&spec.partition, None).map(only_appends),
        }
    }

    fn of_join(spec: &StreamJoinSpec) -> Self {
        let (inputs, is_regular) = ([&spec.left, &spec.right], spec.timing == Timing::Regular);
        let adds_only = |side: usize| is_regular && inputs[side].changelog == Changelog::InsertOnly;
        let family = |side: usize| FamilySpec {
            name: join::TABLES[side],
            ttl: inputs[side].ttl.filter(|_| is_regular),
            is_append_only: adds_only(side) && spec.kind.gives_pairs() && !spec.kind.tags(side),
        };
        let mut families = vec![family(LEFT), family(RIGHT)];
        if matches!(spec.timing, Timing::Temporal { .. }) {
            families.push(FamilySpec { name: KeyedStore::TABLE, ttl: spec.left.ttl, is_append_only: false });
        }
        let port = |side: usize| {
            // A semi or anti join asks whether a right row is the first of its key.
            let only_appends = adds_only(side) && (side == LEFT || spec.kind.gives_pairs());
            let loads = (0..families.len()).filter(|&family| !(only_appends && family == side)).collect();
            let joins_pieces_of = (!spec.kind.tags(side)).then_some(1 - side);
            let strict = inputs[side].keys.iter().zip(&spec.null_safe).filter(|(_, is_safe)| !**is_safe);
            // A retraction of a row that is shown without a partner must still find that row.
            let skips_nulls = only_appends || !spec.kind.shows(side, false);
            let needless_if_null = strict.map(|(&column, _)| column).filter(|_| skips_nulls).collect();
            Port { key_columns: inputs[side].keys.clone(), loads, needless_if_null, joins_pieces_of }
        };
        Self { ports: vec![port(LEFT), port(RIGHT)], families, ..Self::whole(&[], None) }
    }

    fn by(key_columns: &[usize], ttl: Option<Duration>) -> Option<Self> {
        (!key_columns.is_empty()).then(|| Self::whole(key_columns, ttl))
    }

    fn whole(key_columns: &[usize], ttl: Option<Duration>) -> Self {
        Self {
            families: vec![FamilySpec { name: WHOLE, ttl, is_append_only: false }],
            ports: vec![Port {
                key_columns: key_columns.to_vec(),
                loads: vec![0],
                needless_if_null: Vec::new(),
                joins_pieces_of: None,
            }],
            needs_all_at_end: false,
            sort: None,
            clock: LocalTime::default(),
            is_on_processing_time: false,
        }
    }

    /// Returns `None` for a table that is about the whole subtask, and so stays in memory.
    pub fn family_of(&self, table: &str) -> Option<usize> {
        match self.families[..] {
            _ if table == FeedHistory::TABLE => None,
            [_] => Some(0),
            _ => self.families.iter().position(|family| family.name == table),
        }
    }

    /// The time through which the operator's timers have fired, in the terms in which it lists them.
    pub fn fired_through(&self, watermark: Watermark, now_millis: i64) -> i64 {
        let is_by_clock = self.is_on_processing_time && watermark != Watermark::END;
        self.clock.passed(if is_by_clock { Watermark(now_millis - 1) } else { watermark })
    }
}
