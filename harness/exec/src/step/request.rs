//! Steps that ask one question, and fail unless they get the answer that is expected.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_agent::net::Exchange;
use rollproof_core::history::Event;
use rollproof_core::text::brief;
use rollproof_scenario::step::request::{Once, RequestStep};

use super::PerformOnCluster;
use crate::condition::Evaluate;
use crate::condition::request::{send, shown};
use crate::context::ClusterContext;

#[async_trait(?Send)]
impl PerformOnCluster for RequestStep {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        let note = |to, exchange: &Exchange| {
            let (outcome, body) = (exchange.outcome.clone(), shown(exchange, ctx));
            ctx.cluster.recorder.record(Event::Answered {
                step: ctx.path.clone(),
                to,
                outcome,
                body: brief(&body, 400),
            });
            ctx.store_result(serde_json::from_slice(&exchange.body).unwrap_or_else(|_| exchange.shown_body().into()));
        };
        send(&self.0, ctx, note).await
    }
}

#[async_trait(?Send)]
impl<T: Evaluate> PerformOnCluster for Once<T> {
    async fn perform(&self, ctx: &ClusterContext) -> Result<()> {
        self.0.holds(ctx).await
    }
}
