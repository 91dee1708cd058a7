//! Judges `etcd-members-match`: etcd's member list, the live nodes and each apiserver's `--etcd-servers` agree.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Members};
use rollproof_core::node::Slot;
use rollproof_scenario::invariant::EtcdMembersMatch;

use super::series::Series;
use super::{Evidence, Gap, Rule, State, View};

impl Rule for EtcdMembersMatch {
    fn assess(&self, view: &View) -> Evidence {
        let samples = view.samples(|event| match event {
            Event::Members(members) => Some((members.sent, state(members))),
            _ => None,
        });
        let timeline = Series::within(self.within.0, Duration::from_secs(1)).timeline("etcd's members", view, &samples);
        Evidence::of_longest("mismatch", vec![timeline], self.within.0)
    }
}

fn state(Members { answer, live, endpoints, .. }: &Members) -> State {
    let Some(members) = answer.ok() else { return State::Unknown(Gap::NoAnswer) };
    let is_member = |name: &str| members.iter().any(|member| member.name == name);
    if let Some(dead) = members.iter().find(|member| !live.iter().any(|node| node.to_string() == member.name)) {
        return State::late(format!("{} is a member and no live node", dead.name), None);
    }
    if let Some(orphan) = live.iter().find(|node| !is_member(&node.to_string())) {
        return State::late(format!("{orphan} runs and is no member"), Some(Slot::new(*orphan, Component::Etcd)));
    }
    for (node, used) in endpoints {
        let culprit = Some(Slot::new(*node, Component::Apiserver));
        if let Some(stale) = used.iter().find(|name| !is_member(name)) {
            return State::late(format!("--etcd-servers has {stale}, which is no member"), culprit);
        }
        // One that uses its own member alone is not meant to know of the others.
        let missing = members.iter().find(|member| !member.learner && !used.contains(&member.name));
        if let Some(missing) = missing.filter(|_| *used != [node.to_string()]) {
            return State::late(format!("--etcd-servers lacks the member {}", missing.name), culprit);
        }
    }
    State::Good
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, Member};

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "etcd-members-match: {within: 10s}";

    /// From 10 s to `until`, these are the members, the live nodes and cp-1's endpoints. Otherwise all are cp-1 and cp-2.
    fn history(until: f64, odd: [&'static str; 3]) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let [members, live, used] = if (10.0..until).contains(&at) { odd } else { ["cp-1 cp-2"; 3] };
            let member = |name: &str| Member { name: name.replace('*', ""), learner: name.ends_with('*') };
            let answer = if members.is_empty() {
                Answer::Error("no leader".into())
            } else {
                Answer::Ok(members.split(' ').map(member).collect())
            };
            let live = live.split(' ').map(|name| name.parse().unwrap()).collect();
            let endpoints = [(CP1, used.split(' ').map(String::from).collect())].into();
            Some(Event::Members(Box::new(Members { sent, answer, live, endpoints })))
        })
    }

    #[test]
    fn each_disagreement_is_named_if_it_lasts() {
        for (odd, expected) in [
            (["cp-1 cp-2", "cp-1", "cp-1 cp-2"], "cp-2 is a member and no live node"),
            (["cp-1", "cp-1 cp-2", "cp-1"], "cp-2 runs and is no member"),
            (["cp-1", "cp-1", "cp-1 cp-2"], "has cp-2, which is no member"),
            (["cp-1 cp-2 cp-3", "cp-1 cp-2 cp-3", "cp-1 cp-2"], "lacks the member cp-3"),
        ] {
            assert!(history(30.0, odd).judge(RULE, Violated).violations[0].what.contains(expected), "{expected}");
            history(18.0, odd).judge(RULE, Held);
        }
    }

    #[test]
    fn a_learner_or_a_local_endpoint_is_no_mismatch() {
        history(60.0, ["cp-1 cp-2 cp-3*", "cp-1 cp-2 cp-3", "cp-1 cp-2"]).judge(RULE, Held);
        history(60.0, ["cp-1 cp-2", "cp-1 cp-2", "cp-1"]).judge(RULE, Held);
    }

    #[test]
    fn a_long_time_without_a_list_is_inconclusive() {
        history(30.0, ["", "cp-1", "cp-1"]).judge(RULE, Inconclusive);
        history(15.0, ["", "cp-1", "cp-1"]).judge(RULE, Held);
    }
}
