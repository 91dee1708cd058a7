//! Judges `etcd-quorum`: etcd is never without a leader for longer than `within`.

use std::collections::HashMap;
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Answer, EtcdStatus, Event, MemberRole, Moment, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::EtcdQuorum;

use super::{Evidence, Finding, Rule, View};

/// This long between two signs of a leader is more than the pause between two polls.
const POLL_PAUSE: Duration = Duration::from_secs(1);

/// The time since the last sign of a leader.
struct Silence {
    since: Moment,
    leader: Option<NodeName>,
    leader_gone: bool,
}

impl Silence {
    fn until(&self, end: Moment) -> Option<Finding> {
        let span = Span::new(self.since, end);
        (self.leader_gone || span.length() > POLL_PAUSE).then(|| Finding {
            span,
            what: format!("etcd had no leader for {}", seconds(span.length())),
            culprit: self.leader.map(|node| Slot::new(node, Component::Etcd)),
        })
    }
}

/// Each later term that was seen to have a leader, counting from the last leader before the window.
fn elections(view: &View) -> Vec<Finding> {
    let (mut found, mut latest) = (Vec::new(), None);
    for record in view.records.iter().take_while(|record| record.at <= view.window.to) {
        let Event::EtcdStatus(EtcdStatus { node, answer: Answer::Ok(status), .. }) = &record.event else { continue };
        if status.role == MemberRole::Leader && latest < Some(status.term) {
            let before = latest.replace(status.term).filter(|_| record.at >= view.window.from);
            found.extend(before.map(|before| Finding {
                span: Span::instant(record.at),
                what: format!("etcd had an election: {node} leads in term {}, after term {before}", status.term),
                culprit: Some(Slot::new(*node, Component::Etcd)),
            }));
        }
    }
    found
}

impl Rule for EtcdQuorum {
    fn assess(&self, view: &View) -> Evidence {
        let samples = view.samples(|event| match event {
            Event::EtcdStatus(EtcdStatus { sent, node, answer, .. }) => Some((*sent, (*node, answer.ok()))),
            _ => None,
        });
        let mut silence = Silence { since: view.window.from, leader: None, leader_gone: false };
        let (mut intervals, mut last_index) = (Vec::new(), HashMap::new());
        for (span, (node, status)) in &samples {
            let leads = status.is_some_and(|status| status.role == MemberRole::Leader);
            // A follower goes on naming a dead leader for a while. Only a live one can make its log grow.
            let is_led = status.is_some_and(|status| {
                let previous = last_index.insert(*node, (span.from, status.index));
                let grew = previous.is_some_and(|(at, index)| span.from - at < POLL_PAUSE && status.index > index);
                status.role != MemberRole::Leaderless && grew
            });
            if leads || is_led {
                intervals.extend(silence.until(span.from));
                let leader = if leads { Some(*node) } else { silence.leader };
                silence = Silence { since: span.from, leader, leader_gone: false };
            } else if silence.leader == Some(*node) {
                silence.leader_gone = true;
            }
        }
        intervals.extend(silence.until(view.window.to));
        let mut evidence = Evidence {
            observer_gaps: view.gaps(&samples, POLL_PAUSE),
            inconclusive: view.too_few(samples.len(), "etcd status samples"),
            ..Evidence::of_intervals("time without a leader", intervals, self.within.0)
        };
        if let Some(most) = self.max_elections {
            let elections = elections(view);
            evidence.summary += &format!("; {} of {most} allowed", count(elections.len(), "election"));
            evidence.symptoms = elections.into_iter().skip(most).collect();
        }
        evidence
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::MemberStatus;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "etcd-quorum: {within: 5s}";

    fn member(history: History, node: NodeName, status: impl Fn(f64) -> Option<(MemberRole, f64)>) -> History {
        history.polls(|at, sent| {
            let status = status(at).map(|(role, index)| MemberStatus {
                role,
                term: if node == CP2 && role == MemberRole::Leader { 3 } else { 2 },
                index: (index * 100.0) as u64,
                revision: 1,
                version: "3.5.16".into(),
            });
            Some(Event::EtcdStatus(EtcdStatus {
                sent,
                node,
                voteless: false,
                answer: status.map_or(Answer::Error("refused".into()), Answer::Ok),
            }))
        })
    }

    /// cp-1 leads until 10 s and then dies. cp-2 goes on calling itself a follower until it is elected.
    fn failover(elected: f64) -> History {
        let history = member(History::lasting(30.0), CP1, |at| (at <= 10.0).then_some((MemberRole::Leader, at)));
        member(history, CP2, |at| {
            Some(if at < elected { (MemberRole::Follower, at.min(10.0)) } else { (MemberRole::Leader, at) })
        })
    }

    #[test]
    fn holds_through_an_election() {
        assert_eq!(failover(12.0).judge(RULE, Held).summary, "longest time without a leader 2s of 5s allowed");
        failover(12.0).judge("etcd-quorum: {maxElections: 1}", Held);
        failover(12.0).judge("etcd-quorum: {maxElections: 0}", Violated);
        failover(12.0).judge("etcd-quorum: {maxElections: 0, window: {from: 13s}}", Held);
    }

    #[test]
    fn a_follower_of_a_dead_leader_is_no_sign_of_one() {
        let violation = failover(20.0).judge(RULE, Violated).violations.remove(0);
        assert_eq!((violation.span, violation.culprit.unwrap().node), (span(10.0, 20.0), CP1));
    }

    #[test]
    fn a_growing_log_proves_a_leader_that_the_observer_cannot_reach() {
        member(member(History::lasting(30.0), CP1, |_| None), CP2, |at| Some((MemberRole::Follower, at)))
            .judge(RULE, Held);
    }

    #[test]
    fn a_gap_in_the_samples_is_inconclusive() {
        failover(12.0).without(15.0, 25.0).judge(RULE, Inconclusive);
    }
}
