//! `--pause-at`: ends a run at a point of interest, and leaves its cluster as it is.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::IntoDeserializer;

use rollproof_cluster::recorder::Recorder;
use rollproof_core::history::{Phase, Records};
use rollproof_core::node::NodeName;
use rollproof_exec::context::Phases;
use rollproof_judge::invariant::{View, judge};
use rollproof_scenario::Scenario;

use super::settle::IDLE_FOR_EACH_BUSY;

const POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    Violation,
    /// Of that node, or of the first to get there.
    Phase(Option<NodeName>, Phase),
}

impl FromStr for Pause {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "violation" {
            return Ok(Self::Violation);
        }
        let (node, phase) = text.split_once(':').map_or((None, text), |(node, phase)| (Some(node), phase));
        let phase = Phase::deserialize(phase.into_deserializer());
        let help = |error: serde::de::value::Error| format!("write `violation`, PHASE or NODE:PHASE; {error}");
        Ok(Self::Phase(node.map(str::parse).transpose().map_err(|error| format!("{error}"))?, phase.map_err(help)?))
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Violation => f.write_str("the first violation"),
            Self::Phase(None, phase) => write!(f, "the phase {phase}"),
            Self::Phase(Some(node), phase) => write!(f, "the phase {phase} of {node}"),
        }
    }
}

impl Pause {
    /// Completes when the point has come, and names it. Poll it before the steps, so that they do not get past it.
    pub async fn comes(self, scenario: &Scenario, recorder: &Recorder, phases: &Phases) -> String {
        match self {
            Self::Violation => first_violation(scenario, recorder).await,
            Self::Phase(node, phase) => Self::Phase(Some(phases.pause_at(node, phase).await), phase).to_string(),
        }
    }
}

/// Names one, if there is one so far. `records` is brought up to date.
pub(super) fn violation(scenario: &Scenario, recorder: &Recorder, records: &mut Records) -> Option<String> {
    recorder.catch_up(records);
    let view = View::of_run(records)?;
    let violated = scenario.invariants.iter().find(|one| !judge(one, &view).violations.is_empty())?;
    Some(format!("the violation of {}", violated.name()))
}

async fn first_violation(scenario: &Scenario, recorder: &Recorder) -> String {
    let mut records = Records::default();
    loop {
        let began = Instant::now();
        if let Some(point) = violation(scenario, recorder, &mut records) {
            return point;
        }
        tokio::time::sleep(POLL.max(began.elapsed() * IDLE_FOR_EACH_BUSY)).await;
    }
}
