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

use super::lifetimes::{Lifetimes, Silence};
use super::series::{Series, by_subject};
use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Gap, Limit, Rule, State, View};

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
        let (lifetimes, series) =
            (Lifetimes::of(view), Series { limit: Limit::Each(self.within.0), every: Seats::PERIOD });
        let state = |seats: &Seats| seats.answer.ok().map_or(State::Unknown(Gap::NoAnswer), |_| State::Good);
        let samples =
            polls.iter().map(|(span, seats)| (*span, (Slot::new(seats.node, Component::Apiserver), state(seats))));
        let timelines =
            by_subject(lifetimes.slots(Component::Apiserver), samples).into_iter().map(|(slot, samples)| {
                let of_node = levels.iter().filter(|((node, _), _)| *node == slot.node);
                let leaks = of_node.flat_map(|((node, name), readings)| leaks(view, *node, name, readings));
                let timeline = series.timeline(format!("the seats of {slot}"), view, &samples).late(leaks);
                lifetimes.follow(timeline, slot, Silence::Downtime, view)
            });
        Evidence::of_longest("unexplained hold on a seat", timelines.collect(), self.within.0)
    }
}

/// Execution times are summed by request, however many seats it has. Seats with no request are held all the same.
fn holders(level: &Level) -> f64 {
    if level.executing >= 1.0 { level.executing } else { level.seats.unwrap_or(0.0) }
}

fn leaks(view: &View, node: NodeName, name: &str, mut readings: &[Reading]) -> Vec<Finding> {
    let mut findings = Vec::new();
    while let Some(((start, first), later)) = readings.split_first() {
        let mut floor = holders(first);
        let is_unexplained = |(span, level): &&Reading| {
            let (held, elapsed) = (floor.min(holders(level)), (span.from - start.from).as_secs_f64());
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
            let seats = readings.iter().take(length + 1).map(|(_, level)| level.seats.unwrap_or(level.executing));
            let (seats, time) = (count(seats.fold(f64::MAX, f64::min) as usize, "seat"), seconds(span.length()));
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

    #[test]
    fn seats_are_counted_by_their_own_metric() {
        let with = |executing, seats| {
            History::lasting(60.0).polls(|_, sent| {
                let levels = [("tenants".to_owned(), Level { executing, seats: Some(seats), seconds: 0.0 })].into();
                Some(Event::Seats(Seats { sent, node: CP1, answer: Answer::Ok(levels) }))
            })
        };
        assert!(with(1.0, 10.0).judge(RULE, Violated).violations[0].what.contains("had 10 seats"));
        with(0.0, 4.0).judge(RULE, Violated);
        with(0.0, 0.0).judge(RULE, Held);
    }
}
