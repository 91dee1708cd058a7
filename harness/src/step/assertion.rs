//! Steps that hold the cluster to a condition. `guard` sets the scene, and `expect` is judged.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Act, Cue};
use crate::condition::{Condition, Unmet};
use crate::history::{Event, Expected};
use crate::plan::Walk;
use crate::scenario::invariant::Check;
use crate::text::{cause, seconds};
use crate::value::{Name, Period};
use crate::yaml::At;

const POLL: Duration = Duration::from_millis(200);
/// A line is on its way for a moment after it was printed.
const LOG_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guard {
    #[serde(rename = "<kind>")]
    condition: Condition,
    #[serde(default = "Period::of_secs::<10>", deserialize_with = "Period::positive")]
    within: Period,
    /// The step from whose start log lines count. By default, the first.
    since: Option<At<Name>>,
}

#[async_trait(?Send)]
impl Act for Guard {
    fn review(&self, walk: &mut Walk) {
        self.condition.review_since(self.since.as_ref(), walk);
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let cue = Cue { logs_since: cue.director.first_logs.clone(), ..cue.clone() }.since(self.since.as_ref())?;
        cue.begin_waiting(&format!("step {}", cue.path), self.within.0);
        self.condition.comes(&cue, self.within.0).await.context("the state that this guards was not reached")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Expect {
    #[serde(rename = "<kind>")]
    condition: Condition,
    /// How long it may take to be met. By default it is asked once.
    #[serde(default)]
    within: Period,
    /// How long it must then stay met.
    #[serde(default)]
    throughout: Period,
    /// The step from whose start log lines count. By default, the one before.
    since: Option<At<Name>>,
}

impl Expect {
    /// Only a question that is asked after the time is up can find it late, so a slow harness accuses nobody.
    async fn is_met(&self, cue: &Cue) -> Result<()> {
        let (began, limit) = (Instant::now(), self.within.0);
        if let Condition::Log(_) = self.condition {
            return self.condition.comes(cue, limit + LOG_DELAY).await;
        }
        loop {
            let is_last = began.elapsed() >= limit;
            match self.condition.holds(cue).await {
                Ok(()) => break,
                Err(error) if is_last && limit.is_zero() => return Err(error),
                Err(error) if is_last => return Err(error.context(format!("after {}", seconds(limit)))),
                Err(_) => tokio::time::sleep(POLL.min(limit.saturating_sub(began.elapsed()))).await,
            }
        }
        let met = Instant::now();
        while met.elapsed() < self.throughout.0 {
            tokio::time::sleep(POLL).await;
            self.condition.holds(cue).await.with_context(|| format!("it was met for {}", seconds(met.elapsed())))?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Act for Expect {
    fn review(&self, walk: &mut Walk) {
        self.condition.review_since(self.since.as_ref(), walk);
        if matches!(self.condition, Condition::Log(_)) && !self.throughout.0.is_zero() {
            walk.refuse(walk.here, "a line that was printed stays printed", "remove `throughout`");
        }
        let id = walk.step_at_hand.clone();
        let judges = |check: &Check| matches!(check, Check::Expectations(rule) if rule.covers(id.as_ref()));
        if !walk.scenario.invariants.iter().any(|invariant| judges(&invariant.check)) {
            walk.miss(walk.here, "no invariant judges this `expect`", "add `- expectations` to the invariants");
        }
    }

    async fn perform(&self, cue: &Cue) -> Result<()> {
        let (recorder, cue) = (&cue.cluster.recorder, cue.clone().since(self.since.as_ref())?);
        let (sent, length) = (recorder.now(), self.within.0 + self.throughout.0);
        if !length.is_zero() {
            cue.begin_waiting(&format!("step {}", cue.path), length);
        }
        let unmet = match self.is_met(&cue).await {
            Ok(()) => None,
            Err(error) if error.is::<Unmet>() => Some(cause(&error)),
            Err(error) => return Err(error.context("it could not be asked")),
        };
        recorder.record(Event::Expected(Expected { sent, step: cue.path.clone(), id: cue.id.clone(), unmet }));
        Ok(())
    }
}
