//! Waiting, always with a deadline.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use rollproof_core::text::seconds;

const POLL: Duration = Duration::from_millis(200);

/// Fails if `work` takes longer than `limit`.
pub async fn within<T, E: Into<anyhow::Error>>(limit: Duration, work: impl Future<Output = Result<T, E>>) -> Result<T> {
    timeout(limit, work).await.map_err(|_| anyhow!("no answer in {}", seconds(limit)))?.map_err(Into::into)
}

/// Tries until an attempt succeeds. After `limit` it fails with the last attempt's error.
pub async fn until<T, F: Future<Output = Result<T>>>(limit: Duration, mut attempt: impl FnMut() -> F) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut last_error = anyhow!("no answer");
    while let Ok(result) = timeout_at(deadline, attempt()).await {
        match result {
            Ok(value) => return Ok(value),
            Err(error) => last_error = error,
        }
        if timeout_at(deadline, sleep(POLL)).await.is_err() {
            break;
        }
    }
    Err(last_error)
}
