//! The memory that the state of a worker's jobs may take. When it runs out, the largest operators spill to disk. Only
//! if what cannot spill exceeds it does the job with the most of that fail, and the others go on.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use freshet_core::{ByteSize, Error};
use freshet_operators::tiered::Usage;
use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// No job fails for less than this, however small the budget is.
const MIN_PINNED_BYTES: usize = 8 << 20;
/// What a spill needs beside the state that it writes. The budget keeps room for that.
const SPILL_OVERHEAD_PERCENT: usize = 25;

pub struct Budget {
    limit_bytes: usize,
    /// The sums of all claims.
    held: Held,
    holders: AtomicUsize,
    accounts: Mutex<Vec<Weak<Account>>>,
}

/// As in [`Usage`].
#[derive(Default)]
struct Held {
    memory_bytes: AtomicUsize,
    spillable_bytes: AtomicUsize,
    pinned_bytes: AtomicUsize,
    /// Set when the operator has been chosen to spill, until it does.
    must_spill: AtomicBool,
    /// Whether it counts among the budget's holders.
    is_holder: AtomicBool,
}

/// What one deployment holds.
pub struct Account {
    budget: Arc<Budget>,
    /// Each claim's operator and bytes.
    claims: Mutex<Vec<(String, Arc<Held>)>>,
    eviction: SetOnce<Error>,
}

/// What one subtask of one operator holds, until it is dropped.
pub struct Claim {
    account: Arc<Account>,
    held: Arc<Held>,
}

fn get(bytes: &AtomicUsize) -> usize {
    bytes.load(Ordering::Relaxed)
}

impl Budget {
    pub fn new(limit: ByteSize) -> Arc<Self> {
        let limit_bytes = limit.0.try_into().unwrap_or(usize::MAX);
        Arc::new(Self {
            limit_bytes,
            held: Held::default(),
            holders: AtomicUsize::new(0),
            accounts: Mutex::default(),
        })
    }

    pub fn open(self: &Arc<Self>) -> Arc<Account> {
        let account =
            Arc::new(Account { budget: self.clone(), claims: Mutex::default(), eviction: SetOnce::new() });
        let mut accounts = self.accounts.lock();
        accounts.retain(|account| account.strong_count() > 0);
        accounts.push(Arc::downgrade(&account));
        account
    }

    fn accounts(&self) -> Vec<Arc<Account>> {
        self.accounts.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn hard_limit_bytes(&self) -> usize {
        self.limit_bytes.max(MIN_PINNED_BYTES)
    }

    /// Chooses the largest operators. They spill at the same time, because one that spills holds up the others of its job
    /// anyway. If they are too busy to notice and memory goes on rising, smaller ones are chosen too.
    fn choose_spillers(&self) {
        let spillable_bytes = get(&self.held.spillable_bytes);
        let needed_bytes = get(&self.held.memory_bytes) + spillable_bytes / 100 * SPILL_OVERHEAD_PERCENT;
        let excess = needed_bytes.saturating_sub(self.limit_bytes);
        // If little of the memory can spill, doing so would slow the job down and free nearly nothing.
        if excess == 0 || spillable_bytes < self.limit_bytes / 16 {
            return;
        }
        let of_account = |account: Arc<Account>| {
            Vec::from_iter(account.claims.lock().iter().map(|(_, held)| held.clone()))
        };
        let claims: Vec<_> = self.accounts().into_iter().flat_map(of_account).collect();
        let largest = claims.iter().map(|held| get(&held.spillable_bytes)).max().unwrap_or(0);
        let least = largest / if excess > self.limit_bytes / 8 { 8 } else { 2 };
        for held in claims.iter().filter(|held| get(&held.spillable_bytes) > least) {
            held.must_spill.store(true, Ordering::Relaxed);
        }
    }

    /// A job that has been evicted no longer counts, though it may not yet have let go of its memory.
    fn evict_largest(&self) {
        let accounts = self.accounts.lock();
        let staying =
            accounts.iter().filter_map(Weak::upgrade).filter(|account| !account.eviction.initialized());
        let held: Vec<_> = staying.map(|account| (account.pinned_by_operator(), account)).collect();
        let total = |operators: &BTreeMap<String, usize>| operators.values().sum::<usize>();
        if held.iter().map(|(operators, _)| total(operators)).sum::<usize>() > self.hard_limit_bytes()
            && let Some((operators, account)) = held.iter().max_by_key(|(operators, _)| total(operators))
            && let Some((operator, &bytes)) = operators.iter().max_by_key(|(_, bytes)| **bytes)
        {
            _ = account.eviction.set(self.outgrown(operator, ByteSize(bytes as u64)));
        }
    }

    fn outgrown(&self, operator: &str, held: ByteSize) -> Error {
        let error = Error::user(format!(
            "it holds {held} that cannot go to disk, and state has outgrown the worker's budget of {}",
            ByteSize(self.limit_bytes as u64)
        ));
        error.within(operator).with_hint(
            "resume the job with a larger --state-memory or on more workers, or let state expire with 'table.exec.state.ttl'",
        )
    }
}

impl Account {
    pub fn claim(self: &Arc<Self>, operator: &str) -> Claim {
        let held = Arc::new(Held::default());
        self.claims.lock().push((operator.to_owned(), held.clone()));
        Claim { account: self.clone(), held }
    }

    /// Ends if the deployment must give way.
    pub async fn evicted(&self) -> Error {
        self.eviction.wait().await.clone()
    }

    fn pinned_by_operator(&self) -> BTreeMap<String, usize> {
        let mut operators = BTreeMap::new();
        for (operator, held) in &*self.claims.lock() {
            *operators.entry(operator.clone()).or_default() += get(&held.pinned_bytes);
        }
        operators
    }
}

impl Claim {
    pub fn limit_bytes(&self) -> usize {
        self.account.budget.limit_bytes
    }

    /// How many claims on the same budget hold memory.
    pub fn operators(&self) -> usize {
        get(&self.account.budget.holders)
    }

    /// For memory that is held only for a moment. It makes others spill, but fails no job.
    pub fn add(&self, bytes: usize) {
        self.held.memory_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.account.budget.held.memory_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    /// Undoes [`Self::add`].
    pub fn release(&self, bytes: usize) {
        self.add(bytes.wrapping_neg());
    }

    /// For memory that cannot spill.
    pub fn pin(&self, bytes: usize) {
        self.set(Usage { memory_bytes: bytes, pinned_bytes: bytes, ..Usage::default() });
    }

    pub fn set(&self, usage: Usage) {
        let (budget, pinned_before) = (&self.account.budget, get(&self.held.pinned_bytes));
        let holds = usage.memory_bytes > 0;
        if self.held.is_holder.swap(holds, Ordering::Relaxed) != holds {
            budget.holders.fetch_add(if holds { 1 } else { 1_usize.wrapping_neg() }, Ordering::Relaxed);
        }
        for (own, total, bytes) in [
            (&self.held.memory_bytes, &budget.held.memory_bytes, usage.memory_bytes),
            (&self.held.spillable_bytes, &budget.held.spillable_bytes, usage.spillable_bytes),
            (&self.held.pinned_bytes, &budget.held.pinned_bytes, usage.pinned_bytes),
        ] {
            let change = bytes.wrapping_sub(own.swap(bytes, Ordering::Relaxed));
            if change != 0 {
                total.fetch_add(change, Ordering::Relaxed);
            }
        }
        if usage.pinned_bytes > pinned_before && get(&budget.held.pinned_bytes) > budget.hard_limit_bytes() {
            budget.evict_largest();
        }
    }

    /// Sets the claim, and returns whether its operator must spill. That memory then counts as free at once, so that no
    /// other operator spills for the same shortage.
    pub fn set_or_spill(&self, usage: Usage) -> bool {
        self.set(usage);
        self.account.budget.choose_spillers();
        let must_spill = self.held.must_spill.swap(false, Ordering::Relaxed);
        if must_spill {
            self.set(Usage {
                memory_bytes: usage.memory_bytes - usage.spillable_bytes,
                spillable_bytes: 0,
                ..usage
            });
        }
        must_spill
    }

    /// Whether the operator is a large part of a shortage that cannot wait for the next spill.
    pub fn is_overdrawn(&self) -> bool {
        let (budget, own) = (&self.account.budget, get(&self.held.spillable_bytes));
        let limit = budget.hard_limit_bytes();
        get(&budget.held.memory_bytes) > limit.saturating_add(limit / 4) && own > limit / 16
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.set(Usage::default());
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn the_largest_job_gives_way_whichever_took_the_last_byte() {
        let budget = Budget::new(ByteSize(100 << 20));
        let (large, small) = (budget.open(), budget.open());
        let claims = [("join", 25), ("join", 25), ("rank", 30)].map(|(operator, mib)| {
            let claim = large.claim(operator);
            claim.pin(mib * MIB);
            claim
        });
        let growing = small.claim("sum");
        let eviction =
            |account: &Account| account.evicted().now_or_never().map(|error| error.message().to_owned());
        growing.pin(20 * MIB);
        assert_eq!([&large, &small].map(|account| eviction(account)), [None, None]);
        growing.pin(20 * MIB + 1);
        assert!(eviction(&large).unwrap().starts_with("join: it holds 50.0 MiB"));
        growing.pin(90 * MIB);
        drop(claims);
        growing.pin(100 * MIB);
        assert_eq!(eviction(&small), None);
        growing.pin(100 * MIB + 1);
        assert!(eviction(&small).is_some());
    }

    #[test]
    fn the_largest_operators_spill_together_and_others_if_memory_still_rises() {
        let account = Budget::new(ByteSize(125 << 20)).open();
        let [large, small] = ["join", "sum"].map(|operator| account.claim(operator));
        let spills = |claim: &Claim, mib| {
            claim.set_or_spill(Usage {
                memory_bytes: mib * MIB,
                spillable_bytes: mib * MIB,
                ..Usage::default()
            })
        };
        assert_eq!([spills(&large, 80), spills(&small, 20), spills(&small, 25)], [false; 3]);
        assert_eq!([spills(&large, 80), spills(&small, 25)], [true, false]);
        assert_eq!([spills(&large, 60), spills(&small, 41), spills(&large, 60)], [false, true, true]);
        assert_eq!([spills(&large, 90), spills(&small, 20), spills(&small, 25)], [false, false, true]);
        assert!(account.evicted().now_or_never().is_none());
    }
}
