//! Judges `no-lost-writes`: every acknowledged write is there at the end.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Answer, Audit, EtcdWrite, Event, Span};
use rollproof_core::node::Slot;
use rollproof_scenario::invariant::NoLostWrites;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Gap, InconclusiveReason, Limit, Rule, Timeline, View};

impl Rule for NoLostWrites {
    /// A write that got no answer, or an error, may or may not have happened. Either is right.
    fn assess(&self, view: &View) -> Evidence {
        let puts = view.samples(|event| match event {
            Event::EtcdWrite(EtcdWrite { sent, write, answer, .. }) => Some((*sent, answer.ok().map(|_| *write))),
            _ => None,
        });
        let attempts = view.requests().filter(|request| request.writes).map(|request| request.span.from);
        let observer_gaps = view.gaps_among(attempts.chain(puts.iter().map(|(span, _)| span.from)), OBSERVER_GAP);
        // A run writes through Kubernetes or straight to etcd, never both.
        let mut acknowledged = view.request_samples(|request| request.write().filter(|_| request.outcome.is_success()));
        acknowledged.extend(puts.into_iter().filter_map(|(span, write)| Some((span, write?))));
        let audits = view.records.iter().filter_map(|record| match &record.event {
            Event::Audit(audit) => Some(audit),
            _ => None,
        });
        let unread = audits.clone().find_map(|Audit { node, answer, .. }| match answer {
            Answer::Error(why) => {
                Some(InconclusiveReason::permanent(format!("the writes could not be read back from {node}: {why}")))
            }
            Answer::Ok(_) => None,
        });
        let inconclusive = (view.too_few(acknowledged.len(), "acknowledged writes"))
            .or_else(|| view.none_at_the_end(&acknowledged, "no write was acknowledged"))
            .or(unread);
        let losses = audits.filter_map(|audit| Some((audit.sent, audit.node, audit.answer.ok()?))).map(
            |(sent, node, present)| {
                let is_present = |write: u64| {
                    present
                        .get(present.partition_point(|(_, last)| *last < write))
                        .is_some_and(|(first, _)| *first <= write)
                };
                (
                    node,
                    acknowledged
                        .iter()
                        .filter(|(span, write)| span.to <= sent && !is_present(*write))
                        .collect::<Vec<_>>(),
                )
            },
        );
        // A pause in the writes hides no loss of those that were made, so only a long one is a doubt.
        let written = Timeline::complete("the writes", Limit::Each(Duration::MAX), view, Some(view.window.to))
            .unknown(Gap::NotAsked, observer_gaps)
            .unless(inconclusive);
        let Some((node, lost)) = losses.max_by_key(|(_, lost)| lost.len()) else {
            let unread = Some(InconclusiveReason::permanent("the writes were not read back"));
            return Evidence::new(format!("{} acknowledged writes", acknowledged.len()), vec![written.unless(unread)]);
        };
        let summary =
            format!("{} of {} acknowledged writes lost, {} allowed", lost.len(), acknowledged.len(), self.max_lost);
        let breach =
            lost.first().zip(lost.last()).filter(|_| lost.len() > self.max_lost).map(|((first, write), (last, _))| {
                Finding {
                    span: Span::new(first.to, last.to),
                    what: format!(
                        "{node} lacks {} of the writes acknowledged then; the first is number {write}",
                        lost.len()
                    ),
                    culprit: Some(Slot::new(node, Component::Etcd)),
                }
            });
        Evidence::new(summary, vec![written, Timeline::of_breaches("the writes", view, breach)])
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::node::NodeName;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "no-lost-writes";

    /// Writes 0 to 39. Number 7 timed out.
    fn writes() -> History {
        History::lasting(10.0).polls(|at, sent| {
            let write = (at * 4.0) as u64;
            let answer = if write == 7 { Answer::Error("timed out".into()) } else { Answer::Ok(1) };
            Some(Event::EtcdWrite(EtcdWrite { sent, node: CP1, write, answer }))
        })
    }

    fn audit(node: NodeName, present: &[(u64, u64)]) -> Event {
        Event::Audit(Audit { sent: moment(11.0), node, answer: Answer::Ok(present.to_vec()) })
    }

    #[test]
    fn a_write_that_timed_out_may_be_there_or_not() {
        writes().with(12.0, audit(CP1, &[(0, 39)])).judge(RULE, Held);
        let judged = writes().with(12.0, audit(CP1, &[(0, 6), (8, 39)])).judge(RULE, Held);
        assert_eq!(judged.summary, "0 of 39 acknowledged writes lost, 0 allowed");
    }

    #[test]
    fn one_member_lacking_one_write_is_a_violation() {
        let history = writes().with(12.0, audit(CP1, &[(0, 39)])).with(12.0, audit(CP2, &[(0, 19), (21, 39)]));
        assert!(history.judge(RULE, Violated).violations[0].what.ends_with("number 20"));
        history.judge("no-lost-writes: {maxLost: 1}", Held);
        history.judge("no-lost-writes: {eventually: {within: 1m, stable: 1s}}", Violated);
    }

    #[test]
    fn api_writes_count_too() {
        History::lasting(10.0).requests(BALANCER, |_, _| Some(0.01)).with(12.0, audit(CP1, &[])).judge(RULE, Violated);
    }

    #[test]
    fn without_an_audit_or_without_writes_it_is_inconclusive() {
        let failed = Event::Audit(Audit { sent: moment(11.0), node: CP1, answer: Answer::Error("refused".into()) });
        writes().with(12.0, failed.clone()).judge(RULE, Inconclusive);
        writes().with(12.0, failed).with(12.0, audit(CP2, &[(0, 39)])).judge(RULE, Inconclusive);
        writes().without(7.005, 9.9).with(12.0, audit(CP1, &[(0, 39)])).judge(RULE, Inconclusive);
        History::lasting(10.0).with(12.0, audit(CP1, &[])).judge(RULE, Inconclusive);
    }
}
