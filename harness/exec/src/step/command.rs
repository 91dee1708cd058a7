//! The `command` step.

use anyhow::{Context, Result};
use async_trait::async_trait;

use rollproof_core::history::{Answer, Event, Ran};
use rollproof_scenario::step::command::CommandStep;

use super::Act;
use crate::condition::command::run_on;
use crate::context::Cue;

#[async_trait(?Send)]
impl Act for CommandStep {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        for node in cue.nodes(&self.0.node).await? {
            let sent = cue.cluster.recorder.now();
            let output = run_on(&self.0, &cue.cluster, node).await?;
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
