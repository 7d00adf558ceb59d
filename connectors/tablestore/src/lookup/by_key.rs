//! The caches `None` and `LRU`: asks the service for the keys that are not remembered, in batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_core::connector::{Checked, Gauge, Gauges, Lookup, Matches};
use freshet_core::{Batch, Error, Result};
use lru::LruCache;
use parking_lot::Mutex;
use tablestore_client::proto::{PrimaryKeySchema, PrimaryKeyType};
use tablestore_client::{Cell, Encoder, Key, Row, Value};

use super::options::Cache;
use super::packing::Packing;
use crate::columns::key_names;
use crate::remote::{Remote, fault};
use crate::table::Declared;

/// A packed row, or that there is none.
type Answer = Option<Bytes>;
/// By packed key, with the time of asking.
type Recent = LruCache<Vec<u8>, (Instant, Answer)>;

pub struct ByKey {
    declared: Arc<Declared>,
    packing: Packing,
    remote: Remote,
    recent: Option<Mutex<Recent>>,
    hits: AtomicUsize,
    misses: AtomicUsize,
}

impl ByKey {
    pub fn new(declared: Arc<Declared>, packing: Packing) -> Result<Self> {
        let options = &declared.lookup;
        let recent =
            (options.cache == Cache::Recent).then(|| Mutex::new(LruCache::sparse(options.cache_rows)));
        let (hits, misses) = Default::default();
        let lookup = Self { remote: declared.address.remote(), declared, packing, recent, hits, misses };
        lookup.places_of(&lookup.declared.key_names())?;
        Ok(lookup)
    }

    /// Where each of a key's columns is among the join's keys.
    fn places_of(&self, key: &[&str]) -> Result<Vec<usize>> {
        let place = |name: &&str| {
            self.packing.keys().iter().position(|column| column.name == *name).ok_or_else(|| {
                Error::user(format!("option 'cache': the join leaves out the key column '{name}'"))
                    .with_hint(format!("join on all of ({}), or set 'cache' = 'ALL'", key.join(", ")))
            })
        };
        key.iter().map(place).collect()
    }

    async fn key_places(&self, remote: &Remote) -> Result<Vec<usize>> {
        let table = remote.meta().await?;
        self.packing.check_against(table)?;
        self.places_of(&key_names(table))
    }

    /// The answer to each key that is remembered.
    fn recall(&self, keys: &[Vec<u8>]) -> Vec<Option<Answer>> {
        let Some(mut recent) = self.recent.as_ref().map(Mutex::lock) else { return vec![None; keys.len()] };
        let now = Instant::now();
        let is_fresh = |asked_at: Instant| self.declared.lookup.life.is_none_or(|life| now - asked_at < life);
        let recall = |key| recent.get(key).filter(|entry| is_fresh(entry.0)).map(|entry| entry.1.clone());
        keys.iter().map(recall).collect()
    }

    fn remember(&self, key: &[u8], answer: &Answer, asked_at: Instant) {
        let Some(mut recent) = self.recent.as_ref().map(Mutex::lock) else { return };
        if answer.is_some() || self.declared.lookup.caches_misses {
            recent.put(key.to_vec(), (asked_at, answer.clone()));
        } else {
            recent.pop(key);
        }
    }

    /// The table's key for each of `rows`. One that is too long for any row to have is left out.
    fn table_keys(&self, keys: &Batch, rows: &[usize], places: &[usize]) -> (Vec<usize>, Vec<Key>) {
        let (values, mut encoder, mut key) =
            (self.packing.key_values(keys), Encoder::default(), Row::default());
        let encode = |&row: &usize| {
            key.clear();
            for &place in places {
                key.key.push(Cell::new(&self.packing.columns[place].name, values[place](row)?));
            }
            Some((row, encoder.key(&key).ok()?))
        };
        rows.iter().filter_map(encode).unzip()
    }

    /// The join may compare more columns than the table's key has, and those must match too.
    fn answer(&self, key: &[u8], fetched: Option<Bytes>) -> Result<Answer> {
        let (Some(fetched), mut packed) = (fetched, Vec::new()) else { return Ok(None) };
        self.packing.pack_row(&Row::decode(&fetched).map_err(fault)?, &mut packed)?;
        Ok(packed.starts_with(key).then(|| packed.into()))
    }
}

#[async_trait]
impl Lookup for ByKey {
    fn describe(&self) -> String {
        let cache = if self.recent.is_some() { "recent rows cached" } else { "not cached" };
        format!("{}, {cache}", self.declared.address.describe())
    }

    fn may_reorder(&self) -> bool {
        self.declared.lookup.may_reorder
    }

    async fn fetch(&self, keys: Batch) -> Result<Matches> {
        let packed = self.packing.pack_keys(&keys)?;
        let mut answers = self.recall(&packed);
        let unknown: Vec<_> = (0..keys.rows()).filter(|&row| answers[row].is_none()).collect();
        self.hits.fetch_add(keys.rows() - unknown.len(), Ordering::Relaxed);
        self.misses.fetch_add(unknown.len(), Ordering::Relaxed);

        let (asked, table_keys) = self.table_keys(&keys, &unknown, &self.key_places(&self.remote).await?);
        let (columns, asked_at) = (self.remote.columns_to_get(self.packing.names()).await?, Instant::now());
        for (row, fetched) in asked.into_iter().zip(self.remote.rows(&table_keys, &columns).await?) {
            let answer = self.answer(&packed[row], fetched)?;
            self.remember(&packed[row], &answer, asked_at);
            answers[row] = Some(answer);
        }
        let found =
            answers.iter().enumerate().filter_map(|(row, answer)| Some((row, answer.as_ref()?.as_deref()?)));
        self.packing.matches(found)
    }

    async fn check(&self) -> Result<Checked> {
        let remote = self.declared.address.impatient_remote();
        self.key_places(&remote).await?;
        let any_key = Row::new(remote.meta().await?.primary_key.iter().map(any_value).collect(), Vec::new());
        remote.rows(&[Encoder::default().key(&any_key).map_err(fault)?], &[]).await?;
        Ok(Checked::passed("found the table, and it may be asked by key")
            .but_for("the types of the columns outside its key"))
    }

    async fn serve(&self, _holds: &(dyn Fn(usize) + Sync)) -> Result<()> {
        self.key_places(&self.remote).await.map(drop)
    }

    fn gauges(&self) -> Gauges {
        let count = |counter: &AtomicUsize| Gauge::Sum(counter.load(Ordering::Relaxed) as f64);
        vec![("cacheHits", count(&self.hits)), ("cacheMisses", count(&self.misses))]
    }
}

fn any_value(column: &PrimaryKeySchema) -> Cell<'_> {
    let value = match column.r#type() {
        PrimaryKeyType::Integer => Value::Integer(0),
        PrimaryKeyType::String => Value::String("0"),
        PrimaryKeyType::Binary => Value::Binary(b"0"),
    };
    Cell::new(&column.name, value)
}
