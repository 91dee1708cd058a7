//! The `request` step.

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue};
use crate::condition::{Request, Test};
use crate::history::Event;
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
        for (to, exchange) in self.0.send(cue).await? {
            let (outcome, body) = (exchange.outcome.clone(), brief(&String::from_utf8_lossy(&exchange.body), 400));
            cue.cluster.recorder.record(Event::Answered { step: cue.path.clone(), to, outcome, body });
            self.0.check(to, &exchange)?;
        }
        Ok(())
    }
}
