//! The `scan.*` options.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::time::Duration;

use freshet_core::{BATCH_ROWS, Error, FromOption, Options, Result};

use crate::table::Declared;

pub(crate) struct SourceOptions {
    pub(super) start: Mark,
    pub(super) end: Option<Mark>,
    pub(super) discovery: Option<Duration>,
    pub(super) batch_records: usize,
}

/// A place in every partition.
#[derive(Clone, PartialEq)]
pub(super) enum Mark {
    Earliest,
    Latest,
    Group,
    /// The first record at or after these milliseconds since 1970, or else the partition's end.
    Timestamp(i64),
    Specific(Offsets),
}

/// By partition.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Offsets(pub BTreeMap<i32, i64>);

impl SourceOptions {
    pub fn new(options: &Options, is_upsert: bool) -> Result<Self> {
        let [group, latest, timestamp, specific] = [
            ("group-offsets", Mark::Group),
            ("latest-offset", Mark::Latest),
            ("timestamp", Mark::Timestamp(0)),
            ("specific-offsets", Mark::Specific(Offsets::default())),
        ];
        let starts = [group, latest, timestamp, specific, ("earliest-offset", Mark::Earliest)];
        let ends = starts[..4].iter().map(|(name, mark)| (*name, Some(mark.clone())));
        let ends: Vec<_> = [("unbounded", None)].into_iter().chain(ends).collect();
        let start = match is_upsert {
            true => Mark::Earliest,
            false => options.choose("scan.startup.mode", &starts)?.detailed(options, "scan.startup")?,
        };
        let end =
            options.choose("scan.bounded.mode", &ends)?.map(|end| end.detailed(options, "scan.bounded"));
        let discovery =
            options.get_or("scan.topic-partition-discovery.interval", Duration::from_secs(300))?;
        let most_records = options.get("properties.max.poll.records")?.map(NonZeroUsize::get);
        Ok(Self {
            start,
            end: end.transpose()?,
            discovery: Some(discovery).filter(|interval| !interval.is_zero()),
            batch_records: most_records.unwrap_or(BATCH_ROWS).min(BATCH_ROWS),
        })
    }

    /// Refuses what matters only to a table that is read.
    pub(super) fn check(&self, table: &Declared) -> Result<()> {
        for mark in [&self.start].into_iter().chain(&self.end) {
            if *mark == Mark::Group && table.cluster.property("group.id").is_none() {
                return Err(Error::user("'group-offsets' needs the option 'properties.group.id'").with_hint(
                    "name the group, or set 'scan.startup.mode' to 'earliest-offset' or 'latest-offset'",
                ));
            }
            if matches!(mark, Mark::Specific(_)) && table.topics.only().is_none() {
                return Err(Error::user("'specific-offsets' serves only for a single topic"));
            }
        }
        Ok(())
    }
}

impl Mark {
    /// Reads the option that says which time, or which offsets.
    fn detailed(self, options: &Options, family: &str) -> Result<Self> {
        Ok(match self {
            Self::Timestamp(_) => {
                let millis: u64 = options.require(&format!("{family}.timestamp-millis"))?;
                Self::Timestamp(millis.try_into().unwrap_or(i64::MAX))
            }
            Self::Specific(_) => Self::Specific(options.require(&format!("{family}.specific-offsets"))?),
            whole => whole,
        })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Earliest => f.write_str("the earliest offsets"),
            Self::Latest => f.write_str("the latest offsets"),
            Self::Group => f.write_str("the group's offsets"),
            Self::Timestamp(millis) => write!(f, "timestamp {millis}"),
            Self::Specific(offsets) => write!(f, "offsets {:?}", offsets.0),
        }
    }
}

impl FromOption for Offsets {
    fn from_option(text: &str) -> Result<Self> {
        let pair = |text: &str| {
            let (partition, offset) = text.split_once(',')?;
            let partition: i32 = partition.trim().strip_prefix("partition:")?.parse().ok()?;
            let offset: i64 = offset.trim().strip_prefix("offset:")?.parse().ok()?;
            (partition >= 0 && offset >= 0).then_some((partition, offset))
        };
        text.split_terminator(';').map(pair).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Error::user(format!("'{text}' is not a list of offsets"))
                .with_hint("write it as 'partition:0,offset:42;partition:1,offset:300'")
        })
    }
}
