//! What the steps and the rollout had done to the cluster.

use indexmap::IndexMap;

use rollproof_core::history::{Event, Moment, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::{brief, list};

use super::facts::{Facts, Step};
use super::trouble::SLACK;

const MOST_BEFORE: usize = 5;
const MOST_DURING: usize = 2;

/// These look on, or only hold other steps.
const PASSIVE: [&str; 11] =
    ["observe", "wait", "guard", "expect", "repeat", "sequence", "parallel", "chaos", "heal", "preflight", "etcd-get"];

/// The proofs of other faults count packets or name a process, which tells a reader nothing.
const TELLING_PROOFS: [&str; 8] = [
    "signal",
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
            let proof = fault
                .proof
                .filter(|it| TELLING_PROOFS.contains(&step.name()) || it.contains("exited with code"))
                .and_then(|it| it.split("; ").next());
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

/// The latest of those that began before `span`, and of those that began in it. Faults go before other steps.
pub fn around(facts: &Facts, span: Span, concerned: &[Slot]) -> [Vec<String>; 2] {
    let mut actions = IndexMap::<&str, Action>::new();
    for step in facts.steps.iter().filter(|step| step.span.from <= span.to && !PASSIVE.contains(&step.name())) {
        let fault = step.fault.as_ref();
        if step.has_failed || fault.is_some_and(|fault| fault.proof.is_none()) {
            continue;
        }
        let is_near = fault.is_some_and(|fault| concerned.iter().any(|slot| fault.nodes.contains(&slot.node)));
        let action = actions.entry(step.what).or_insert(Action { step, times: 0, rank: (is_near, fault.is_some()) });
        match fault {
            None => action.times += 1,
            Some(_) if step.span.from <= span.from => (action.step, action.rank.0) = (step, is_near),
            Some(_) => {}
        }
    }
    let (before, during): (Vec<_>, _) = actions.into_values().partition(|action| action.step.span.from <= span.from);
    let [mut before, during] = [(before, MOST_BEFORE), (during, MOST_DURING)].map(|(mut actions, most)| {
        actions.sort_by_key(|action| std::cmp::Reverse((action.rank, action.step.span.from)));
        actions.truncate(most);
        actions.sort_by_key(|action| action.step.span.from);
        actions.iter().map(|action| action.text(facts)).collect::<Vec<_>>()
    });
    // That a process had just started says as much as the phase.
    let is_new =
        |slot: &Slot| facts.life_at(*slot, span.from + SLACK).is_some_and(|life| life.started + SLACK > span.from);
    before.extend(phase(facts, span.from).filter(|_| !concerned.first().is_some_and(is_new)));
    [before, during]
}

fn phase(facts: &Facts, moment: Moment) -> Option<String> {
    let rollout = facts.rollouts.iter().find(|rollout| rollout.contains(moment))?;
    facts.events_in(Span::new(rollout.from, moment)).rev().find_map(|(_, event)| match event {
        Event::Phase { node, phase } => Some(format!("the rollout had {node} at the phase `{phase}`")),
        _ => None,
    })
}

/// The components that the last fault before `moment` acted on.
pub fn last_struck(facts: &Facts, moment: Moment) -> Vec<Slot> {
    let fault = facts.steps.iter().rev().filter(|step| step.span.from <= moment).find_map(|step| step.fault.as_ref());
    let struck =
        facts.lives.keys().filter(|slot| fault.is_some_and(|it| !it.components.is_empty() && it.touches(**slot)));
    struck.copied().collect()
}
