//! Bounds the Parquet row groups that one reader holds, however many splits it has open.
//!
//! A split that must wait is pending, so its reader goes on with those that hold the memory. That is why readers
//! share nothing: one that was held back could otherwise stall the rest.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task;

const BYTES_PER_READER: u32 = 64 << 20;

#[derive(Clone)]
pub struct Allowance(Arc<Semaphore>);

impl Default for Allowance {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BYTES_PER_READER as usize)))
    }
}

impl Allowance {
    /// More than the whole allowance is granted when nothing else is held.
    pub async fn take(&self, bytes: u64) -> OwnedSemaphorePermit {
        let bytes = bytes.min(BYTES_PER_READER.into()) as u32;
        self.0.clone().acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }
}

/// A reader is known by the task that polls its splits.
#[derive(Default)]
pub struct Allowances(Mutex<HashMap<Option<task::Id>, Allowance>>);

impl Allowances {
    pub fn of_this_reader(&self) -> Allowance {
        let mut readers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        readers.retain(|_, allowance| Arc::strong_count(&allowance.0) > 1);
        readers.entry(task::try_id()).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_reader_waits_for_its_own_splits_and_for_no_others() {
        let allowances = Arc::new(Allowances::default());
        let held = allowances.of_this_reader().take(u64::MAX).await;
        assert!(allowances.of_this_reader().take(1).now_or_never().is_none());
        let shared = allowances.clone();
        let other = tokio::spawn(async move { shared.of_this_reader().take(1).now_or_never() });
        assert!(other.await.unwrap().is_some());
        drop(held);
        assert!(allowances.of_this_reader().take(1).now_or_never().is_some());
    }
}
