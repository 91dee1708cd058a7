//! Judges `leader-elected`: no lease goes unrenewed for longer than `within`, and none has two leaders.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Lease, Leases, Record, Span};
use rollproof_core::node::{NodeName, Slot};
use rollproof_core::text::seconds;
use rollproof_scenario::invariant::LeaderElected;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Gap, Limit, Rule, Timeline, View};

/// Readings this far apart leave the time between them unknown.
const READING_GAP: Duration = Duration::from_secs(1);

type Reading<'a> = (Span, &'a Lease);

impl Rule for LeaderElected {
    fn assess<'a>(&self, view: &View<'a>) -> Evidence {
        let polls = view.samples(|event| match event {
            Event::Leases(Leases { sent, answer }) => Some((*sent, answer.ok().map_or(&[][..], Vec::as_slice))),
            _ => None,
        });
        let seen = polls.iter().flat_map(|(_, leases)| leases.iter().map(|lease| lease.name.as_str()));
        let names: BTreeSet<_> = seen.chain(Component::ELECTING.map(Component::name)).collect();
        let (mut timelines, mut breaches) = (Vec::new(), Vec::new());
        let not_asked = view.gaps(&polls, OBSERVER_GAP + Leases::TIMEOUT);
        let is_of_process = |record: &&Record| {
            use Event::*;
            matches!(record.event, ProcessStarted { .. } | ProcessStopping { .. } | ProcessExited { .. })
        };
        let process_events: Vec<_> = view.records.iter().filter(is_of_process).collect();
        for name in names {
            let locks = |leases: &'a [Lease]| leases.iter().filter(move |lease| lease.name == name);
            let newest = |leases| locks(leases).max_by_key(|lease| (lease.holder.is_some(), lease.renewed));
            let readings: Vec<Reading> = polls.iter().filter_map(|(span, all)| Some((*span, newest(all)?))).collect();
            let renewals: Vec<_> = readings.chunk_by(|(_, a), (_, b)| !is_renewal(a, b)).collect();
            let gaps = renewals.iter().enumerate();
            let gaps = gaps.filter_map(|(index, same)| gap(self, view, same, index + 1 == renewals.len()));
            let timeline = Timeline::new(format!("the lease {name}"), Limit::Each(self.within.0))
                .seen(view, View::moments(&readings), READING_GAP)
                .unknown(Gap::NotAsked, not_asked.iter().copied());
            let is_renewed =
                renewals.iter().skip(1).any(|same| same.first().is_some_and(|(at, _)| at.to >= view.steps_ended));
            let unproved = (!is_renewed && !view.is_closed)
                .then(|| view.inconclusive_for_now(format!("{name} has not renewed its lease since the last step")));
            let gaps: Vec<_> = gaps.collect();
            let duration = Duration::from_secs(readings.last().map_or(0, |(_, lease)| lease.seconds.into()));
            let expired = gaps.iter().filter(|gap| gap.span.length() > duration).cloned();
            let flapping = Timeline::complete(name, Limit::Stretch(self.within.0), view, Some(view.window.to));
            timelines.push(
                flapping.late(expired.filter(|gap| gap.span.length() <= self.within.0 && gap.span.to < view.window.to)),
            );
            timelines.push(timeline.late(gaps).unless(unproved));
            let all_locks = polls.iter().flat_map(|(span, leases)| locks(leases).map(|lease| (*span, lease)));
            let apart = under_different_locks(view, all_locks);
            if apart.is_some() {
                breaches.extend(apart);
                continue;
            }
            // Where no process can be seen, a leader that let go cannot be told from one whose lease was taken.
            if !view.is_external() {
                breaches.extend(
                    renewals.array_windows().filter_map(|[before, old, new]| {
                        taken_before_expiry(view, &process_events, [before, old, new])
                    }),
                );
            }
        }
        breaches.extend(Component::ELECTING.into_iter().filter_map(|component| unelected(view, component)));
        let has_two = !breaches.is_empty();
        timelines.push(Timeline::of_breaches("the leaders", view, breaches));
        let evidence = Evidence::of_longest("gap", timelines, self.within.0);
        if has_two { evidence.and("two leaders at once") } else { evidence }
    }
}

/// Two leaders that cannot see each other: one renewed its lock both before and after another renewed a different one.
fn under_different_locks<'a>(view: &View, readings: impl Iterator<Item = Reading<'a>>) -> Option<Finding> {
    let (mut latest, mut renewals) = (BTreeMap::new(), Vec::<Reading>::new());
    for (span, lease) in readings {
        let is_renewed = latest.insert(lease.lock, lease).is_some_and(|before| is_renewal(before, lease));
        if is_renewed && renewals.last().is_none_or(|(_, last)| last.holder != lease.holder) {
            renewals.push((span, lease));
        }
    }
    let mut turns =
        renewals.array_windows().filter(|[(_, a), (_, b), (_, c)]| a.holder == c.holder && a.lock != b.lock);
    let [(from, one), (_, other), (again, _)] = turns.next()?;
    let to = turns.next_back().map_or(again, |[.., (last, _)]| last);
    let what = format!(
        "{} had two leaders: {} held the {} lock, and {} the {} lock",
        one.name, one.holder?, one.lock, other.holder?, other.lock
    );
    Some(Finding { span: Span::new(from.to, to.to), what, culprit: holder_slot(view, other) })
}

fn is_renewal(before: &Lease, now: &Lease) -> bool {
    now.holder.is_some() && (now.holder != before.holder || now.renewed != before.renewed)
}

fn holder_slot(view: &View, lease: &Lease) -> Option<Slot> {
    let holder = NodeName::of_holder(lease.holder.as_ref()?)?;
    if let Some(component) = Component::ELECTING.into_iter().find(|component| lease.name == component.name()) {
        return Some(Slot::new(holder, component));
    }
    // The holders of the load's leases are no nodes.
    let mut boot = view.records.iter().take_while(|record| record.at <= view.window.from);
    let is_node = boot.any(|record| matches!(record.event, Event::NodeAdded { node, .. } if node == holder));
    is_node.then(|| Slot::new(holder, Component::Controller))
}

/// The time for which `same`, the readings from one renewal up to the next, prove that nobody renewed.
fn gap(settings: &LeaderElected, view: &View, same: &[Reading], is_last: bool) -> Option<Finding> {
    let ((first, lease), (last, latest)) = (same.first()?, same.last()?);
    let still_read = is_last && view.window.to - last.from <= READING_GAP;
    let span = Span::new(first.to, if still_read { view.window.to } else { last.from });
    // Leaders renew several times in a lease's duration. The pause between two renewals is no gap.
    let usual = (Duration::from_secs(lease.seconds.into()) / 3).min(settings.within.0);
    // A leader that the last step ended has not missed a renewal yet.
    let unconfirmed = still_read && first.from < view.steps_ended;
    (span.length() > usual || unconfirmed || latest.holder.is_none()).then(|| Finding {
        span,
        what: format!("{} had no renewing leader for {}", lease.name, seconds(span.length())),
        culprit: holder_slot(view, lease),
    })
}

/// Two leaders: a lease changed hands before it ran out, while its old holder ran on and had not let go.
fn taken_before_expiry(
    view: &View,
    process_events: &[&Record],
    [before, old, new]: [&[Reading]; 3],
) -> Option<Finding> {
    let ((not_yet_renewed, _), (_, held), (taken, next)) = (before.last()?, old.first()?, new.first()?);
    let at_most = taken.to - not_yet_renewed.from;
    let in_time = at_most < Duration::from_secs(held.seconds.into());
    let (loser, winner) = (held.holder.as_ref()?, next.holder.as_ref()?);
    // A leader releases its lease only as it stops, and the release can fall between two readings.
    let stopped = |slot| is_stopping(process_events, slot, Span::new(not_yet_renewed.from, taken.to + READING_GAP));
    (loser != winner && in_time).then_some(())?;
    let culprit = holder_slot(view, held);
    (!culprit.is_some_and(stopped)).then(|| Finding {
        span: Span::instant(taken.to),
        what: format!("{} had two leaders: {winner} took the lease while {loser} still held it and ran", held.name),
        culprit,
    })
}

/// Two leaders that no lease shows: an instance that takes no part in the election runs beside another.
fn unelected(view: &View, component: Component) -> Option<Finding> {
    let (mut running, mut since) = (BTreeMap::new(), view.window.from);
    let changes = view.records.iter().filter_map(|record| match record.event {
        Event::ProcessStarted { slot, unelected, .. } => Some((record.at, Some((slot, Some(unelected))))),
        Event::ProcessExited { slot, .. } => Some((record.at, Some((slot, None)))),
        _ => None,
    });
    for (at, change) in changes.take_while(|(at, _)| *at < view.window.to).chain([(view.window.to, None)]) {
        let alone = running.iter().find(|(_, unelected)| **unelected).filter(|_| running.len() > 1 && at > since);
        if let Some((slot, _)) = alone {
            let what = format!("{component} had two leaders: this one runs with --leader-elect=false beside another");
            return Some(Finding { span: Span::new(since, at), what, culprit: Some(*slot) });
        }
        match change.filter(|(slot, _)| slot.component == component) {
            Some((slot, Some(unelected))) => running.insert(slot, unelected),
            Some((slot, None)) => running.remove(&slot),
            None => None,
        };
        since = since.max(at);
    }
    None
}

/// Whether the process exited, or had been asked to, at some time in `span`.
fn is_stopping(process_events: &[&Record], process: Slot, span: Span) -> bool {
    let earlier = &process_events[..process_events.partition_point(|record| record.at <= span.to)];
    let latest = earlier.iter().rev().find_map(|record| match record.event {
        Event::ProcessStopping { slot } | Event::ProcessExited { slot, .. } if slot == process => Some(true),
        Event::ProcessStarted { slot, .. } if slot == process && record.at < span.from => Some(false),
        _ => None,
    });
    latest.unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, Lock};

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;

    const RULE: &str = "leader-elected: {within: 20s}";

    /// The scheduler renews every 2 s throughout. `manager` gives the other lease's holder and last renewal.
    fn history(manager: impl Fn(f64) -> Option<(&'static str, f64)>) -> History {
        let lease = |name: &str, holder: &str, renewed: f64| Lease {
            name: name.into(),
            holder: Some(holder.into()),
            renewed: (renewed / 2.0) as i64,
            seconds: 15,
            lock: Lock::Lease,
        };
        History::lasting(60.0).polls(|at, sent| {
            let leases = |(holder, renewed)| {
                vec![lease("kube-controller-manager", holder, renewed), lease("kube-scheduler", "cp-1_s", at)]
            };
            let answer = manager(at).map(leases).map_or(Answer::Error("refused".into()), Answer::Ok);
            Some(Event::Leases(Leases { sent, answer }))
        })
    }

    fn failover(takeover: f64) -> History {
        history(|at| Some(if at < takeover { ("cp-1_a", at.min(10.0)) } else { ("cp-2_b", at) }))
    }

    #[test]
    fn holds_through_a_failover() {
        assert_eq!(failover(26.0).judge(RULE, Held).summary, "longest gap 15.7s of 20s allowed");
    }

    #[test]
    fn a_lease_that_keeps_its_holder_but_is_not_renewed_has_no_leader() {
        let violation = failover(40.0).judge(RULE, Violated).violations.remove(0);
        assert_eq!(violation.culprit.unwrap().log_path(), "logs/cp-1/kube-controller-manager.log");
    }

    #[test]
    fn taking_a_live_leaders_lease_makes_two_leaders() {
        assert!(failover(11.0).judge(RULE, Violated).violations[0].what.contains("two leaders"));
    }

    #[test]
    fn a_quick_handover_from_a_stopping_leader_does_not() {
        let slot = Slot::new(CP1, Component::ControllerManager);
        failover(11.0).with(10.5, Event::ProcessStopping { slot }).judge(RULE, Held);
        let restarted_long_before = failover(11.0).with(2.0, Event::ProcessStopping { slot });
        restarted_long_before.with(3.0, Event::ProcessStarted { slot, pid: 9, unelected: false }).judge(RULE, Violated);
    }

    #[test]
    fn unreadable_leases_are_inconclusive_only_if_they_could_hide_a_violation() {
        history(|at| (!(10.0..40.0).contains(&at)).then_some(("cp-1_a", at))).judge(RULE, Inconclusive);
        history(|at| (!(10.0..20.0).contains(&at)).then_some(("cp-1_a", at))).judge(RULE, Held);
    }

    #[test]
    fn leases_that_cannot_be_read_at_the_end_are_waited_for() {
        assert!(history(|at| (at < 50.0).then_some(("cp-1_a", at))).judge(RULE, Inconclusive).pending.is_some());
    }

    #[test]
    fn an_instance_that_does_not_elect_is_a_second_leader() {
        let started =
            |node, unelected| Event::ProcessStarted { slot: Slot::new(node, Component::Scheduler), pid: 9, unelected };
        let one = failover(26.0).with(0.0, started(CP2, true));
        one.judge(RULE, Held);
        assert_eq!(one.with(0.0, started(CP1, false)).judge(RULE, Violated).violations[0].culprit.unwrap().node, CP2);
    }

    #[test]
    fn the_same_renewal_before_and_after_an_outage_proves_the_gap() {
        history(|at| (!(11.0..40.0).contains(&at)).then_some(("cp-1_a", if at < 42.0 { at.min(10.0) } else { at })))
            .judge(RULE, Violated);
    }

    #[test]
    fn a_leader_must_be_seen_renewing_after_the_last_step() {
        let judged = history(|at| Some(("cp-1_a", at.min(56.0)))).judge(RULE, Inconclusive);
        assert!(judged.pending.is_some());
    }

    #[test]
    fn holders_of_different_kinds_of_lock_are_two_leaders() {
        let with_endpoints = |holder: &str, renews: bool| {
            let mut history = history(|at| Some(("cp-1_a", at)));
            for Record { at, event } in &mut history.records {
                if let Event::Leases(Leases { answer: Answer::Ok(leases), .. }) = event {
                    let renewed = if renews { (at.secs() / 2.0 - 0.5) as i64 } else { 0 };
                    leases.push(Lease {
                        holder: Some(holder.into()),
                        renewed,
                        lock: Lock::Endpoints,
                        ..leases[1].clone()
                    });
                }
            }
            history
        };
        assert!(with_endpoints("cp-2_t", true).judge(RULE, Violated).violations[0].what.contains("Endpoints lock"));
        with_endpoints("cp-1_s", true).judge(RULE, Held);
        with_endpoints("cp-2_t", false).judge(RULE, Held);
    }
}
