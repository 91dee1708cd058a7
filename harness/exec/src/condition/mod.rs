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
#[error("{0}")]
pub struct Unmet(String);

fn unmet(checked: Result<()>) -> Result<()> {
    checked.map_err(|error| Unmet(cause(&error)).into())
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
        Condition::Log(lines) => {
            tokio::time::timeout(limit, lines.holds(ctx)).await.unwrap_or_else(|_| unmet(Err(lines.absence())))
        }
        _ => until(limit, || evaluator(condition).holds(ctx)).await,
    }
}
