//! Triggers: faults that start at a rollout's phase, on a condition, or after a delay, beside the other steps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use rollproof_core::history::Phase;
use rollproof_core::text::list;
use rollproof_core::value::{Period, Target};
use rollproof_core::yaml::{At, Position};

use super::{Step, Upgrade, validate_steps};
use crate::condition::Condition;
use crate::spec::Strategy;
use crate::validate::{Validate, Validator};

/// It waits for `at`, then for `when`, then for `after`, and strikes once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    /// Wait for this phase of a rollout.
    #[serde(rename = "at")]
    pub moment: Option<At<AtPhase>>,
    /// Then wait for this condition. Log lines count from when it began to wait.
    pub when: Option<At<Condition>>,
    /// Then wait this long.
    pub after: Option<Period>,
    /// Keep the rollout paused during `after`, and while the steps wait.
    #[serde(default)]
    pub hold: bool,
    #[serde(rename = "do")]
    pub steps: Vec<At<Step>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "<short>", deny_unknown_fields)]
#[schemars(rename = "AtPhase", extend("x-short" = true))]
pub struct AtPhase {
    pub phase: Phase,
    /// By default, the first node to get there.
    pub node: Option<At<Target>>,
}

impl Trigger {
    /// `upgrade` is the step that it belongs to, if any.
    pub fn validate(&self, at: Position, upgrade: Option<&Upgrade>, validator: &mut Validator) {
        validator.here = at;
        if self.steps.is_empty() {
            validator.report_missing(at, "`do` has no step", "write a fault, like `do: {kill: cp-1}`");
        }
        if self.hold && (self.moment.is_none() || self.when.is_some()) {
            validator.report_missing(
                at,
                "`hold` needs `at`, and cannot go with `when`",
                "put a `wait` step in `do` instead of `when`",
            );
        }
        if let Some(moment) = &self.moment {
            moment.node.iter().for_each(|node| validator.target(node));
            match upgrade.map(|upgrade| phases_of(upgrade.strategy)) {
                Some(phases) if !phases.contains(&moment.phase) => {
                    let message = format!("this strategy has no phase `{}`", moment.phase);
                    validator.report_missing(moment.at, message, format!("use one of: {}", list(phases)));
                }
                None if validator.rollouts == 0 => {
                    validator.report_missing(moment.at, "no step has phases", "use `after` or `when`")
                }
                _ => {}
            }
        }
        self.when.iter().for_each(|condition| condition.validate(validator));
        validate_steps(&self.steps, validator);
    }
}

fn phases_of(strategy: Strategy) -> &'static [Phase] {
    use Phase::*;
    match strategy {
        Strategy::InPlace => &[Preflight, Drained, LeadershipMoved, Stopped, Started, Ready, RolledBack],
        Strategy::Replace => &[
            Preflight,
            Provisioned,
            Joined,
            Promoted,
            Started,
            Ready,
            LeadershipMoved,
            Drained,
            MemberRemoved,
            Stopped,
            Deleted,
        ],
    }
}
