//! Steps that ask one question, and fail unless they get the answer that is expected.

use anyhow::Result;
use async_trait::async_trait;

use rollproof_agent::net::Exchange;
use rollproof_core::history::Event;
use rollproof_core::text::brief;
use rollproof_scenario::step::request::{Once, RequestStep};

use super::Act;
use crate::condition::Test;
use crate::condition::request::send;
use crate::context::Cue;

#[async_trait(?Send)]
impl Act for RequestStep {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let note = |to, exchange: &Exchange| {
            let (outcome, body) = (exchange.outcome.clone(), exchange.shown_body());
            cue.cluster.recorder.record(Event::Answered {
                step: cue.path.clone(),
                to,
                outcome,
                body: brief(&body, 400),
            });
            cue.keep(serde_json::from_slice(&exchange.body).unwrap_or(body.into()));
        };
        send(&self.0, cue, note).await
    }
}

#[async_trait(?Send)]
impl<T: Test> Act for Once<T> {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        self.0.holds(cue).await
    }
}
