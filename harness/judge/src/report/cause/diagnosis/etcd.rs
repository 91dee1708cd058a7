//! What is wrong with etcd as a whole: two clusters, an alarm, or no quorum.

use std::collections::BTreeMap;
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::dumps::without_dumps;
use rollproof_core::history::{Answer, EtcdIdentity, EtcdStatus, Event, MemberRole, Moment, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::{brief, list};

use super::super::absence::Absence;
use super::super::facts::Facts;
use super::super::trouble::{SLACK, Trouble};
use super::Diagnosis;

/// An election takes less.
const SHORTEST_LOSS: Duration = Duration::from_secs(2);
/// Members are asked four times a second. One that has no sample this near is no longer asked.
const NEAR: Duration = Duration::from_millis(1500);

fn member(node: NodeName) -> Slot {
    Slot::new(node, Component::Etcd)
}

fn identities<'a>(facts: &Facts<'a>) -> impl Iterator<Item = (Moment, &'a EtcdIdentity)> {
    facts.events().filter_map(|(at, event)| match event {
        Event::EtcdIdentity(identity) => Some((at, &**identity)),
        _ => None,
    })
}

/// A restore gives every member a new id, so only ids that still differ at the end count.
pub fn split(facts: &Facts, trouble: &Trouble) -> Option<Diagnosis> {
    let original = &identities(facts).next()?.1.cluster_id;
    let mut latest = BTreeMap::<NodeName, (Moment, &String)>::new();
    for (at, identity) in identities(facts) {
        let known = latest.entry(identity.node).or_insert((at, &identity.cluster_id));
        if *known.1 != identity.cluster_id {
            *known = (at, &identity.cluster_id);
        }
    }
    latest.retain(|node, _| facts.life_at(member(*node), facts.end).is_some_and(|life| life.death.is_none()));
    let stayed: Vec<_> = latest.iter().filter(|(_, (_, id))| *id == original).map(|(node, _)| *node).collect();
    let (node, (at, id)) = latest.iter().filter(|(_, (_, id))| *id != original).min_by_key(|(_, (at, _))| *at)?;
    let from = facts.life_at(member(*node), *at)?.started;
    if stayed.is_empty() || trouble.span.to + SLACK < from {
        return None;
    }
    let line = format!(
        "{node} founded an etcd cluster of its own when it started at {from}: its cluster id is {id}, and that of {} is {original}",
        list(&stayed)
    );
    let slots = [*node].into_iter().chain(stayed).map(member).collect();
    Some(Diagnosis::new("a member founded an etcd cluster of its own", line, Span::new(from, facts.end), slots))
}

pub fn alarm(facts: &Facts, trouble: &Trouble) -> Option<Diagnosis> {
    let mut raised: Option<(Span, NodeName, &str)> = None;
    for (at, identity) in identities(facts) {
        let name = identity.errors.iter().find_map(|error| error.split_once("alarm:")?.1.split_whitespace().next());
        match (&mut raised, name) {
            (None, Some(name)) => raised = Some((Span::new(at, facts.end), identity.node, name)),
            (Some((span, node, _)), None) if *node == identity.node => {
                span.to = at;
                if trouble.coincides_with(*span) {
                    break;
                }
                raised = None;
            }
            _ => {}
        }
    }
    let (span, node, name) = raised.filter(|(span, ..)| trouble.coincides_with(*span))?;
    let until = if span.to < facts.end { format!("until {}", span.to) } else { "and was never disarmed".to_owned() };
    let answer = facts.events_in(Span::new(span.from - SLACK, span.to)).find_map(|(_, event)| match event {
        Event::ErrorBody(body) if body.message.contains("etcdserver:") => Some(body.message.clone()),
        Event::EtcdWrite(write) => match &write.answer {
            Answer::Error(error) if error.contains("etcdserver:") => Some(without_dumps(error)),
            _ => None,
        },
        _ => None,
    });
    let refusal = answer.as_ref().map(|answer| format!(", so writes fail with `{}`", brief(answer, 160)));
    let line = format!("etcd's {name} alarm went on at {}, {until}{}", span.from, refusal.unwrap_or_default());
    let diagnosis = Diagnosis::new(format!("etcd's {name} alarm"), line, span, vec![member(node)]);
    Some(Diagnosis { log: answer.map(|_| (member(node), span.from)), ..diagnosis })
}

fn statuses<'a>(facts: &Facts<'a>, span: Span) -> impl Iterator<Item = (Moment, &'a EtcdStatus)> {
    facts.events_in(span).filter_map(|(at, event)| match event {
        Event::EtcdStatus(status) => Some((at, status)),
        _ => None,
    })
}

/// The longest time that goes with `trouble` in which members were asked, and none led.
fn leaderless(facts: &Facts, trouble: &Trouble) -> Option<Span> {
    let (mut spans, mut open) = (Vec::new(), None::<Span>);
    for (at, status) in statuses(facts, Span::new(facts.came_up?, facts.end)) {
        if status.answer.ok().is_some_and(|answer| answer.role == MemberRole::Leader) {
            spans.extend(open.take());
        } else {
            open.get_or_insert(Span::instant(at)).to = at;
        }
    }
    spans.extend(open);
    // A leader that has lost its majority takes up to two election timeouts to step down.
    let fits = |span: &Span| trouble.coincides_with(Span::new(span.from - SHORTEST_LOSS, span.to));
    spans.into_iter().filter(|span| span.length() >= SHORTEST_LOSS).filter(fits).max_by_key(|span| span.length())
}

pub fn lost_quorum(facts: &Facts, trouble: &Trouble) -> Option<Diagnosis> {
    let leaderless = leaderless(facts, trouble);
    let at = leaderless.map_or((trouble.moment + NEAR).min(trouble.span.to), |span| span.from + NEAR);
    let asked: BTreeMap<_, _> = statuses(facts, Span::new(at - NEAR, at + NEAR)).map(|(_, it)| (it.node, it)).collect();
    let mut voters: Vec<_> = asked.values().filter(|status| !status.voteless).map(|status| status.node).collect();
    // A node that is down may not be asked.
    let is_down = |slot: &Slot| {
        let last = facts.events_until(at).rev().find_map(|(_, event)| match event {
            Event::EtcdStatus(status) if status.node == slot.node => Some(!status.voteless),
            Event::NodeRemoved { node } if *node == slot.node => Some(false),
            _ => None,
        });
        !asked.contains_key(&slot.node) && last == Some(true)
    };
    voters.extend(facts.slots_of(Component::Etcd).filter(is_down).map(|slot| slot.node));
    let why_out = |node: &NodeName| {
        let slot = member(*node);
        let unexplained = || {
            let Answer::Error(error) = &asked.get(node)?.answer else { return None };
            let (kind, text) = match facts.life_at(slot, at) {
                None => ("never started", format!("{node} had been added as a voter and had not started")),
                Some(_) => {
                    ("did not answer", format!("{slot} did not answer (`{}`)", brief(&without_dumps(error), 80)))
                }
            };
            Some(Absence { text, kind, span: leaderless? })
        };
        Some((slot, Absence::of(facts, slot, at).or_else(unexplained)?))
    };
    let mut out: Vec<_> = voters.iter().filter_map(why_out).collect();
    out.sort_by_key(|(_, absence)| std::cmp::Reverse(absence.span.from));
    let slots = out.iter().map(|(slot, _)| *slot).collect();
    if voters.len() < 2 || out.len() * 2 < voters.len() {
        // With one member, that member's own state says more.
        let span = leaderless.filter(|_| voters.len() > 1 || out.is_empty())?;
        let beside = out.iter().map(|(_, absence)| format!("; {}", absence.text)).collect::<String>();
        let line = format!("etcd had no leader {span}{beside}");
        return Some(Diagnosis::new("etcd had no leader", line, span, slots));
    }
    let from = out.iter().map(|(_, absence)| absence.span.from).max()?;
    let span = Span::new(from, leaderless.map(|span| span.to).or(out.iter().map(|(_, it)| it.span.to).min())?);
    if leaderless.is_none() && !trouble.coincides_with(span) {
        return None;
    }
    let (last, earlier) = out.split_first()?;
    let earlier = earlier.iter().map(|(_, absence)| absence.text.as_str()).collect::<Vec<_>>().join(" and ");
    let reason = if earlier.is_empty() { last.1.text.clone() } else { format!("{} while {earlier}", last.1.text) };
    let left = voters.len() - out.len();
    let line = format!("{reason}, so etcd lost its quorum {span}, with {left} of {} voters left", voters.len());
    let is_complete = out.iter().all(|(_, absence)| !["did not answer", "had exited"].contains(&absence.kind));
    Some(Diagnosis { is_complete, ..Diagnosis::new("etcd lost its quorum", line, span, slots) })
}
