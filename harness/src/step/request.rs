//! Steps that ask one question, and fail unless they get the answer that is expected.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue};
use crate::condition::{Request, Test};
use crate::history::Event;
use crate::net::Exchange;
use crate::plan::Walk;
use crate::text::brief;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestStep(Request);

#[async_trait(?Send)]
impl Act for RequestStep {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }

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
        self.0.send(cue, note).await
    }
}

/// A condition that stands as a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Once<T>(T);

#[async_trait(?Send)]
impl<T: Test> Act for Once<T> {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        self.0.holds(cue).await
    }
}
