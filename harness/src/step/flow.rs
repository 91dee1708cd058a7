//! Steps that wait, and steps that hold other steps.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue, Step};
use crate::condition::Condition;
use crate::plan::Walk;
use crate::text::seconds;
use crate::value::{Name, Period};
use crate::yaml::At;

const MOST_ROUNDS: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observe(pub Period);

#[async_trait(?Send)]
impl Act for Observe {
    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.begin_waiting("observing", self.0.0);
        tokio::time::sleep(self.0.0).await;
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    #[serde(rename = "<kind>")]
    condition: Condition,
    #[serde(default = "Period::of_secs::<120>", deserialize_with = "Period::positive")]
    within: Period,
    /// The step from whose start log lines count. By default, the one before.
    since: Option<At<Name>>,
}

#[async_trait(?Send)]
impl Act for Wait {
    fn review(&self, walk: &mut Walk) {
        self.condition.review_since(self.since.as_ref(), walk);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.begin_waiting(&format!("step {}", cue.path), self.within.0);
        let cue = &cue.clone().since(self.since.as_ref())?;
        self.condition.comes(cue, self.within.0).await.with_context(|| format!("waited {}", seconds(self.within.0)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    times: At<u32>,
    steps: Vec<At<Step>>,
}

#[async_trait(?Send)]
impl Act for Repeat {
    fn review(&self, walk: &mut Walk) {
        if *self.times > MOST_ROUNDS {
            return walk.refuse(self.times.at, "that is too many rounds", format!("use at most {MOST_ROUNDS}"));
        }
        // A round that leaves the layout as it found it stands for all that follow.
        for _ in 0..*self.times {
            let before = walk.layout.clone();
            walk.steps(&self.steps);
            if walk.layout == before || !walk.is_sound() {
                break;
            }
        }
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.steps.iter().collect()
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let mut since = cue.logs_since.clone();
        for round in 1..=*self.times {
            let round = Cue { logs_since: since, ..cue.part(format!("round-{round}")) };
            round.sequence(&self.steps).await?;
            since = cue.cluster.logs.ends().borrow().clone();
            // Steps that wait for nothing must not keep Ctrl-C from being heard.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sequence(Vec<At<Step>>);

#[async_trait(?Send)]
impl Act for Sequence {
    fn review(&self, walk: &mut Walk) {
        walk.steps(&self.0);
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.0.iter().collect()
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        cue.sequence(&self.0).await
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parallel(Vec<At<Step>>);

#[async_trait(?Send)]
impl Act for Parallel {
    fn review(&self, walk: &mut Walk) {
        let was_loose = std::mem::replace(&mut walk.loose, true);
        walk.steps(&self.0);
        walk.loose = was_loose;
    }

    fn parts(&self) -> Vec<&At<Step>> {
        self.0.iter().collect()
    }

    /// One that fails does not cut the others short, which could leave a fault half made.
    async fn perform(&self, cue: &Cue) -> Result<()> {
        let wanted = (1..).zip(&self.0).filter(|(_, step)| step.is_wanted());
        join_all(wanted.map(|(number, step)| cue.part(number).perform(step))).await.into_iter().collect()
    }
}

/// One that stands where it may has been replaced by its draws before it gets here.
#[async_trait(?Send)]
impl Act for crate::scenario::Chaos {
    fn review(&self, walk: &mut Walk) {
        walk.miss(
            walk.here,
            "`chaos` cannot stand inside another step or a trigger",
            "move it to the scenario's `steps`",
        );
    }

    async fn perform(&self, _: &Cue) -> Result<()> {
        anyhow::bail!("its faults have not been drawn")
    }
}

/// The ids of the faults to undo. Without any, all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Heal(Vec<At<Name>>);

#[async_trait(?Send)]
impl Act for Heal {
    fn review(&self, walk: &mut Walk) {
        self.0.iter().for_each(|id| walk.step_id(id, id.at, "fault", Step::is_fault));
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        for id in &self.0 {
            ensure!(!cue.director.unbegun.borrow().contains(id.as_str()), "`{}` has not begun yet", id.value);
        }
        cue.director
            .faults
            .heal(|fault| self.0.is_empty() || self.0.iter().any(|id| Some(&id.value) == fault.id.as_ref()))
            .await
    }
}
