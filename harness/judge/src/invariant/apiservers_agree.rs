//! Judges `apiservers-agree`: apiservers, their caches and etcd converge on the same state.

use std::collections::BTreeMap;

use rollproof_core::component::Component;
use rollproof_core::history::{Agreement, Event, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::{list, seconds};
use rollproof_scenario::invariant::ApiserversAgree;

use super::lifetimes::{Lifetimes, Silence};
use super::series::Series;
use super::{Evidence, Gap, Limit, Rule, State, Timeline, View};

impl Rule for ApiserversAgree {
    fn assess(&self, view: &View) -> Evidence {
        let asked = view.samples(|event| match event {
            Event::Agreement(agreement) => Some((agreement.sent, agreement)),
            _ => None,
        });
        let lifetimes = Lifetimes::of(view);
        let mut rounds: BTreeMap<_, Vec<_>> =
            lifetimes.slots(Component::Apiserver).map(|slot| (slot, vec![])).collect();
        for (span, agreement) in &asked {
            rounds.entry(Slot::new(agreement.node, Component::Apiserver)).or_default().push((*span, *agreement));
        }
        let most = asked.iter().filter_map(|(_, agreement)| Some(agreement.answer.ok()?.objects)).max().unwrap_or(0);
        let timelines = rounds.iter().map(|(slot, rounds)| {
            let last = rounds.iter().rev().find_map(|(_, agreement)| agreement.answer.ok());
            let unproved = last.and_then(|compared| match &compared.unserved[..] {
                [] => (most == 0).then(|| "there was no object to compare".to_owned()),
                unserved => Some(format!("{slot} does not serve {}", list(unserved))),
            });
            let timeline =
                timeline(self, *slot, rounds, view).unless(unproved.map(|why| view.inconclusive_for_now(why)));
            lifetimes.follow(timeline, *slot, Silence::Downtime, view)
        });
        Evidence::of_longest("disagreement", timelines.collect(), self.within.0)
            .and(format!("up to {most} objects compared"))
    }
}

/// Each difference is timed by itself, so that a cache that is always a moment behind is not taken for a stuck one.
fn timeline(settings: &ApiserversAgree, slot: Slot, rounds: &[(Span, &Agreement)], view: &View) -> Timeline {
    let (mut differences, mut answers) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (index, (span, agreement)) in rounds.iter().enumerate() {
        answers.push((*span, agreement.answer.ok().map_or(State::Unknown(Gap::NoAnswer), |_| State::Good)));
        for (seen, stored) in agreement.answer.ok().into_iter().flat_map(|compared| &compared.differences) {
            differences.entry(seen).or_default().push((index, *span, stored));
        }
    }
    let series = Series { limit: Limit::Each(settings.within.0), every: Agreement::PERIOD };
    let mut timeline = series.timeline(slot, view, &answers);
    for (seen, times) in &differences {
        for run in times.chunk_by(|(a, ..), (b, ..)| a + 1 == *b) {
            let (Some((from, first, _)), Some((to, last, stored))) = (run.first(), run.last()) else { continue };
            let span = Span::new(first.from, last.from);
            let what = format!("on {}, {seen}, and in etcd it {stored}, for {}", slot.node, seconds(span.length()));
            let before = from.checked_sub(1).and_then(|index| rounds.get(index)).map_or(span.from, |(at, _)| at.from);
            let at_worst = Span::new(before, rounds.get(to + 1).map_or(view.window.to, |(at, _)| at.from));
            let matters = at_worst.length() > settings.within.0 || to + 1 == rounds.len();
            timeline = timeline
                .with([(span, State::late(what, Some(slot)))])
                .unknown(Gap::NoAnswer, matters.then_some(at_worst));
        }
    }
    timeline
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, Compared};

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    fn history(second: impl Fn(f64) -> Option<bool>) -> History {
        let round = |node, agrees: Option<bool>, sent| {
            let compared = agrees.map(|agrees| Compared {
                objects: 9,
                differences: (!agrees).then(Default::default).into_iter().collect(),
                unserved: vec![],
            });
            Some(Event::Agreement(Agreement {
                sent,
                node,
                answer: compared.map_or(Answer::Error("down".into()), Answer::Ok),
            }))
        };
        History::lasting(90.0)
            .polls(|_, sent| round(CP1, Some(true), sent))
            .polls(|at, sent| round(CP2, second(at), sent))
    }

    #[test]
    fn a_difference_may_pass_and_may_not_stay() {
        history(|at| Some(at > 20.0)).judge("apiservers-agree", Held);
        let silent = history(|at| (at > 50.0).then_some(true));
        silent.judge("apiservers-agree", Inconclusive);
        silent.fault("pause", CP2, &[], 0.0, Some(45.0)).judge("apiservers-agree", Held);
        assert_eq!(
            history(|at| Some(at < 20.0)).judge("apiservers-agree", Violated).violations[0].culprit.unwrap().node,
            CP2
        );
        history(|at| (at < 50.0).then_some(true)).judge("apiservers-agree", Inconclusive);
    }
}
