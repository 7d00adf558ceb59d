//! The options of a lookup table.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::time::Duration;

use freshet_core::connector::TableDefinition;
use freshet_core::settings::TIME_ZONE;
use freshet_core::{Error, FromOption, Options, Result, choose};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::columns::items;

const BLACKLIST: &str = "cacheReloadTimeBlackList";
const DEFAULT_CACHE_ROWS: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    None,
    Recent,
    All,
}

impl FromOption for Cache {
    fn from_option(text: &str) -> Result<Self> {
        choose(text, &[("None", Self::None), ("LRU", Self::Recent), ("ALL", Self::All)])
    }
}

pub struct LookupOptions {
    pub cache: Cache,
    pub cache_rows: NonZeroUsize,
    /// Of an entry, or of a whole load.
    pub life: Option<Duration>,
    pub caches_misses: bool,
    pub no_reloads: Vec<Range<Timestamp>>,
    pub may_reorder: bool,
}

impl LookupOptions {
    pub fn new(table: &TableDefinition, options: &Options) -> Result<Self> {
        let (list, zone) = (options.get_or(BLACKLIST, String::new())?, table.settings.get(&TIME_ZONE));
        let no_reloads: Result<_> = items(&list).map(|item| span(item, &zone)).collect();
        // Alibaba's jobs spell "never" as a negative number, or as the largest.
        let life_ms: Option<i64> = options.get("cacheTTLMs")?;
        Ok(Self {
            cache: options.get_or("cache", Cache::All)?,
            cache_rows: options.get_or("cacheSize", DEFAULT_CACHE_ROWS)?,
            life: life_ms.and_then(|ms| ms.try_into().ok()).map(Duration::from_millis),
            caches_misses: options.get_or("cacheEmpty", false)?,
            no_reloads: no_reloads.map_err(|error| options.blame(BLACKLIST, error))?,
            may_reorder: options.get_or("async", false)?,
        })
    }
}

fn span(text: &str, zone: &TimeZone) -> Result<Range<Timestamp>> {
    let time = |text: &str| zone.to_timestamp(DateTime::strptime("%Y-%m-%d %H:%M", text.trim()).ok()?).ok();
    let span = text.split_once("->").and_then(|(start, end)| Some(time(start)?..time(end)?));
    span.filter(|span| !span.is_empty()).ok_or_else(|| {
        Error::user(format!("'{text}' is not a span of time"))
            .with_hint("write it as '2026-11-10 23:30 -> 2026-11-11 08:00'")
    })
}
