//! Why a component was not at work at some moment.

use rollproof_core::component::Component;
use rollproof_core::history::{Event, Moment, Phase, Span};
use rollproof_core::node::Slot;

use super::facts::{Facts, Step};
use super::trouble::SLACK;

pub struct Absence {
    /// Such as ``cp-2 was cut off (`partition cp-2 for 7s`)``.
    pub text: String,
    /// The same with no node in it.
    pub kind: &'static str,
    pub span: Span,
}

/// What the faults that leave a process running do to it.
fn effect(fault: &str) -> Option<&'static str> {
    Some(match fault {
        "partition" | "vanish" => "was cut off",
        "drop" | "reject" => "had its packets blocked",
        "pause" => "was frozen",
        "stall-disk" => "had its disk stalled",
        "fill-disk" => "had its disk full",
        _ => return None,
    })
}

impl Absence {
    pub fn of(facts: &Facts, slot: Slot, at: Moment) -> Option<Self> {
        Self::of_process(facts, slot, at).or_else(|| Self::of_fault(facts, slot, at))
    }

    fn of_fault(facts: &Facts, slot: Slot, at: Moment) -> Option<Self> {
        facts.steps.iter().rev().find_map(|step| {
            let fault = step.fault.as_ref().filter(|fault| fault.proof.is_some() && fault.touches(slot))?;
            let (kind, span) = (effect(step.name())?, Span::new(step.span.from, fault.until));
            let subject = if fault.components.is_empty() { slot.node.to_string() } else { slot.to_string() };
            span.contains(at).then(|| Self { text: format!("{subject} {kind} (`{}`)", step.what), kind, span })
        })
    }

    fn of_process(facts: &Facts, slot: Slot, at: Moment) -> Option<Self> {
        let lives = facts.lives_of(slot);
        let back = lives.get(lives.partition_point(|life| life.started <= at)).map_or(facts.end, |life| life.started);
        let life = facts.life_at(slot, at)?;
        let death = life.death.as_ref()?;
        // An apiserver that has been told to stop is not ready from then on.
        let from =
            life.told_to_stop.filter(|_| slot.component == Component::Apiserver).unwrap_or(death.at).min(death.at);
        if at < from {
            return None;
        }
        let is_by = |step: &&Step| {
            Span::new(step.span.from, step.span.to + SLACK).contains(death.at)
                && step.fault.as_ref().is_some_and(|fault| fault.touches(slot) && effect(step.name()).is_none())
        };
        let is_in_rollout = || facts.rollouts.iter().any(|rollout| rollout.contains(death.at));
        // A rollout puts an apiserver back in service only when its node is ready.
        let ready = || {
            facts
                .events_in(Span::new(back, facts.end))
                .find(|(_, event)| **event == Event::Phase { node: slot.node, phase: Phase::Ready })
        };
        let back = (slot.component == Component::Apiserver && death.asked && is_in_rollout())
            .then(ready)
            .flatten()
            .map_or(back, |(at, _)| at);
        let (kind, how) = match facts.steps.iter().rfind(is_by) {
            _ if !death.asked => ("had exited", format!(" with {}", death.exit)),
            Some(step) => ("was down", format!(" (`{}`)", step.what)),
            None if is_in_rollout() => ("was stopped", " by the rollout".to_owned()),
            None => ("was stopped", String::new()),
        };
        Some(Self { text: format!("{slot} {kind}{how}"), kind, span: Span::new(from, back) })
    }
}

/// Whether its node had been taken away for good by then.
pub fn is_removed(facts: &Facts, slot: Slot, at: Moment) -> bool {
    let last = facts.events_until(at).rev().find_map(|(_, event)| match event {
        Event::NodeRemoved { node } if *node == slot.node => Some(true),
        Event::NodeAdded { node, .. } if *node == slot.node => Some(false),
        _ => None,
    });
    last.unwrap_or(false)
}
