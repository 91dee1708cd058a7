//! Judges `etcd-quorum`: etcd is never without a leader for longer than `within`.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Answer, EtcdStatus, Event, MemberRole, MemberStatus, Moment, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::EtcdQuorum;

use super::lifetimes::Lifetimes;
use super::{Evidence, Finding, Gap, Limit, Rule, State, Timeline, View};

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
            what: format!("etcd had no leader with a quorum for {}", seconds(span.length())),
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

#[derive(Default)]
struct Member<'a> {
    is_learner: bool,
    has_vote: bool,
    /// Its answer to the latest poll.
    latest: Option<(Moment, &'a MemberStatus)>,
}

/// Whether most of the voters answered around `at`, and knew of a leader in `term`.
fn has_majority(
    members: &BTreeMap<NodeName, Member>,
    removed: &HashMap<NodeName, Moment>,
    term: u64,
    at: Moment,
) -> bool {
    let is_there = |node: &NodeName| removed.get(node).is_none_or(|removed| *removed > at);
    let voters = members.iter().filter(|(node, member)| member.has_vote && is_there(node)).map(|(_, member)| member);
    let follows = |(seen, status): (Moment, &MemberStatus)| {
        at - seen <= POLL_PAUSE && status.term == term && status.role != MemberRole::Leaderless
    };
    voters.clone().filter(|member| member.latest.is_some_and(follows)).count() > voters.count() / 2
}

impl Rule for EtcdQuorum {
    fn assess(&self, view: &View) -> Evidence {
        let samples = view.samples(|event| match event {
            Event::EtcdStatus(poll) => Some((poll.sent, poll)),
            _ => None,
        });
        let lifetimes = Lifetimes::of(view);
        let removal = |slot: Slot| Some((slot.node, lifetimes.process(slot)?.removed?));
        let removed: HashMap<_, _> = lifetimes.slots(Component::Etcd).filter_map(removal).collect();
        let mut silence = Silence { since: view.window.from, leader: None, leader_gone: false };
        let (mut intervals, mut members, mut grew_since) = (Vec::new(), BTreeMap::<_, Member>::new(), None);
        let mut too_few = Vec::new();
        for (span, EtcdStatus { node, voteless, answer, .. }) in &samples {
            let status = answer.ok();
            // Format 1 does not say who has a vote, and a node that is yet to join has not run etcd.
            let has_run =
                || lifetimes.process(Slot::new(*node, Component::Etcd)).is_some_and(|life| life.began <= span.from);
            let member = members.entry(*node).or_default();
            member.is_learner = status.map_or(member.is_learner, |status| status.role == MemberRole::Learner);
            member.has_vote = !voteless
                && !member.is_learner
                && (status.is_some() || member.has_vote || !view.is_format_1() || has_run());
            let before = std::mem::replace(&mut member.latest, status.map(|status| (span.from, status)));
            let is_down = |node: NodeName| {
                let life = lifetimes.process(Slot::new(node, Component::Etcd));
                life.is_some_and(|life| {
                    life.removed.is_none() && !Span::instant(span.from).among(&life.down).is_empty()
                })
            };
            let voters = || members.iter().filter(|(_, member)| member.has_vote);
            if span.from - silence.since > POLL_PAUSE
                && voters().filter(|(node, _)| !is_down(**node)).count() <= voters().count() / 2
            {
                too_few.push(Span::new(span.from - POLL_PAUSE, span.from));
            }
            // A leader goes on calling itself one for a while, and a follower on naming it. Only a quorum commits.
            let claim = status.filter(|status| status.role == MemberRole::Leader);
            let grew = status.zip(before).filter(|(status, (at, before))| {
                status.role != MemberRole::Leaderless && span.from - *at < POLL_PAUSE && status.index > before.index
            });
            grew_since = grew_since.max(grew.map(|(_, (at, _))| at));
            if grew.is_some() || claim.is_some_and(|status| has_majority(&members, &removed, status.term, span.from)) {
                intervals.extend(silence.until(span.from));
                let leader = claim.map(|_| *node).or(silence.leader);
                silence = Silence { since: span.from, leader, leader_gone: false };
            } else if silence.leader == Some(*node) && claim.is_none() {
                silence.leader_gone = true;
            }
        }
        intervals.extend(silence.until(view.window.to));
        // Members that are cut off from each other still answer the observer.
        let is_written_to = view.events().any(|(_, event)| matches!(event, Event::EtcdWrite(_)));
        let uncommitted = is_written_to && !view.is_closed && grew_since < Some(view.steps_ended);
        let why = "etcd has committed nothing since the last step".to_owned();
        // No host could have elected a leader then.
        let too_few =
            Span::union(too_few).into_iter().map(|span| (span, State::wrong("most of etcd's voters were down", None)));
        let led = Timeline::new("etcd's leader", Limit::Stretch(self.within.0))
            .seen(view, View::moments(&samples), POLL_PAUSE)
            .unknown(Gap::NotAsked, view.gaps(&samples, POLL_PAUSE))
            .late(intervals)
            .with(too_few);
        let timelines = vec![led.unless(uncommitted.then(|| view.inconclusive_for_now(why)))];
        let mut evidence = Evidence::of_longest("time without a leader", timelines, self.within.0);
        let Some(max) = self.max_elections else { return evidence };
        // A later term shows however late it is read.
        let (elections, limit) = (elections(view), Limit::Count { max, per: None });
        let summary = format!("{} of {max} allowed", count(elections.len(), "election"));
        evidence.timelines.push(Timeline::complete("etcd's terms", limit, view, Some(view.window.to)).late(elections));
        evidence.and(summary)
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::EtcdWrite;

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

    #[test]
    fn a_leader_counts_while_a_majority_answers_or_its_log_grows() {
        let alone = |from: f64, to: f64| {
            let idle =
                |role| move |at| (role == MemberRole::Leader || !(from..to).contains(&at)).then_some((role, 0.0));
            let history = member(History::lasting(30.0), CP1, idle(MemberRole::Leader));
            [CP2, NodeName::ControlPlane(3)]
                .into_iter()
                .fold(history, |it, node| member(it, node, idle(MemberRole::Follower)))
        };
        alone(0.0, 0.0).judge(RULE, Held);
        alone(10.0, 16.0).judge(RULE, Violated);
        let killed = [CP2, NodeName::ControlPlane(3)].into_iter().fold(alone(10.0, 16.0), |history, node| {
            let slot = Slot::new(node, Component::Etcd);
            history.started(0.0, slot).with(10.0, Event::ProcessStopping { slot }).started(16.0, slot)
        });
        killed.contended(0, 30, 0.9).judge(RULE, Violated);
        alone(0.0, 6.0).observed_for(RULE).judge(RULE, Violated);
        assert!(alone(27.0, 99.0).judge(RULE, Inconclusive).pending.is_some());
        let put = EtcdWrite { sent: moment(1.0), node: CP1, write: 1, answer: Answer::Ok(1) };
        assert!(alone(0.0, 0.0).with(1.1, Event::EtcdWrite(put)).judge(RULE, Inconclusive).pending.is_some());
    }
}
