//! Judges `nodes-ready`: no kubelet is without a Ready Node for longer than `within`.

use std::collections::BTreeSet;
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Nodes, Phase, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{brief, list};
use rollproof_scenario::invariant::NodesReady;

use super::series::{Samples, Series};
use super::{Evidence, Gap, InconclusiveReason, Rule, State, Timeline, View};

/// With default settings, the controller-manager has marked a silent Node by then, even after an election.
const NODE_MONITOR_DELAY: Duration = Duration::from_secs(90);

impl Rule for NodesReady {
    fn assess(&self, view: &View) -> Evidence {
        let polls = view.samples(|event| match event {
            Event::Nodes(nodes) => Some((nodes.sent, nodes)),
            _ => None,
        });
        let series = Series::within(self.within.0, Duration::from_secs(1));
        let names: BTreeSet<_> = polls.iter().flat_map(|(_, nodes)| &nodes.expected).collect();
        let expected: Vec<_> = polls.iter().map(|(_, nodes)| BTreeSet::from_iter(&nodes.expected)).collect();
        let timeline = |series: Series, name: &String, samples: &Samples| {
            let removal = samples.iter().rev().take_while(|(_, state)| *state == State::Absent).last();
            Timeline { retired: removal.map(|(span, _)| span.from), ..series.timeline(name, view, samples) }
        };
        let (mut of_nodes, mut of_joins) = (Vec::new(), Vec::new());
        for name in &names {
            let upgrades = upgrades_in_place(name, view);
            let sample = |((span, nodes), expected): (&(Span, &Nodes), &BTreeSet<_>)| {
                let is_judged = expected.contains(name) && !upgrades.iter().any(|upgrade| upgrade.contains(span.from));
                (*span, if is_judged { state(name, nodes) } else { State::Absent })
            };
            let mut samples: Samples = polls.iter().zip(&expected).map(sample).collect();
            if let Some(limit) = self.join_within.filter(|_| matches!(samples.first(), Some((_, State::Absent)))) {
                of_joins.push(timeline(Series::within(limit.0, series.every), name, &take_join(&mut samples)));
            }
            if samples.iter().any(|(_, state)| *state != State::Absent) {
                of_nodes.push(timeline(series, name, &samples));
            }
        }
        let answer = |nodes: &Nodes| nodes.answer.ok().map_or(State::Unknown(Gap::NoAnswer), |_| State::Good);
        let answers: Vec<_> = polls.iter().map(|(span, nodes)| (*span, answer(nodes))).collect();
        let none = names.is_empty().then(|| view.inconclusive_for_now("there was no Node to judge".to_owned()));
        let all = series
            .timeline("the Nodes", view, &answers)
            .unless(none)
            .unless(without_heartbeat(view, &polls))
            .unless(unreplaced(view, &polls));
        of_nodes.push(all);
        let mut evidence = Evidence::of_longest("time not Ready", of_nodes, self.within.0);
        if let Some(limit) = self.join_within.filter(|_| !of_joins.is_empty()) {
            let joins = Evidence::of_longest("join", of_joins, limit.0);
            evidence.timelines.extend(joins.timelines);
            evidence = evidence.and(joins.summary);
        }
        let first = polls.iter().find_map(|(_, nodes)| nodes.answer.ok()).filter(|_| view.is_external());
        match list(first.into_iter().flat_map(|nodes| nodes.keys()).filter(|name| !names.contains(name))) {
            left_out if left_out.is_empty() => evidence,
            left_out => evidence.and(format!("not Ready beforehand, and not judged: {}", brief(&left_out, 120))),
        }
    }
}

/// From each drain of a control plane until the rollout saw it Ready again. From 1.33 on, kubeadm points its kubelet at its
/// own apiserver, which can take no heartbeat while kubeadm restarts it and its etcd. `upgrade-complete` bounds that time.
fn upgrades_in_place(name: &str, view: &View) -> Vec<Span> {
    let control_plane = name.parse::<NodeName>().ok().filter(|node| node.runs(Component::Apiserver));
    let (mut upgrades, mut drained) = (Vec::new(), None);
    for record in view.records.iter().filter(|_| control_plane.is_some()) {
        match record.event {
            Event::Phase { node, phase: Phase::Drained } if Some(node) == control_plane => drained = Some(record.at),
            Event::Phase { node, phase: Phase::Ready } if Some(node) == control_plane => {
                upgrades.extend(drained.take().map(|from| Span::new(from, record.at)));
            }
            Event::RolloutEnded { .. } => drained = None,
            _ => {}
        }
    }
    upgrades
}

/// Moves out the samples before the node was first Ready. Both parts have the first good one.
fn take_join(samples: &mut Samples) -> Samples {
    let ready = samples.iter().position(|(_, state)| *state == State::Good).unwrap_or(samples.len());
    let mut join = samples.clone();
    join.iter_mut().skip(ready + 1).chain(samples.iter_mut().take(ready)).for_each(|(_, state)| *state = State::Absent);
    join
}

fn state(name: &String, Nodes { answer, .. }: &Nodes) -> State {
    let bad = |what| State::late(format!("{name} {what}"), name.parse().ok().map(|n| Slot::new(n, Component::Kubelet)));
    match answer.ok().map(|nodes| nodes.get(name).map(|state| state.ready)) {
        None => State::Unknown(Gap::NoAnswer),
        Some(Some(true)) => State::Good,
        Some(Some(false)) => bad("was not Ready"),
        Some(None) => bad("had no Node"),
    }
}

/// Nobody records the removal of an external cluster's Node. One that went after it failed must have a successor.
fn unreplaced(view: &View, polls: &[(Span, &Nodes)]) -> Option<InconclusiveReason> {
    let listings = || polls.iter().filter_map(|(_, nodes)| nodes.answer.ok());
    let (first, last) = (listings().next()?, listings().next_back()?);
    let has_failed =
        |name: &&String| listings().rev().find_map(|nodes| nodes.get(*name)).is_some_and(|node| !node.ready);
    let mut gone =
        first.keys().filter(|name| view.is_external() && last.len() < first.len() && !last.contains_key(*name));
    let was_judged = |name: &&String| polls.iter().any(|(_, nodes)| nodes.expected.contains(name));
    gone.find(|name| has_failed(name) && was_judged(name))
        .map(|name| view.inconclusive_for_now(format!("{name} was not Ready, and is gone with no successor")))
}

/// A dead worker's Node stays Ready for most of a minute, so Ready counts only with a heartbeat after the last step.
fn without_heartbeat(view: &View, polls: &[(Span, &Nodes)]) -> Option<InconclusiveReason> {
    let late = || polls.iter().filter(|(span, _)| span.from >= view.steps_ended).map(|(_, nodes)| nodes);
    let is_silent = |node: &&String| {
        let mut beats = late().filter_map(|nodes| Some(nodes.answer.ok()?.get(node.as_str())?.heartbeat));
        beats.next().is_some_and(|first| beats.all(|beat| beat == first))
    };
    let silent = late().next_back()?.expected.iter().find(is_silent).filter(|_| !view.is_closed)?;
    Some(InconclusiveReason {
        why: format!("{silent} has sent no heartbeat since the last step"),
        until: Some(view.steps_ended + NODE_MONITOR_DELAY),
    })
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, NodeState, Record};

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "nodes-ready: {within: 10s}";

    fn history(until: f64, odd: Answer<Option<bool>>) -> History {
        falling_silent(60.0, until, odd)
    }

    #[test]
    fn only_a_control_plane_that_its_upgrade_brings_back_may_be_not_ready_meanwhile() {
        let upgraded = |name: &str, phases: &[(f64, Phase)]| {
            let node = name.parse().unwrap();
            let polled = History::lasting(60.0).polls(|at, sent| {
                let state = NodeState { ready: !(10.0..40.0).contains(&at), heartbeat: at as i64 };
                Some(Event::Nodes(Nodes {
                    sent,
                    expected: vec![name.into()],
                    answer: Answer::Ok([(name.to_owned(), state)].into()),
                }))
            });
            phases.iter().fold(polled, |history, (at, phase)| history.with(*at, Event::Phase { node, phase: *phase }))
        };
        upgraded("cp-1", &[(5.0, Phase::Drained), (41.0, Phase::Ready)]).judge(RULE, Held);
        upgraded("cp-1", &[(5.0, Phase::Drained), (20.0, Phase::Ready)]).judge(RULE, Violated);
        upgraded("cp-1", &[(5.0, Phase::Drained)]).judge(RULE, Violated);
        upgraded("worker-1", &[(5.0, Phase::Drained), (41.0, Phase::Ready)]).judge(RULE, Violated);
    }

    #[test]
    fn a_ready_node_that_has_fallen_silent_is_waited_for() {
        assert!(falling_silent(50.0, 0.0, Answer::Ok(None)).judge(RULE, Inconclusive).pending.is_some());
    }

    fn falling_silent(silent_from: f64, until: f64, odd: Answer<Option<bool>>) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let answer = match if (10.0..until).contains(&at) { odd.clone() } else { Answer::Ok(Some(true)) } {
                Answer::Ok(ready) => Answer::Ok(
                    ready
                        .map(|ready| {
                            ("worker-1".to_owned(), NodeState { ready, heartbeat: at.min(silent_from) as i64 })
                        })
                        .into_iter()
                        .collect(),
                ),
                Answer::Error(error) => Answer::Error(error),
            };
            Some(Event::Nodes(Nodes { sent, expected: vec!["worker-1".into()], answer }))
        })
    }

    #[test]
    fn a_node_that_is_not_ready_or_not_there_counts_and_an_unread_one_is_inconclusive() {
        history(15.0, Answer::Ok(Some(false))).judge(RULE, Held);
        history(30.0, Answer::Ok(Some(false))).judge(RULE, Violated);
        assert!(history(30.0, Answer::Ok(None)).judge(RULE, Violated).violations[0].what.contains("had no Node"));
        history(30.0, Answer::Error("refused".into())).judge(RULE, Inconclusive);
    }

    #[test]
    fn only_a_new_node_gets_the_time_to_join_and_only_once() {
        const JOINING: &str = "nodes-ready: {within: 10s, joinWithin: 25s}";
        let history = |added: f64, is_ready: fn(f64) -> bool| {
            History::lasting(60.0).polls(|at, sent| {
                let node = |name: &str, ready| (name.to_owned(), NodeState { ready, heartbeat: at as i64 });
                let nodes = [node("cp-1", true)].into_iter().chain((at >= added).then(|| node("cp-2", is_ready(at))));
                let nodes: std::collections::BTreeMap<_, _> = nodes.collect();
                Some(Event::Nodes(Nodes { sent, expected: nodes.keys().cloned().collect(), answer: Answer::Ok(nodes) }))
            })
        };
        assert!(history(5.0, |at| at > 25.0).judge(JOINING, Held).summary.contains("longest join 20"));
        history(5.0, |at| at > 25.0).judge(RULE, Violated);
        history(5.0, |at| at > 35.0).judge(JOINING, Violated);
        history(5.0, |_| false).judge(JOINING, Violated);
        history(50.0, |_| false).judge(JOINING, Inconclusive);
        history(5.0, |at| at > 8.0 && !(20.0..35.0).contains(&at)).judge(JOINING, Violated);
        history(0.0, |at| at > 20.0).judge(JOINING, Violated);
    }

    #[test]
    fn an_external_node_that_fails_and_is_deleted_needs_a_successor() {
        let mut history = History::lasting(60.0).polls(|at, sent| {
            let node = |name: &str, ready| (name.to_owned(), NodeState { ready, heartbeat: at as i64 });
            let nodes = [node("a", true)].into_iter().chain((at < 15.0).then(|| node("b", at < 10.0)));
            let nodes: std::collections::BTreeMap<_, _> = nodes.collect();
            Some(Event::Nodes(Nodes { sent, expected: nodes.keys().cloned().collect(), answer: Answer::Ok(nodes) }))
        });
        history.judge(RULE, Held);
        let event = Event::External { server: String::new(), read_only: false };
        history.records.insert(0, Record { at: moment(0.0), event });
        history.judge(RULE, Inconclusive);
    }

    #[test]
    fn an_external_node_that_was_not_ready_beforehand_is_named_and_not_judged() {
        let mut history = History::lasting(60.0).polls(|at, sent| {
            let node = |name: &str, ready| (name.to_owned(), NodeState { ready, heartbeat: at as i64 });
            let answer = Answer::Ok([node("a", true), node("old", false)].into());
            Some(Event::Nodes(Nodes { sent, expected: vec!["a".into()], answer }))
        });
        let event = Event::External { server: String::new(), read_only: false };
        history.records.insert(0, Record { at: moment(0.0), event });
        assert!(history.judge(RULE, Held).summary.ends_with("not Ready beforehand, and not judged: old"));
    }
}
