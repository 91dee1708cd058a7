//! A process that exits, does not stop, is away, or never gets ready.

use std::time::Duration;

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Exit, Moment, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::{brief, count, seconds};

use super::super::absence::{Absence, is_removed};
use super::super::facts::{Death, Facts, Life};
use super::super::message::{self, last_words};
use super::super::trouble::{Nature, SLACK, Trouble};
use super::Diagnosis;

/// A process that exits this soon has not got to its work.
const START: Duration = Duration::from_secs(5);

pub fn exits(facts: &Facts, trouble: &Trouble) -> Option<Diagnosis> {
    let of_slot = |(slot, lives): (&Slot, &Vec<Life>)| {
        let unasked = lives.iter().filter_map(|life| Some((life, life.death.as_ref().filter(|death| !death.asked)?)));
        let during = Span::new(trouble.span.from - 4 * SLACK, trouble.span.to + SLACK);
        let deaths: Vec<(&Life, &Death)> = unasked.filter(|(_, death)| during.contains(death.at)).collect();
        let ((first_life, first), (_, last)) = (deaths.first()?, deaths.last()?);
        let back = lives.iter().find(|life| life.started > last.at).map_or(facts.end, |life| life.started);
        let never_starts = deaths.len() > 1 && deaths.iter().all(|(life, death)| death.at - life.started < START);
        let span = Span::new(if never_starts { first_life.started } else { first.at }, back);
        // The rollout waits for a controller-manager, say, while a component that nobody waits for exits.
        let is_own = trouble.culprit == Some(*slot) && trouble.nature == Nature::GaveUp && deaths.len() > 1;
        // Of a check that names nobody, one exit may be chance.
        let is_chance = trouble.culprit.is_none() && deaths.len() == 1 && back < facts.end;
        if !(is_own || trouble.coincides_with(span)) || is_chance || !trouble.may_come_from(*slot, facts) {
            return None;
        }
        let (name, words) = (facts.name(*slot, first.at), last_words(first.last_lines));
        let is_out_of_memory = first.exit == Exit::Signal(9)
            && (facts.events_in(Span::new(first.at, first.at + 2 * SLACK)))
                .any(|(_, event)| *event == Event::OutOfMemory { node: slot.node });
        if is_out_of_memory {
            let line = format!("{name} ran its node out of memory, and the kernel killed it at {}", first.at);
            let kind = format!("{} runs out of memory", slot.component);
            return Some(Diagnosis { log: Some((*slot, first.at)), ..Diagnosis::new(kind, line, span, vec![*slot]) });
        }
        let how = match deaths.len() {
            times if never_starts => format!("does not start: it exited {} with {}", count(times, "time"), first.exit),
            1 => format!("exited unasked with {} at {}", first.exit, first.at),
            times => format!("exited unasked {}, first with {} at {}", count(times, "time"), first.exit, first.at),
        };
        let reason = words.as_ref().and_then(|words| message::reason_for_lost_lease(first.last_lines, words));
        let saying = words.as_ref().map(|words| format!(", saying `{words}`")).unwrap_or_default()
            + &reason.map(|reason| format!(" after `{reason}`")).unwrap_or_default();
        let kind = words.as_ref().map_or(format!("with {}", first.exit), |words| message::kind_of(words));
        Some(Diagnosis::new(
            format!("{} exits: {kind}", slot.component),
            format!("{name} {how}{saying}"),
            span,
            vec![*slot],
        ))
    };
    // Components are in the order in which they depend on each other.
    let found = facts.lives.iter().filter_map(of_slot);
    found.min_by_key(|diagnosis| (diagnosis.slots.first().map(|slot| slot.component), diagnosis.span.from))
}

/// It was asked to stop, and had to be killed.
pub fn slow_stop(facts: &Facts, trouble: &Trouble) -> Option<Diagnosis> {
    let of_life = |slot: Slot, life: &Life| {
        let death = life.death.as_ref().filter(|death| death.exit == Exit::Signal(9))?;
        let span = Span::new(life.told_to_stop?, death.at);
        if span.length() < START || !trouble.coincides_with(span) || !trouble.may_come_from(slot, facts) {
            return None;
        }
        let cut = facts.events_in(Span::new(death.at - SLACK / 3, death.at + SLACK / 3)).find_map(|(_, event)| {
            let Event::WatchEnded { step, .. } = event else { return None };
            facts.steps.iter().find(|other| other.path == step)
        });
        let watch = cut.map(|step| format!(". A client's watch (`{}`) was open until then", step.what));
        let line = format!(
            "{} was still running {} after SIGTERM, and was killed{}",
            facts.name(slot, span.from),
            seconds(span.length()),
            watch.unwrap_or_default()
        );
        Some(Diagnosis::new(format!("{} does not stop", slot.component), line, span, vec![slot]))
    };
    facts.lives.iter().find_map(|(slot, lives)| lives.iter().find_map(|life| of_life(*slot, life)))
}

/// The culprit, or all of those that could have stood in for it, were down, frozen or cut off.
pub fn absent(facts: &Facts, trouble: &Trouble) -> Option<Diagnosis> {
    let culprit = trouble.culprit?;
    let every = |component| facts.slots_of(component).collect::<Vec<_>>();
    let groups = match culprit.component {
        Component::Haproxy | Component::Controller => vec![vec![culprit], every(Component::Apiserver)],
        Component::ControllerManager | Component::Scheduler if trouble.nature == Nature::Outage => {
            vec![every(Component::Apiserver), every(culprit.component)]
        }
        Component::Apiserver => vec![vec![culprit]],
        _ => facts.lives.keys().filter(|slot| facts.depends_on(culprit, **slot)).map(|slot| vec![*slot]).collect(),
    };
    let all_away = |group: &Vec<Slot>, at: Moment| {
        let present = group.iter().filter(|slot| facts.life_at(**slot, at).is_some() && !is_removed(facts, **slot, at));
        let away = present.map(|slot| Some((*slot, Absence::of(facts, *slot, at)?))).collect::<Option<Vec<_>>>()?;
        let (from, to) = (away.iter().map(|(_, it)| it.span.from).max()?, away.iter().map(|(_, it)| it.span.to).min()?);
        let span = Some(Span::new(from, to)).filter(|span| trouble.coincides_with(*span))?;
        let (slot, first) = away.first()?;
        let texts: Vec<_> = away.iter().map(|(_, absence)| absence.text.as_str()).collect();
        let is_all = group.len() > 1 || every(slot.component).len() == 1;
        let alone = if is_all { format!(", and there was no other {}", slot.component) } else { String::new() };
        let line = format!("{} {span}{alone}", texts.join(", and "));
        let slots = away.iter().map(|(slot, _)| *slot).collect();
        let diagnosis = Diagnosis::new(format!("{} {}", slot.component, first.kind), line, span, slots);
        Some(Diagnosis { is_complete: true, log: Some((*slot, from)), ..diagnosis })
    };
    let moments = [Duration::ZERO, SLACK / 3, SLACK].map(|later| (trouble.moment + later).min(trouble.span.to));
    let is_lone_server = |group: &&Vec<Slot>| group.first().is_some_and(|slot| slot.component != Component::Apiserver);
    // A worker has other apiservers to go to.
    let matters = |group: &&Vec<Slot>| {
        group.len() > 1
            || is_lone_server(group)
            || group.iter().all(|slot| slot.node == culprit.node)
            || every(Component::Apiserver).len() == 1
    };
    // A line is read a moment after it was printed, by when its process may be gone.
    let has_logged = facts.events_in(trouble.span).any(
        |(_, event)| matches!(event, Event::Logged(logged) if logged.watch == trouble.name && logged.slot == culprit),
    );
    let groups = groups.iter().filter(|group| !(has_logged && group.contains(&culprit)));
    groups.filter(matters).find_map(|group| moments.into_iter().find_map(|at| all_away(group, at)))
}

pub fn never_ready(facts: &Facts, trouble: &Trouble) -> Option<Diagnosis> {
    let slot = trouble.culprit.filter(|_| trouble.nature == Nature::GaveUp && trouble.what.contains("not ready"))?;
    let life = facts.life_at(slot, trouble.moment)?;
    let why = facts.events_in(Span::new(life.started, trouble.moment)).rev().find_map(|(_, event)| match event {
        Event::NotReady(check) if check.slot == slot => Some(&check.why),
        _ => None,
    })?;
    let checks = why.split("[-]").skip(1).filter_map(|check| check.split(' ').next()).collect::<Vec<_>>().join(", ");
    let how = match &*checks {
        "" => format!("`{}`", brief(why, 160)),
        _ => format!("/readyz fails `{checks}`"),
    };
    let line = format!("{} was not ready at {}: {how}", facts.name(slot, trouble.moment), trouble.moment);
    let span = Span::new(life.started.max(trouble.span.from - SLACK), trouble.moment);
    Some(Diagnosis::new(format!("{} is not ready", slot.component), line, span, vec![slot]))
}
