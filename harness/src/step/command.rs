//! The `command` step.

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue};
use crate::condition::{Command, Test};
use crate::history::{Answer, Event, Ran};
use crate::plan::Walk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandStep(Command);

#[async_trait(?Send)]
impl Act for CommandStep {
    fn review(&self, walk: &mut Walk) {
        self.0.review(walk);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        for node in cue.nodes(&self.0.node).await? {
            let sent = cue.cluster.recorder.now();
            let output = self.0.run_on(&cue.cluster, node).await?;
            let ran = Ran {
                sent,
                watch: format!("step {}", cue.path),
                node,
                answer: Answer::Ok(output.clone()),
                matched: None,
            };
            cue.cluster.recorder.record(Event::Ran(Box::new(ran)));
            self.0.check(&output).context(node)?;
        }
        Ok(())
    }
}
