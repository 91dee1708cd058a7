//! Judges `upgrade-complete`: after each rollout every component is ready and itself reports the target version.

use std::collections::HashMap;
use std::time::Duration;

use rollproof_core::history::{Event, Goal, Health, Moment, Record, Span, Stall};
use rollproof_core::node::Slot;
use rollproof_core::text::seconds;
use rollproof_scenario::invariant::UpgradeComplete;

use super::{Evidence, Finding, HostContention, InconclusiveReason, Rule, View};

const HARNESS_PAUSE: Duration = Duration::from_secs(5);

struct Rollout<'a> {
    step: &'a str,
    span: Span,
    /// When it last finished a phase.
    advanced: Moment,
    goals: &'a [Goal],
    last_health: HashMap<Slot, &'a Health>,
    ended: bool,
    stall: Option<&'a Stall>,
}

/// Those that began before the window's end, as far as they had got by then.
fn rollouts<'a>(view: &View<'a>) -> Vec<Rollout<'a>> {
    let (mut rollouts, mut settled) = (Vec::<Rollout>::new(), 0);
    for Record { at, event } in view.records.iter().take_while(|record| record.at <= view.window.to) {
        settled += rollouts[settled..].iter().take_while(|rollout| rollout.ended).count();
        let mut open = rollouts[settled..].iter_mut().filter(|rollout| !rollout.ended);
        match event {
            Event::RolloutBegan { step } => {
                let span = Span::new(*at, view.window.to);
                rollouts.push(Rollout {
                    step,
                    span,
                    advanced: *at,
                    goals: &[],
                    last_health: HashMap::new(),
                    ended: false,
                    stall: None,
                });
            }
            Event::Phase { .. } => open.for_each(|rollout| rollout.advanced = *at),
            Event::Health(health) => open.for_each(|rollout| rollout.last_health.extend([(health.slot, &**health)])),
            Event::RolloutEnded { step, goals, stall } => {
                if let Some(rollout) = open.find(|rollout| rollout.step == step) {
                    (rollout.span.to, rollout.ended, rollout.goals, rollout.stall) = (*at, true, goals, stall.as_ref());
                }
            }
            _ => {}
        }
    }
    // A rollout that stalled before the window stays stalled, until another one begins.
    let last = rollouts.len().saturating_sub(1);
    if let Some(stalled) = rollouts.get_mut(last).filter(|last| last.stall.is_some() && last.span.to < view.window.from)
    {
        stalled.span.to = view.window.to;
    }
    rollouts.retain(|rollout| rollout.span.to >= view.window.from);
    rollouts
}

/// When the harness itself was paused, as its quickest observer shows.
fn harness_pauses(view: &View) -> Vec<Span> {
    let polls = view.samples(|event| match event {
        Event::EtcdStatus(status) => Some((status.sent, ())),
        _ => None,
    });
    if polls.is_empty() { Vec::new() } else { view.gaps(&polls, HARNESS_PAUSE) }
}

impl Rule for UpgradeComplete {
    fn assess(&self, view: &View) -> Evidence {
        let rollouts = rollouts(view);
        let mut evidence = Evidence::default();
        let (harness_pauses, contention) = (harness_pauses(view), HostContention::of(view));
        let met: usize = rollouts
            .iter()
            .map(|rollout| assess_rollout(self, rollout, &harness_pauses, &contention, &mut evidence))
            .sum();
        let goals: usize = rollouts.iter().map(|rollout| rollout.goals.len()).sum();
        let longest = rollouts.iter().map(|rollout| rollout.span.length()).max().unwrap_or_default();
        evidence.measured = Some(longest);
        let took = if rollouts.iter().any(|rollout| rollout.stall.is_some()) { "stalled after" } else { "took" };
        evidence.summary = format!(
            "{took} {} of {} allowed; {met} of {goals} components ready at their version",
            seconds(longest),
            seconds(self.within.0)
        );
        if rollouts.is_empty() {
            evidence.inconclusive = Some(InconclusiveReason::permanent("no rollout began"));
        }
        evidence
    }
}

/// Returns how many goals were met.
fn assess_rollout(
    settings: &UpgradeComplete,
    rollout: &Rollout,
    harness_pauses: &[Span],
    contention: &HostContention,
    evidence: &mut Evidence,
) -> usize {
    let lost: Duration = rollout.span.among(harness_pauses).iter().map(|gap| gap.overlap(rollout.span)).sum();
    let is_late = rollout.span.length() > settings.within.0;
    // Deadlines run on while the harness is paused.
    let is_excused = match rollout.stall {
        Some(_) => {
            harness_pauses.iter().any(|gap| gap.from < rollout.span.to && rollout.span.to - gap.to < HARNESS_PAUSE)
        }
        None => is_late && rollout.span.length().saturating_sub(lost) <= settings.within.0,
    };
    if is_excused {
        evidence.inconclusive = Some(InconclusiveReason::permanent(format!(
            "the harness stood still for {} of the rollout",
            seconds(lost)
        )));
        return 0;
    }
    let mut excuse = None;
    let mut breach = |explained: Option<InconclusiveReason>, what, culprit| match explained {
        None => evidence.breaches.push(Finding { span: rollout.span, what, culprit }),
        _ => excuse = explained,
    };
    let mut inconclusive = (!rollout.ended).then(|| "the rollout did not end".to_owned());
    if let Some(stall) = rollout.stall {
        let what = format!("the rollout stalled: {}", stall.why);
        breach(contention.explains_symptom(Span::new(rollout.advanced, rollout.span.to), &what), what, stall.slot);
    } else if is_late {
        let what = format!("the rollout was not done after {}", seconds(settings.within.0));
        breach(contention.explains_delay(rollout.span, settings.within.0, &what), what, None);
    }
    let finished = rollout.ended && rollout.stall.is_none();
    let mut met = 0;
    for Goal { slot, version: wanted } in rollout.goals {
        match (rollout.last_health.get(slot), wanted) {
            (Some(Health { not_ready: Some(why), .. }), _) if finished => {
                let what = format!("{slot} is not ready: {why}");
                breach(contention.explains_symptom(Span::instant(rollout.span.to), &what), what, Some(*slot));
            }
            (Some(Health { not_ready: Some(_), .. }), _) => {}
            (Some(Health { version: Some(version), .. }), Some(wanted)) if version != wanted => {
                if finished {
                    breach(None, format!("{slot} reports {version}, not {wanted}"), Some(*slot));
                }
            }
            (None, _) | (Some(Health { version: None, .. }), Some(_)) => {
                inconclusive.get_or_insert_with(|| format!("{slot} did not report its version"));
            }
            _ => met += 1,
        }
    }
    evidence.inconclusive = evidence.inconclusive.take().or(excuse).or(inconclusive.map(InconclusiveReason::permanent));
    met
}

#[cfg(test)]
mod tests {
    use rollproof_core::component::Component;
    use rollproof_core::history::{Answer, EtcdStatus};

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "upgrade-complete: {within: 60s}";
    const SLOT: Slot = Slot { node: CP1, component: Component::Apiserver };

    fn begun() -> History {
        History::lasting(50.0).with(1.0, Event::RolloutBegan { step: "1".into() })
    }

    fn end(stall: Option<Stall>) -> Event {
        Event::RolloutEnded {
            step: "1".into(),
            goals: vec![Goal { slot: SLOT, version: "1.34.3".parse().ok() }],
            stall,
        }
    }

    fn reporting(version: &str, not_ready: Option<&str>) -> History {
        let health = Health { slot: SLOT, version: version.parse().ok(), not_ready: not_ready.map(Into::into) };
        begun().with(20.0, Event::Health(Box::new(health)))
    }

    fn ended(history: History) -> History {
        history.with(21.0, end(None))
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
    fn only_starvation_at_the_end_explains_a_component_that_is_not_ready() {
        let unready = || ended(reporting("1.34.3", Some("status 500")));
        unready().contended(16, 21, 0.8).judge(RULE, Inconclusive);
        unready().contended(0, 15, 1.0).judge(RULE, Violated);
    }

    #[test]
    fn a_late_or_stalled_rollout_is_a_violation() {
        ended(reporting("1.34.3", None)).judge("upgrade-complete: {within: 19s}", Violated);
        let stall = Some(Stall { slot: Some(SLOT), why: "not ready".into() });
        let stalled = begun().with(30.0, end(stall));
        stalled.judge(RULE, Violated);
        stalled.judge("upgrade-complete: {eventually: 1s}", Violated);
    }

    #[test]
    fn a_rollout_that_is_late_because_the_harness_stood_still_is_inconclusive() {
        let answer = || Answer::Error("refused".into());
        let polled = |at: f64, sent| {
            (!(5.0..15.0).contains(&at))
                .then(|| Event::EtcdStatus(EtcdStatus { sent, node: CP1, voteless: false, answer: answer() }))
        };
        let frozen = ended(reporting("1.34.3", None)).polls(polled);
        frozen.judge("upgrade-complete: {within: 15s}", Inconclusive);
        frozen.judge("upgrade-complete: {within: 5s}", Violated);
    }

    #[test]
    fn no_report_no_end_or_no_rollout_is_inconclusive() {
        ended(begun()).judge(RULE, Inconclusive);
        ended(reporting("", None)).judge(RULE, Inconclusive);
        reporting("1.34.3", None).judge(RULE, Inconclusive);
        History::lasting(50.0).judge(RULE, Inconclusive);
    }
}
