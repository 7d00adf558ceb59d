//! The memory that the state of a worker's jobs may take. When it runs out the largest job fails, and the others go on.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use freshet_core::{ByteSize, Error};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

pub struct Budget {
    limit: ByteSize,
    held_bytes: AtomicU64,
    accounts: Mutex<Vec<Weak<Account>>>,
}

/// What one deployment holds.
pub struct Account {
    budget: Arc<Budget>,
    /// Each claim's operator and bytes.
    claims: Mutex<Vec<(String, Arc<AtomicU64>)>>,
    eviction: SetOnce<Error>,
}

/// What one subtask of one operator holds, until it is dropped.
pub struct Claim {
    account: Arc<Account>,
    bytes: Arc<AtomicU64>,
}

impl Budget {
    pub fn new(limit: ByteSize) -> Arc<Self> {
        Arc::new(Self { limit, held_bytes: AtomicU64::new(0), accounts: Mutex::default() })
    }

    pub fn open(self: &Arc<Self>) -> Arc<Account> {
        let account =
            Arc::new(Account { budget: self.clone(), claims: Mutex::default(), eviction: SetOnce::new() });
        let mut accounts = self.accounts.lock();
        accounts.retain(|account| account.strong_count() > 0);
        accounts.push(Arc::downgrade(&account));
        account
    }

    /// A job that has been evicted no longer counts, though it may not yet have let go of its memory.
    fn evict_largest(&self) {
        let accounts = self.accounts.lock();
        let staying =
            accounts.iter().filter_map(Weak::upgrade).filter(|account| !account.eviction.initialized());
        let held: Vec<_> = staying.map(|account| (account.by_operator(), account)).collect();
        let total = |operators: &BTreeMap<String, u64>| operators.values().sum::<u64>();
        if held.iter().map(|(operators, _)| total(operators)).sum::<u64>() > self.limit.0
            && let Some((operators, account)) = held.iter().max_by_key(|(operators, _)| total(operators))
            && let Some((operator, &bytes)) = operators.iter().max_by_key(|(_, bytes)| **bytes)
        {
            _ = account.eviction.set(self.outgrown(operator, ByteSize(bytes)));
        }
    }

    fn outgrown(&self, operator: &str, held: ByteSize) -> Error {
        let error = Error::user(format!(
            "it holds {held}, and state has outgrown the worker's budget of {}",
            self.limit
        ));
        error.within(operator).with_hint(
            "resume the job with a larger --state-memory or on more workers, or let state expire with 'table.exec.state.ttl'",
        )
    }
}

impl Account {
    pub fn claim(self: &Arc<Self>, operator: &str) -> Claim {
        let bytes = Arc::new(AtomicU64::new(0));
        self.claims.lock().push((operator.to_owned(), bytes.clone()));
        Claim { account: self.clone(), bytes }
    }

    /// Ends if the deployment must give way.
    pub async fn evicted(&self) -> Error {
        self.eviction.wait().await.clone()
    }

    fn by_operator(&self) -> BTreeMap<String, u64> {
        let mut operators = BTreeMap::new();
        for (operator, bytes) in &*self.claims.lock() {
            *operators.entry(operator.clone()).or_default() += bytes.load(Ordering::Relaxed);
        }
        operators
    }
}

impl Claim {
    pub fn set(&self, bytes: usize) {
        let (budget, before) = (&self.account.budget, self.bytes.swap(bytes as u64, Ordering::Relaxed));
        let change = (bytes as u64).wrapping_sub(before);
        let held = budget.held_bytes.fetch_add(change, Ordering::Relaxed).wrapping_add(change);
        if bytes as u64 > before && held > budget.limit.0 {
            budget.evict_largest();
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_largest_job_gives_way_whichever_took_the_last_byte() {
        let budget = Budget::new(ByteSize(100));
        let (large, small) = (budget.open(), budget.open());
        let claims = [("join", 25), ("join", 25), ("rank", 30)].map(|(operator, bytes)| {
            let claim = large.claim(operator);
            claim.set(bytes);
            claim
        });
        let growing = small.claim("sum");
        let eviction =
            |account: &Account| account.evicted().now_or_never().map(|error| error.message().to_owned());
        growing.set(20);
        assert_eq!([&large, &small].map(|account| eviction(account)), [None, None]);
        growing.set(21);
        assert!(eviction(&large).unwrap().starts_with("join: it holds 50 B"));
        growing.set(90);
        drop(claims);
        growing.set(100);
        assert_eq!(eviction(&small), None);
        growing.set(101);
        assert!(eviction(&small).is_some());
    }
}
