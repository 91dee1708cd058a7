//! Judges `no-crash-loop`: no component exits unasked more than `maxExits` times in `per`.

use std::collections::BTreeMap;
use std::time::Duration;

use rollproof_core::history::{Event, Exit, Moment, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::NoCrashLoop;

use super::{Evidence, Finding, HostContention, InconclusiveReason, Rule, View};

/// How long after an exit it is too soon to say that the component stays up. Above the supervisor's longest back-off.
const SETTLING_TIME: Duration = Duration::from_secs(10);

impl Rule for NoCrashLoop {
    fn assess(&self, view: &View) -> Evidence {
        let mut exits: BTreeMap<Slot, Vec<(Moment, Exit)>> = BTreeMap::new();
        for (at, event) in view.events() {
            if let Event::ProcessExited { slot, exit, asked: false } = event {
                exits.entry(*slot).or_default().push((at, *exit));
            }
        }
        let most = exits.values().map(|exits| densest(self, exits).len()).max().unwrap_or(0);
        let (contention, mut breaches, mut excuse) = (HostContention::of(view), Vec::new(), None);
        for (slot, exits) in &exits {
            let Some(all) = crash_loop(self, *slot, exits) else { continue };
            let explained = |(at, _): &(Moment, Exit)| contention.explains_symptom(Span::instant(*at), &all.what);
            let unexplained: Vec<_> = exits.iter().copied().filter(|exit| explained(exit).is_none()).collect();
            breaches.extend(crash_loop(self, *slot, &unexplained));
            excuse = excuse.or_else(|| exits.iter().find_map(explained));
        }
        let latest = exits.iter().filter_map(|(slot, exits)| Some((exits.last()?.0, slot))).max();
        let recent_exit =
            latest.filter(|(at, _)| view.window.to - *at < SETTLING_TIME && !view.is_closed).map(|(at, slot)| {
                InconclusiveReason {
                    why: format!("{slot} exited at {at}, and may do so again"),
                    until: Some(at + SETTLING_TIME),
                }
            });
        let supervised = view.records.iter().any(|record| matches!(record.event, Event::ProcessStarted { .. }));
        Evidence {
            summary: format!(
                "most unasked exits of one component {most} of {} allowed in {}",
                self.max_exits,
                seconds(self.per.0)
            ),
            breaches,
            inconclusive: if supervised {
                excuse.or(recent_exit)
            } else {
                Some(InconclusiveReason::permanent("no supervisor reported a process"))
            },
            ..Evidence::default()
        }
    }
}

fn crash_loop(settings: &NoCrashLoop, slot: Slot, exits: &[(Moment, Exit)]) -> Option<Finding> {
    let exits = Some(densest(settings, exits)).filter(|exits| exits.len() > settings.max_exits)?;
    let ((first, _), (last, exit)) = (exits.first()?, exits.last()?);
    let what = format!("{} exited unasked {}, last with {exit}", slot.component, count(exits.len(), "time"));
    Some(Finding { span: Span::new(*first, *last), what, culprit: Some(slot) })
}

/// The most exits that fall within `per`.
fn densest<'a>(settings: &NoCrashLoop, exits: &'a [(Moment, Exit)]) -> &'a [(Moment, Exit)] {
    let starting_at = |(index, (first, _)): (usize, &(Moment, Exit))| {
        exits.get(index..exits.partition_point(|(at, _)| *at <= *first + settings.per.0))
    };
    exits.iter().enumerate().rev().filter_map(starting_at).max_by_key(|run| run.len()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use rollproof_core::component::Component;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "no-crash-loop: {maxExits: 2, per: 30s}";

    fn exits(times: &[f64], asked: bool) -> History {
        let slot = Slot::new(CP2, Component::Scheduler);
        let started = History::lasting(100.0).with(0.0, Event::ProcessStarted { slot, pid: 7, unelected: false });
        times
            .iter()
            .fold(started, |history, at| history.with(*at, Event::ProcessExited { slot, exit: Exit::Code(1), asked }))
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
}
