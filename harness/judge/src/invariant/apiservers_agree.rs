//! Judges `apiservers-agree`: apiservers, their caches and etcd converge on the same state.

use std::collections::BTreeMap;
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Agreement, Answer, Event};
use rollproof_core::node::Slot;
use rollproof_core::text::list;
use rollproof_scenario::invariant::ApiserversAgree;

use super::series::{Series, State};
use super::{Evidence, Rule, View};

impl Rule for ApiserversAgree {
    fn assess(&self, view: &View) -> Evidence {
        let asked = view.samples(|event| match event {
            Event::Agreement(agreement) => Some((agreement.sent, agreement)),
            _ => None,
        });
        // Each difference is timed separately, so a cache that is always a moment behind is not taken for a stuck one.
        let (mut samples, mut open_differences) = (Vec::new(), BTreeMap::<_, Vec<&String>>::new());
        for (span, Agreement { node, answer, .. }) in &asked {
            let (earlier, now) =
                (open_differences.entry(*node).or_default(), answer.ok().map(|compared| &compared.differences));
            let rest = if now.is_some() { State::Good } else { State::Unknown };
            let others = earlier.iter().copied().filter(|seen| now.is_none_or(|now| !now.contains_key(*seen)));
            samples.extend(others.map(Some).chain([None]).map(|seen| (*span, ((*node, seen), rest.clone()))));
            for (seen, stored) in now.into_iter().flatten() {
                let what = format!("on {node}, {seen}, and in etcd it {stored}");
                samples.push((
                    *span,
                    ((*node, Some(seen)), State::Bad(what, Some(Slot::new(*node, Component::Apiserver)))),
                ));
            }
            now.into_iter().for_each(|now| *earlier = now.keys().collect());
        }
        let series =
            Series { noun: "disagreement", allowed: self.within.0, pace: Agreement::PERIOD, grace: Duration::MAX };
        let mut evidence = series.assess(view, samples);
        // While no apiserver runs, there is nothing to ask.
        evidence
            .observer_gaps
            .retain(|gap| !view.events().any(|(at, event)| gap.contains(at) && is_apiserver_start(event)));
        let most = asked.iter().filter_map(|(_, agreement)| Some(agreement.answer.ok()?.objects)).max().unwrap_or(0);
        evidence.summary += &format!("; up to {most} objects compared");
        let last_round = asked.chunk_by(|(a, _), (b, _)| a.from == b.from).last().unwrap_or_default();
        let silent = last_round.iter().find_map(|(_, agreement)| match &agreement.answer {
            Answer::Error(why) => Some(format!("{} could not be compared at the end: {why}", agreement.node)),
            Answer::Ok(compared) if !compared.unserved.is_empty() => {
                Some(format!("it does not serve {}", list(&compared.unserved)))
            }
            Answer::Ok(_) => (most == 0).then(|| "there was no object to compare".to_owned()),
        });
        Evidence {
            inconclusive: evidence.inconclusive.or(silent.map(|why| view.inconclusive_for_now(why))),
            ..evidence
        }
    }
}

fn is_apiserver_start(event: &Event) -> bool {
    matches!(event, Event::ProcessStarted { slot, .. } if slot.component == Component::Apiserver)
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::Compared;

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
        history(|at| (at > 50.0).then_some(true)).judge("apiservers-agree", Held);
        assert_eq!(
            history(|at| Some(at < 20.0)).judge("apiservers-agree", Violated).violations[0].culprit.unwrap().node,
            CP2
        );
        history(|at| (at < 50.0).then_some(true)).judge("apiservers-agree", Inconclusive);
    }
}
