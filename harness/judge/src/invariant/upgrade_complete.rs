//! Judges `upgrade-complete`: after each rollout every component is ready and itself reports the target version, and all
//! are still ready at the end.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Goal, Health, Moment, Readiness, Record, Span, Stage, Stall, stage_start};
use rollproof_core::node::Slot;
use rollproof_core::text::seconds;
use rollproof_scenario::invariant::UpgradeComplete;

use super::lifetimes::{Fault, Life, Lifetimes};
use super::series::{Series, by_subject};
use super::{Evidence, Finding, Gap, InconclusiveReason, Limit, Rule, State, Timeline, View};

/// How long after the last step a component may take to be ready again.
const RECOVERY: Duration = Duration::from_secs(60);

struct Rollout<'a> {
    step: &'a str,
    span: Span,
    /// When it last finished a phase.
    advanced: Moment,
    goals: &'a [Goal],
    last_health: HashMap<Slot, &'a Health>,
    /// When a user's credentials ran out, unless the API has answered since.
    unseen_since: Option<Moment>,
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
                    unseen_since: None,
                    ended: false,
                    stall: None,
                });
            }
            Event::Phase { .. } => open.for_each(|rollout| rollout.advanced = *at),
            Event::Health(health) => open.for_each(|rollout| {
                rollout.last_health.insert(health.slot, health);
                rollout.unseen_since = None;
            }),
            Event::CredentialsRanOut {} => open.for_each(|rollout| {
                rollout.last_health.clear();
                rollout.unseen_since.get_or_insert(*at);
            }),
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

impl Rule for UpgradeComplete {
    fn assess(&self, view: &View) -> Evidence {
        let (rollouts, lifetimes) = (rollouts(view), Lifetimes::of(view));
        let recorded = |limit| Timeline::complete("the rollout", limit, view, Some(view.window.to));
        let (mut timed, mut ended) = (recorded(Limit::Stretch(self.within.0)), recorded(Limit::Never));
        let (mut met, mut is_final) = (0, false);
        for rollout in &rollouts {
            let seen_for = rollout.unseen_since.unwrap_or(rollout.span.to) - rollout.span.from;
            if rollout.stall.is_none() && seen_for > self.within.0 {
                let what = format!("the rollout was not done after {}", seconds(self.within.0));
                let phases = view.records.iter().filter(|record| matches!(record.event, Event::Phase { .. }));
                let phases: Vec<_> = phases.map(|record| record.at).collect();
                timed = timed.queued(Finding { span: rollout.span, what, culprit: None }, &phases);
            }
            ended = ended.with(stall(rollout, view));
            let reached = assess_goals(rollout, view, &mut ended);
            (met, is_final) = (met + reached, rollout.stall.is_some() || reached < rollout.goals.len());
        }
        let none = rollouts.is_empty().then(|| InconclusiveReason::permanent("no rollout began"));
        let mut timelines = vec![timed, ended.unless(none)];
        let has_stalled = rollouts.iter().any(|rollout| rollout.stall.is_some());
        let (at_the_end, left_out) = if rollouts.last().is_some_and(|last| last.stall.is_some()) {
            Default::default()
        } else {
            at_the_end(&rollouts, &lifetimes, view)
        };
        let is_unready = |timeline: &&Timeline| timeline.intervals.last().is_some_and(|(_, it)| it.reason().is_some());
        let unready = at_the_end.iter().filter(is_unready).count();
        timelines.extend(at_the_end);
        let goals: usize = rollouts.iter().map(|rollout| rollout.goals.len()).sum();
        let longest = rollouts.iter().map(|rollout| rollout.span.length()).max().unwrap_or_default();
        let (took, limit) = (if has_stalled { "stalled after" } else { "took" }, seconds(self.within.0));
        let mut summary = format!(
            "{took} {} of {limit} allowed; {met} of {goals} components ready at their version",
            seconds(longest)
        );
        summary.extend((unready > 0).then(|| format!("; {unready} not ready at the end")));
        summary.extend(
            (left_out > 0).then(|| format!("; {left_out} kept down by the scenario, and not judged at the end")),
        );
        Evidence { measured: Some(longest), is_final, ..Evidence::new(summary, timelines) }
    }
}

/// From its last phase. Waiting for a component that keeps exiting is not being late.
fn stall(rollout: &Rollout, view: &View) -> Option<(Span, State)> {
    let (Stall { slot: awaited, why }, span) = (rollout.stall?, Span::new(rollout.advanced, rollout.span.to));
    let exits = view.records.iter().filter(|record| span.contains(record.at)).filter(
        |record| matches!(record.event, Event::ProcessExited { slot, asked: false, .. } if Some(slot) == *awaited),
    );
    let what = format!("the rollout stalled: {why}");
    // A user's command says by its exit code that it failed.
    let is_wrong = exits.count() > 2 || view.is_external();
    Some((span, if is_wrong { State::wrong(what, *awaited) } else { State::late(what, *awaited) }))
}

/// Returns how many were met.
fn assess_goals(rollout: &Rollout, view: &View, timeline: &mut Timeline) -> usize {
    let is_idle = |record: &Record| matches!(&record.event, Event::NothingChanged { step } if step == rollout.step);
    let mut unproved = (!rollout.ended).then(|| "the rollout did not end".to_owned());
    if view.is_external() && view.records.iter().any(is_idle) {
        unproved = Some("nothing in the cluster was seen to change".to_owned());
    }
    let (finished, end, mut met) = (rollout.ended && rollout.stall.is_none(), Span::instant(rollout.span.to), 0);
    for Goal { slot, version: wanted } in rollout.goals {
        let bad = match (rollout.last_health.get(slot), wanted) {
            (Some(Health { not_ready: Some(why), .. }), _) => {
                State::late(format!("{slot} is not ready: {why}"), Some(*slot))
            }
            (Some(Health { version: Some(version), .. }), Some(wanted)) if version != wanted => {
                State::wrong(format!("{slot} reports {version}, not {wanted}"), Some(*slot))
            }
            (None, _) | (Some(Health { version: None, .. }), Some(_)) => {
                unproved.get_or_insert_with(|| format!("{slot} did not report its version"));
                continue;
            }
            _ => {
                met += 1;
                continue;
            }
        };
        timeline.intervals.extend(finished.then_some((end, bad)));
    }
    timeline.unproved = timeline.unproved.take().or(unproved.map(InconclusiveReason::permanent));
    met
}

/// The readiness of each goal since the last step. Also returns how many the scenario itself keeps down.
fn at_the_end(rollouts: &[Rollout], lifetimes: &Lifetimes, view: &View) -> (Vec<Timeline>, usize) {
    let is_observed = !view.is_format_1() && !view.is_external() && !view.is_closed;
    if !is_observed || stage_start(view.records, Stage::Settling).is_none() {
        return Default::default();
    }
    let is_removed = |slot: Slot| lifetimes.process(slot).is_some_and(|life| life.removed.is_some());
    let etcd = |slot: &Slot| Slot::new(slot.node, Component::Etcd);
    let lasting = |slot: Slot| {
        let faults = lifetimes.faults.iter().filter(|fault| fault.span.to > view.window.to);
        faults.filter(move |fault| fault.interrupts() && fault.names(slot))
    };
    // These are ready without their peers. The history does not say whether a fault on the network is in the way of asking.
    let is_in_doubt =
        |slot: Slot, fault: &Fault| fault.is_on_network() && Component::ELECTING.contains(&slot.component);
    let is_kept_down = |slot: Slot| {
        // A kubelet that is part of one process with the rest has no events of its own.
        lifetimes.process(slot).or(lifetimes.process(etcd(&slot))).is_some_and(Life::is_stopped)
            || lasting(slot).any(|fault| !is_in_doubt(slot, fault))
    };
    let goals: BTreeSet<_> = rollouts.iter().flat_map(|rollout| rollout.goals).map(|goal| goal.slot).collect();
    let present = goals.into_iter().filter(|slot| !is_removed(*slot) && !is_removed(etcd(slot)));
    let (left_out, judged): (Vec<_>, Vec<_>) = present
        .partition(|slot| is_kept_down(*slot) || (slot.component == Component::Apiserver && is_kept_down(etcd(slot))));
    let samples = view.samples(|event| match event {
        Event::Readiness(Readiness { sent, slot, not_ready }) if judged.contains(slot) => {
            let unready = |why| match lasting(*slot).next() {
                Some(_) => State::Unknown(Gap::NoAnswer),
                None => State::late(format!("{slot} was not ready after the last step ({why})"), Some(*slot)),
            };
            Some((*sent, (*slot, not_ready.as_ref().map_or(State::Good, unready))))
        }
        _ => None,
    });
    let (series, end) = (Series::within(RECOVERY, Readiness::PERIOD), view.since(view.steps_ended));
    let timelines = by_subject(judged.iter().copied(), samples).into_iter().map(|(slot, samples)| {
        let mut timeline = series.timeline(slot, &end, &samples);
        timeline.intervals.insert(0, (Span::new(view.window.from, view.steps_ended), State::Absent));
        timeline
    });
    (timelines.collect(), left_out.len())
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::Pressure;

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
    fn a_version_that_cannot_be_read_for_want_of_credentials_is_neither_late_nor_wrong() {
        let lapsed = || reporting("1.33.4", None).with(20.5, Event::CredentialsRanOut {}).with(40.0, end(None));
        lapsed().judge("upgrade-complete: {within: 30s}", Inconclusive);
        lapsed().judge("upgrade-complete: {within: 10s}", Violated);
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
        let pause = Pressure { since: moment(5.0), late: 0.9, ..Pressure::default() };
        let frozen = ended(reporting("1.34.3", None)).with(15.0, Event::Pressure(pause));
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

    /// The steps end at 20 s. From then on, the apiserver is not ready `until`.
    fn unready(until: f64) -> History {
        let mut history = History::lasting(100.0);
        history.records.retain(|record| record.event != Event::Stage(Stage::Settling));
        let health = Health { slot: SLOT, version: "1.34.3".parse().ok(), not_ready: None };
        let rollout = [Event::RolloutBegan { step: "1".into() }, Event::Health(Box::new(health)), end(None)];
        let history = rollout.into_iter().fold(history.started(0.0, SLOT), |history, event| history.with(5.0, event));
        let readiness =
            |at: f64, sent| Readiness { sent, slot: SLOT, not_ready: (at < until).then(|| "no answer".into()) };
        let history = history.polls(|at, sent| (at >= 20.0).then(|| Event::Readiness(readiness(at, sent))));
        history.with(20.0, Event::Stage(Stage::Settling)).observed_for(RULE)
    }

    #[test]
    fn what_was_upgraded_must_be_ready_at_the_end_unless_the_scenario_keeps_it_down() {
        unready(50.0).judge(RULE, Held);
        unready(999.0).judge(RULE, Violated);
        unready(999.0).fault("pause", CP1, &[Component::Etcd], 10.0, None).judge(RULE, Held);
        unready(999.0).fault("pause", CP1, &[Component::Scheduler], 10.0, None).judge(RULE, Violated);
        unready(999.0).fault("pause", CP1, &[], 10.0, Some(15.0)).judge(RULE, Violated);
        unready(999.0).fault("restart", CP1, &[Component::Apiserver], 10.0, None).judge(RULE, Violated);
        unready(999.0).fault("clock", CP1, &[], 10.0, None).judge(RULE, Violated);
        unready(0.0).without(20.001, 99.9).judge(RULE, Inconclusive);
    }

    #[test]
    fn a_command_that_changed_nothing_upgraded_nothing() {
        let external = Event::External { server: String::new(), read_only: false };
        let mut history = ended(reporting("1.34.3", None));
        history.records.insert(0, Record { at: moment(0.0), event: external });
        history.judge(RULE, Held);
        history.with(20.5, Event::NothingChanged { step: "1".into() }).judge(RULE, Inconclusive);
    }
}
