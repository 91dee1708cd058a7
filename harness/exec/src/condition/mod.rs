//! Asks the cluster whether a condition holds.

pub mod command;
mod etcd;
mod fired;
pub mod log;
pub mod metric;
pub mod object;
mod ready;
pub mod request;
mod watched;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use rollproof_agent::wait::until;
use rollproof_core::text::cause;
use rollproof_scenario::condition::Condition;

use crate::context::ClusterContext;

/// The cluster answered, and the condition does not hold. Any other error says nothing of the cluster.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Unmet {
    why: String,
    /// No answer came in time.
    pub is_late: bool,
}

impl Unmet {
    fn by_answer(why: String) -> Self {
        Self { why, is_late: false }
    }
}

fn unmet(checked: Result<()>) -> Result<()> {
    unmet_or_late(checked, false)
}

fn unmet_or_late(checked: Result<()>, is_late: bool) -> Result<()> {
    checked.map_err(|error| Unmet { why: cause(&error), is_late }.into())
}

/// Ours, or etcd's. Only the start counts, since a prompt answer may quote somebody else's timeout.
fn is_timeout(failure: &str) -> bool {
    ["timed out", "no answer in", "etcdserver: request timed out", "context deadline exceeded"]
        .iter()
        .any(|words| failure.starts_with(words))
}

fn has_timed_out<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.chain().any(|part| is_timeout(&part.to_string())))
}

#[async_trait(?Send)]
pub trait Evaluate {
    /// Asks once. An error says how things are instead.
    async fn holds(&self, ctx: &ClusterContext) -> Result<()>;
}

fn evaluator(condition: &Condition) -> &dyn Evaluate {
    rollproof_scenario::dispatch_condition!(condition)
}

pub async fn holds(condition: &Condition, ctx: &ClusterContext) -> Result<()> {
    evaluator(condition).holds(ctx).await
}

pub async fn wait_for(condition: &Condition, ctx: &ClusterContext, limit: Duration) -> Result<()> {
    match condition {
        // Not polled, so that a fault can follow a line within milliseconds.
        Condition::Log(lines) => tokio::time::timeout(limit, lines.holds(ctx))
            .await
            .unwrap_or_else(|_| unmet_or_late(Err(lines.absence()), true)),
        _ => until(limit, || evaluator(condition).holds(ctx)).await,
    }
}
