//! What the steps and the rollout had done to the cluster.

use rollproof_core::history::{Event, Moment, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::{brief, list};

use super::facts::{Facts, Step};
use super::trouble::SLACK;

const MOST_BEFORE: usize = 4;
const MOST_DURING: usize = 2;

/// These look on, or only hold other steps.
const PASSIVE: [&str; 11] =
    ["observe", "wait", "guard", "expect", "repeat", "sequence", "parallel", "chaos", "heal", "preflight", "etcd-get"];

/// The proofs of other faults count packets or name a process, which tells a reader nothing.
const TELLING_PROOFS: [&str; 7] = [
    "etcd-add-member",
    "etcd-restore",
    "etcd-compact",
    "issue-certificates",
    "remove-bootstrap",
    "connect",
    "etcd-defragment",
];

struct Action<'a> {
    step: &'a Step<'a>,
    times: usize,
    /// Of a fault on the nodes concerned, and then of any fault.
    rank: (bool, bool),
}

impl Action<'_> {
    fn text(&self, facts: &Facts) -> String {
        let Self { step, times, .. } = self;
        let mut text = format!(
            "`{}`",
            step.details.map_or(step.what.to_owned(), |it| format!("{} {}", step.name(), brief(it, 140)))
        );
        if let Some(fault) = &step.fault {
            if !fault.nodes.iter().all(|node| step.what.contains(&node.to_string())) {
                text += &format!(" on {}", list(fault.nodes));
            }
            let proof =
                fault.proof.filter(|_| TELLING_PROOFS.contains(&step.name())).and_then(|it| it.split("; ").next());
            text.extend(proof.map(|proof| format!(" ({})", brief(proof, 140))));
        }
        if *times > 1 {
            text += &format!(" {times} times");
        }
        let healed =
            step.fault.as_ref().map(|fault| fault.until).filter(|until| step.span.to < *until && *until < facts.end);
        text + &healed
            .map_or(format!(" at {}", step.span.from), |until| format!(" {}", Span::new(step.span.from, until)))
    }
}

/// Of those that began in `span`, the latest, with faults before other steps.
fn latest(facts: &Facts, span: Span, concerned: &[Slot], most: usize) -> Vec<String> {
    let mut actions = indexmap::IndexMap::<&str, Action>::new();
    for step in facts.steps.iter().filter(|step| span.contains(step.span.from) && !PASSIVE.contains(&step.name())) {
        if step.fault.as_ref().is_some_and(|fault| fault.proof.is_none()) {
            continue;
        }
        let is_near =
            step.fault.as_ref().is_some_and(|fault| concerned.iter().any(|slot| fault.nodes.contains(&slot.node)));
        let action =
            actions.entry(step.what).or_insert(Action { step, times: 0, rank: (is_near, step.fault.is_some()) });
        action.times += 1;
        if step.fault.is_some() {
            (action.step, action.times) = (step, 1);
        }
    }
    let mut actions: Vec<_> = actions.into_values().collect();
    actions.sort_by_key(|action| std::cmp::Reverse((action.rank, action.step.span.from)));
    actions.truncate(most);
    actions.sort_by_key(|action| action.step.span.from);
    actions.iter().map(|action| action.text(facts)).collect()
}

pub fn before(facts: &Facts, moment: Moment, concerned: &[Slot]) -> Vec<String> {
    let mut actions = latest(facts, Span::new(Moment::default(), moment), concerned, MOST_BEFORE);
    if concerned
        .first()
        .is_some_and(|slot| facts.life_at(*slot, moment + SLACK).is_some_and(|life| life.started + SLACK > moment))
    {
        // That it had just started says as much as the phase.
        return actions;
    }
    let rollout = facts.rollouts.iter().find(|rollout| rollout.contains(moment));
    let phase = rollout.and_then(|rollout| {
        facts.events_in(Span::new(rollout.from, moment)).rev().find_map(|(_, event)| match event {
            Event::Phase { node, phase } => Some(format!("the rollout had {node} at the phase `{phase}`")),
            _ => None,
        })
    });
    actions.extend(phase);
    actions
}

pub fn during(facts: &Facts, span: Span, concerned: &[Slot]) -> Vec<String> {
    latest(facts, span, concerned, MOST_DURING)
}

/// The components that the last fault before `moment` acted on.
pub fn last_struck(facts: &Facts, moment: Moment) -> Vec<Slot> {
    let fault = facts.steps.iter().rev().filter(|step| step.span.from <= moment).find_map(|step| step.fault.as_ref());
    let struck =
        facts.lives.keys().filter(|slot| fault.is_some_and(|it| !it.components.is_empty() && it.touches(**slot)));
    struck.copied().collect()
}
