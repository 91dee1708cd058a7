//! Judges `no-crash-loop`: no component exits unasked more than `maxExits` times in `per`.

use std::collections::BTreeMap;
use std::time::Duration;

use rollproof_core::history::{Event, Moment, Record, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::seconds;
use rollproof_scenario::invariant::NoCrashLoop;

use super::lifetimes::{GRACE, Lifetimes, forever};
use super::{Evidence, InconclusiveReason, Limit, Rule, State, Timeline, View};

/// How long a component must run to count as having started. Above the supervisor's longest back-off, and no longer
/// than a leader takes to lose its lease.
const SETTLING_TIME: Duration = Duration::from_secs(10);
/// How long it is worth waiting for a component to start again, or for its next exit.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Rule for NoCrashLoop {
    fn assess(&self, view: &View) -> Evidence {
        let lifetimes = Lifetimes::of(view);
        let mut exits: BTreeMap<_, _> = lifetimes.processes.keys().map(|slot| (*slot, Vec::new())).collect();
        let (mut started, mut lost) = (BTreeMap::new(), BTreeMap::new());
        for Record { at, event } in view.records {
            match event {
                Event::ProcessStarted { slot, .. } => drop(started.insert(*slot, *at)),
                Event::NodeLost { node } => drop(lost.insert(*node, *at)),
                Event::ProcessExited { slot, exit, asked: false } if view.window.contains(*at) => {
                    let what = format!("{} exited unasked with {exit}", slot.component);
                    // Starvation ends a process by a timeout, and not as it starts.
                    let is_at_once = started.get(slot).is_some_and(|since| *at - *since < SETTLING_TIME);
                    let state =
                        if is_at_once { State::wrong(what, Some(*slot)) } else { State::late(what, Some(*slot)) };
                    exits.entry(*slot).or_default().push((Span::instant(*at), state));
                }
                _ => {}
            }
        }
        let (limit, mut most) = (Limit::Count { max: self.max_exits, per: Some(self.per.0) }, 0);
        let timelines = exits.into_iter().map(|(slot, mut exits)| {
            let faults = lifetimes.faults.iter().filter(|fault| fault.interrupts() && fault.names(slot));
            let excused = Span::union(faults.map(|fault| Span::new(fault.span.from, fault.span.to + GRACE)));
            let times: Vec<_> = View::moments(&exits).collect();
            exits.retain(|(span, _)| span.among(&excused).is_empty());
            most = most.max(densest(self, &View::moments(&exits).collect::<Vec<_>>()));
            let life = lifetimes.processes.get(&slot).cloned().unwrap_or_default();
            let is_released = life.removed.is_some() || excused.last().is_some_and(|span| span.to == forever());
            let unproved =
                unsettled(self, slot, &times, life.is_down() && !life.is_stopped(), view).filter(|_| !is_released);
            // A supervisor reports every exit, for as long as it reports at all.
            let reported = lost.get(&slot.node).map_or(view.window.to, |at| view.window.to.min(*at));
            Timeline::complete(slot, limit, view, Some(reported)).with(exits).unless(unproved)
        });
        let timelines = timelines.collect();
        let (max, per) = (self.max_exits, seconds(self.per.0));
        Evidence::new(format!("most unasked exits of one component {most} of {max} allowed in {per}"), timelines)
    }
}

/// After an exit, a component must start again, and stay up for longer than it did between its last two.
fn unsettled(
    settings: &NoCrashLoop,
    slot: Slot,
    exits: &[Moment],
    is_gone: bool,
    view: &View,
) -> Option<InconclusiveReason> {
    let last = *exits.last().filter(|_| !view.is_closed)?;
    if is_gone {
        let why = format!("{slot} exited at {last}, and has not started again");
        return Some(InconclusiveReason { why, until: Some(last + LONGEST_WAIT) });
    }
    let pause = exits.iter().nth_back(1).map_or(Duration::ZERO, |before| last - *before);
    let until = last + SETTLING_TIME.max((pause + pause / 4).min(LONGEST_WAIT).min(settings.per.0));
    let why = format!("{slot} exited at {last}, and may do so again");
    (view.window.to < until).then_some(InconclusiveReason { why, until: Some(until) })
}

/// The most exits that fall within `per`.
fn densest(settings: &NoCrashLoop, exits: &[Moment]) -> usize {
    let from = |(index, first): (usize, &Moment)| exits.partition_point(|at| *at <= *first + settings.per.0) - index;
    exits.iter().enumerate().map(from).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use rollproof_core::component::Component;
    use rollproof_core::history::Exit;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "no-crash-loop: {maxExits: 2, per: 30s}";

    fn exits(times: &[f64], asked: bool) -> History {
        let slot = Slot::new(CP2, Component::Scheduler);
        let exited = Event::ProcessExited { slot, exit: Exit::Code(1), asked };
        let started = History::lasting(100.0).started(0.0, slot);
        times.iter().fold(started, |history, at| history.with(*at, exited.clone()).started(at + 0.5, slot))
    }

    #[test]
    fn exits_that_were_asked_for_or_are_far_apart_hold() {
        exits(&[1.0, 2.0, 3.0], true).judge(RULE, Held);
        exits(&[1.0, 20.0, 40.0, 60.0], false).judge(RULE, Held);
    }

    #[test]
    fn one_exit_too_many_names_the_log() {
        let violation = exits(&[1.0, 40.0, 50.0, 60.0], false).judge(RULE, Violated).violations.remove(0);
        assert_eq!(violation.span, span(40.0, 60.0));
        assert_eq!(violation.culprit.unwrap().log_path(), "logs/cp-2/kube-scheduler.log");
    }

    #[test]
    fn a_fresh_exit_or_a_silent_supervisor_is_inconclusive() {
        assert!(exits(&[97.0], false).judge(RULE, Inconclusive).pending.is_some());
        History::lasting(100.0).judge(RULE, Inconclusive);
    }

    #[test]
    fn crashes_have_not_stopped_until_the_next_is_overdue() {
        let rule = "no-crash-loop: {window: {from: 1s}, eventually: 95s}";
        assert!(exits(&[58.0, 73.0, 88.0], false).judge(rule, Inconclusive).pending.is_some());
        exits(&[48.0, 63.0, 78.0], false).judge(rule, Held);
        assert!(exits(&[73.0, 88.0], false).judge(RULE, Inconclusive).pending.is_some());
    }

    #[test]
    fn a_component_that_does_not_start_again_has_not_recovered() {
        let exited =
            Event::ProcessExited { slot: Slot::new(CP2, Component::Scheduler), exit: Exit::Code(1), asked: false };
        exits(&[], false).with(20.0, exited).judge(RULE, Inconclusive);
    }

    #[test]
    fn a_fault_excuses_only_what_it_names_and_only_for_a_while() {
        let paused =
            |component, healed| exits(&[50.0, 52.0, 54.0], false).fault("pause", CP2, &[component], 10.0, Some(healed));
        paused(Component::Scheduler, 45.0).judge(RULE, Held);
        paused(Component::Scheduler, 20.0).judge(RULE, Violated);
        paused(Component::ControllerManager, 45.0).judge(RULE, Violated);
    }

    #[test]
    fn exits_that_a_fault_excuses_must_still_come_to_an_end() {
        let killed = exits(&[96.0, 97.0, 98.0], false).fault("kill", CP2, &[], 95.0, Some(95.5));
        assert!(killed.judge(RULE, Inconclusive).pending.is_some());
    }
}
