//! Limits how many Kubernetes clusters run on a host at once. With more than one for each processor, none finishes.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;

use rollproof_engine::image::{Cache, Lock};

const VARIABLE: &str = "ROLLPROOF_RUNS_AT_ONCE";
/// Past this, the others may well be stuck, and a run on a busy host is better than none.
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
const POLL: Duration = Duration::from_millis(250);

/// How many Kubernetes clusters one user's runs may have up at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConcurrencyLimit {
    OneForEachProcessor,
    Exactly(NonZeroUsize),
    Unlimited,
}

impl ConcurrencyLimit {
    pub fn from_environment() -> Result<Self> {
        Self::parse(&std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy())
    }

    fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::OneForEachProcessor);
        }
        text.parse()
            .ok()
            .map(Self::Exactly)
            .with_context(|| format!("{VARIABLE} is `{text}`, and not a number from 1 up"))
    }

    /// Waits until this run fits within the limit. It counts until the lock is dropped or the process ends.
    pub async fn acquire(self, cache: &Cache, processors: usize) -> Result<Option<Lock>> {
        let count = match self {
            Self::OneForEachProcessor => processors.max(1),
            Self::Exactly(count) => count.get(),
            Self::Unlimited => return Ok(None),
        };
        let (deadline, mut announced) = (Instant::now() + LONGEST_WAIT, false);
        while Instant::now() < deadline {
            for index in 0..count {
                // Other releases take the same locks, so the name must stay.
                if let Some(lock) = cache.try_lock(&format!("seat-{index}"))? {
                    return Ok(Some(lock));
                }
            }
            if !std::mem::replace(&mut announced, true) {
                tracing::info!("waiting for another run to end: there is room for {count} at once ({VARIABLE})");
            }
            tokio::time::sleep(POLL).await;
        }
        tracing::warn!("no other run has ended in an hour, so this one starts beside them");
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_run_waits_until_another_ends() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().to_owned());
        let try_acquire = |limit: ConcurrencyLimit| limit.acquire(&cache, 2).now_or_never().map(Result::unwrap);
        let (first, second) =
            (try_acquire(ConcurrencyLimit::OneForEachProcessor), try_acquire(ConcurrencyLimit::OneForEachProcessor));
        assert!(matches!((&first, &second), (Some(Some(_)), Some(Some(_)))));
        let mut third = Box::pin(ConcurrencyLimit::OneForEachProcessor.acquire(&cache, 2));
        assert!(third.as_mut().now_or_never().is_none());
        assert!(matches!(try_acquire(ConcurrencyLimit::parse("3").unwrap()), Some(Some(_))));
        assert!(matches!(try_acquire(ConcurrencyLimit::Unlimited), Some(None)));
        drop(second);
        assert!(third.await.unwrap().is_some());
    }

    #[test]
    fn a_bad_count_is_refused_by_name() {
        for text in ["0", "-1", "many"] {
            assert!(ConcurrencyLimit::parse(text).unwrap_err().to_string().starts_with(VARIABLE));
        }
    }
}
