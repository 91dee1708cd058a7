//! Judges `no-seat-leak`: no Priority and Fairness seat is held for longer than `within` by a request that never finishes.
//!
//! A busy level has seats taken all the time too. But its requests finish, and their execution times add up to the
//! time for which the seats were taken. A leaked seat adds nothing.

use std::collections::{BTreeMap, BTreeSet};

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Level, Seats, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::NoSeatLeak;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Rule, View};

type Reading = (Span, Level);

impl Rule for NoSeatLeak {
    fn assess(&self, view: &View) -> Evidence {
        let polls = view.samples(|event| match event {
            Event::Seats(seats) => Some((seats.sent, seats)),
            _ => None,
        });
        let answered: Vec<_> =
            polls.iter().filter_map(|(span, seats)| Some((*span, (seats.node, seats.answer.ok()?)))).collect();
        let known: BTreeSet<_> =
            answered.iter().flat_map(|(_, (node, levels))| levels.keys().map(|name| (*node, name))).collect();
        let mut levels: BTreeMap<(NodeName, &String), Vec<Reading>> = BTreeMap::new();
        for (span, (node, read)) in &answered {
            for (_, name) in known.iter().filter(|(known_node, _)| known_node == node) {
                levels.entry((*node, name)).or_default().push((*span, read.get(*name).copied().unwrap_or_default()));
            }
        }
        let intervals = levels.iter().flat_map(|((node, name), readings)| leaks(view, *node, name, readings)).collect();
        let pause = Seats::PERIOD * 2 + OBSERVER_GAP;
        Evidence {
            observer_gaps: view.gaps(&polls, pause),
            unknown: unread(view, &polls),
            inconclusive: view.none_at_the_end(&answered, "no apiserver showed its seats"),
            ..Evidence::of_intervals("unexplained hold on a seat", intervals, self.within.0)
        }
    }
}

/// For each apiserver, the stretches between two answers in which it was asked in vain.
fn unread(view: &View, polls: &[(Span, &Seats)]) -> Vec<Span> {
    let (mut answered, mut silences) = (BTreeMap::new(), BTreeMap::new());
    for (span, Seats { node, answer, .. }) in polls {
        let since = answered.get(node).copied().unwrap_or(span.from);
        if answer.ok().is_some() {
            silences.entry((*node, since)).and_modify(|until| *until = span.to);
            answered.insert(*node, span.from);
        } else {
            answered.insert(*node, since);
            let is_latest = view.window.to - span.to < Seats::PERIOD + OBSERVER_GAP;
            silences.insert((*node, since), if is_latest { view.window.to } else { span.to });
        }
    }
    silences.into_iter().map(|((_, since), until)| Span::new(since, until)).collect()
}

fn leaks(view: &View, node: NodeName, name: &str, mut readings: &[Reading]) -> Vec<Finding> {
    let mut findings = Vec::new();
    while let Some(((start, first), later)) = readings.split_first() {
        let mut floor = first.executing;
        let is_unexplained = |(span, level): &&Reading| {
            let (held, elapsed) = (floor.min(level.executing), (span.from - start.from).as_secs_f64());
            let finished = level.seconds - first.seconds;
            // A sum that falls means that the apiserver has restarted.
            let unexplained = finished >= 0.0 && held >= 1.0 && held * elapsed - finished > elapsed / 2.0;
            floor = if unexplained { held } else { floor };
            unexplained
        };
        let length = later.iter().take_while(is_unexplained).count();
        if let Some((last, _)) = length.checked_sub(1).and_then(|index| later.get(index)) {
            let goes_on = length == later.len() && view.window.to - last.from < Seats::PERIOD * 2 + OBSERVER_GAP;
            let span = Span::new(start.to, if goes_on { view.window.to } else { last.from });
            let (seats, time) = (count(floor as usize, "seat"), seconds(span.length()));
            let what = format!("the level {name} had {seats} taken for {time} by requests that never finished");
            findings.push(Finding { span, what, culprit: Some(Slot::new(node, Component::Apiserver)) });
        }
        readings = readings.get(length.max(1)..).unwrap_or_default();
    }
    findings
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::Answer;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "no-seat-leak: {within: 20s}";

    fn history(level: impl Fn(f64) -> Option<(f64, f64)>) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let levels =
                |(executing, seconds)| [("workload-low".to_owned(), Level { executing, seats: None, seconds })].into();
            let answer = level(at).map(levels).map_or(Answer::Error("refused".into()), Answer::Ok);
            Some(Event::Seats(Seats { sent, node: CP1, answer }))
        })
    }

    #[test]
    fn a_seat_that_no_finished_request_explains_has_leaked() {
        let judged = history(|at| Some((if at < 10.0 { 0.0 } else { 3.0 }, at * 0.4))).judge(RULE, Violated);
        assert!(judged.violations[0].what.starts_with("the level workload-low had 3 seats taken"));
    }

    #[test]
    fn a_level_that_is_always_busy_has_not() {
        history(|at| Some((8.0, at * 8.0))).judge(RULE, Held);
    }

    #[test]
    fn requests_that_hang_and_then_end_have_not() {
        history(|at| Some((if at < 45.0 { 5.0 } else { 0.0 }, (at / 15.0).floor().min(3.0) * 75.0))).judge(RULE, Held);
    }

    #[test]
    fn without_the_metrics_it_is_inconclusive() {
        history(|_| None).judge(RULE, Inconclusive);
        let beside = |_, sent| Some(Event::Seats(Seats { sent, node: CP2, answer: Answer::Ok(BTreeMap::new()) }));
        history(|at| (at < 10.0).then_some((5.0, 0.0))).polls(beside).judge(RULE, Inconclusive);
        history(|at| (!(10.0..40.0).contains(&at)).then_some((0.0, 0.0))).judge(RULE, Inconclusive);
    }
}
