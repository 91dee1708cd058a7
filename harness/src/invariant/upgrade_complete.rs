//! `upgrade-complete`: after each rollout every component is ready and itself reports the target version.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Doubt, Evidence, Finding, Need, Rule, View};
use crate::history::{Event, Goal, Health, Span, Stall};
use crate::node::Slot;
use crate::text::seconds;
use crate::value::Period;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct UpgradeComplete {
    within: Period,
}

impl Default for UpgradeComplete {
    fn default() -> Self {
        Self { within: Period::secs(600) }
    }
}

struct Rollout<'a> {
    span: Span,
    goals: &'a [Goal],
    last_health: HashMap<Slot, &'a Health>,
    ended: bool,
    stall: Option<&'a Stall>,
}

fn rollouts<'a>(view: &View<'a>) -> Vec<Rollout<'a>> {
    let mut rollouts: Vec<Rollout> = Vec::new();
    for (at, event) in view.events() {
        match (event, rollouts.last_mut().filter(|rollout| !rollout.ended)) {
            (Event::RolloutBegan { goals }, _) => {
                let span = Span::new(at, view.window.to);
                rollouts.push(Rollout { span, goals, last_health: HashMap::new(), ended: false, stall: None });
            }
            (Event::Health(health), Some(rollout)) => drop(rollout.last_health.insert(health.slot, health)),
            (Event::RolloutEnded { stall }, Some(rollout)) => {
                (rollout.span.to, rollout.ended, rollout.stall) = (at, true, stall.as_ref());
            }
            _ => {}
        }
    }
    rollouts
}

impl Rule for UpgradeComplete {
    fn needs(&self) -> Need {
        Need::Upgrade
    }

    fn assess(&self, view: &View) -> Evidence {
        let rollouts = rollouts(view);
        let mut evidence = Evidence::default();
        let met: usize = rollouts.iter().map(|rollout| self.assess_rollout(rollout, &mut evidence)).sum();
        let goals: usize = rollouts.iter().map(|rollout| rollout.goals.len()).sum();
        let longest = rollouts.iter().map(|rollout| rollout.span.length()).max().unwrap_or_default();
        let took = if rollouts.iter().any(|rollout| rollout.stall.is_some()) { "stalled after" } else { "took" };
        evidence.summary = format!(
            "{took} {} of {} allowed; {met} of {goals} components ready at their version",
            seconds(longest),
            seconds(self.within.0)
        );
        if rollouts.is_empty() {
            evidence.doubt = Some(Doubt::lasting("no rollout began"));
        }
        evidence
    }
}

impl UpgradeComplete {
    /// Returns how many goals were met.
    fn assess_rollout(&self, rollout: &Rollout, evidence: &mut Evidence) -> usize {
        let mut breach = |what, culprit| evidence.breaches.push(Finding { span: rollout.span, what, culprit });
        if let Some(stall) = rollout.stall {
            breach(format!("the rollout stalled: {}", stall.why), stall.slot);
        } else if rollout.span.length() > self.within.0 {
            breach(format!("the rollout was not done after {}", seconds(self.within.0)), None);
        }
        let finished = rollout.ended && rollout.stall.is_none();
        let mut doubt = (!rollout.ended).then(|| "the rollout did not end".to_owned());
        let mut met = 0;
        for Goal { slot, version: wanted } in rollout.goals {
            match (rollout.last_health.get(slot), wanted) {
                (Some(Health { not_ready: Some(why), .. }), _) if finished => {
                    breach(format!("{slot} is not ready: {why}"), Some(*slot))
                }
                (Some(Health { not_ready: Some(_), .. }), _) => {}
                (Some(Health { version: Some(version), .. }), Some(wanted)) if version != wanted => {
                    if finished {
                        breach(format!("{slot} reports {version}, not {wanted}"), Some(*slot));
                    }
                }
                (None, _) | (Some(Health { version: None, .. }), Some(_)) => {
                    doubt.get_or_insert_with(|| format!("{slot} did not report its version"));
                }
                _ => met += 1,
            }
        }
        evidence.doubt = evidence.doubt.take().or(doubt.map(Doubt::lasting));
        met
    }
}

#[cfg(test)]
mod tests {
    use super::super::Verdict::*;
    use super::super::fixture::*;
    use super::*;
    use crate::component::Component;

    const RULE: &str = "upgrade-complete: {within: 60s}";
    const SLOT: Slot = Slot { node: CP1, component: Component::Apiserver };

    fn begun() -> History {
        let goals = vec![Goal { slot: SLOT, version: "1.34.3".parse().ok() }];
        History::lasting(50.0).with(1.0, Event::RolloutBegan { goals })
    }

    fn reporting(version: &str, not_ready: Option<&str>) -> History {
        let health = Health { slot: SLOT, version: version.parse().ok(), not_ready: not_ready.map(Into::into) };
        begun().with(20.0, Event::Health(Box::new(health)))
    }

    fn ended(history: History) -> History {
        history.with(21.0, Event::RolloutEnded { stall: None })
    }

    #[test]
    fn holds_when_the_component_itself_says_so() {
        let judged = ended(reporting("1.34.3", None)).judge(RULE, Held);
        assert_eq!(judged.summary, "took 20s of 60s allowed; 1 of 1 components ready at their version");
    }

    #[test]
    fn a_rollout_that_claims_success_is_not_believed() {
        let judged = ended(reporting("1.33.4", None)).judge(RULE, Violated);
        assert_eq!(judged.violations[0].what, "kube-apiserver on cp-1 reports 1.33.4, not 1.34.3");
        ended(reporting("1.34.3", Some("status 500"))).judge(RULE, Violated);
    }

    #[test]
    fn a_late_or_stalled_rollout_is_a_violation() {
        ended(reporting("1.34.3", None)).judge("upgrade-complete: {within: 19s}", Violated);
        let stall = Some(Stall { slot: Some(SLOT), why: "not ready".into() });
        begun().with(30.0, Event::RolloutEnded { stall }).judge(RULE, Violated);
    }

    #[test]
    fn no_report_no_end_or_no_rollout_is_inconclusive() {
        ended(begun()).judge(RULE, Inconclusive);
        ended(reporting("", None)).judge(RULE, Inconclusive);
        reporting("1.34.3", None).judge(RULE, Inconclusive);
        History::lasting(50.0).judge(RULE, Inconclusive);
    }
}
