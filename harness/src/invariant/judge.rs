//! From evidence to a verdict.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Doubt, Evidence, Finding, Invariant, View};
use crate::history::Span;
use crate::text::seconds;

/// An observer that was away for longer than this cannot vouch for the run, however wide the limit.
const LONGEST_BLINDNESS: Duration = Duration::from_secs(5);

/// A spell that begins this close to the end came too late for the run to wait for it.
const LAST_MOMENT: Duration = Duration::from_secs(1);

/// Ordered so that the verdict of a whole is the greatest of its parts'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Held,
    Inconclusive,
    Violated,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug)]
pub struct Judged {
    pub summary: String,
    /// Earliest first.
    pub violations: Vec<Finding>,
    pub doubt: Option<Doubt>,
    /// What a run that is still going should wait for.
    pub pending: Option<Doubt>,
}

impl Judged {
    pub fn verdict(&self) -> Verdict {
        match (&self.violations[..], &self.doubt) {
            ([], None) => Verdict::Held,
            ([], Some(_)) => Verdict::Inconclusive,
            _ => Verdict::Violated,
        }
    }
}

pub fn judge(invariant: &Invariant, view: &View) -> Judged {
    let mut evidence = invariant.check.rule().assess(view);
    evidence.blind = Span::union(evidence.blind);
    let violations = violations(&evidence);
    let open = evidence.spells.iter().filter(|spell| spell.span.to >= view.window.to).min_by_key(|spell| spell.span);
    let unfinished = |spell: &Finding| Doubt {
        why: format!("still going on at the end, after {}: {}", seconds(spell.span.length()), spell.what),
        until: Some(spell.span.from + evidence.allowed + LAST_MOMENT * 2),
    };
    let awaiting_answers = evidence.blind.last().filter(|gap| gap.to >= view.window.to);
    let pending = (open.map(|spell| Doubt { why: spell.what.clone(), ..unfinished(spell) }))
        .or_else(|| awaiting_answers.map(|_| view.doubt_for_now("requests are still under way".to_owned())))
        .or_else(|| evidence.doubt.clone());
    let doubt = (evidence.doubt.clone())
        .or_else(|| unobserved(&evidence))
        .or_else(|| open.filter(|spell| spell.span.length() > LAST_MOMENT).map(unfinished));
    let undecided = violations.is_empty();
    Judged {
        summary: evidence.summary,
        doubt: doubt.filter(|_| undecided),
        pending: pending.filter(|doubt| undecided && doubt.until > Some(view.window.to)),
        violations,
    }
}

/// Only the observed part of a spell counts against the cluster.
fn violations(evidence: &Evidence) -> Vec<Finding> {
    let observed = |span: Span| span.length().saturating_sub(evidence.blind.iter().map(|gap| gap.overlap(span)).sum());
    let too_long = evidence.spells.iter().filter(|spell| observed(spell.span) > evidence.allowed);
    let mut violations: Vec<_> = too_long.chain(&evidence.breaches).cloned().collect();
    violations.sort_by_key(|violation| violation.span);
    violations
}

/// A doubt, if what was not seen could hide a violation.
fn unobserved(evidence: &Evidence) -> Option<Doubt> {
    let Evidence { spells, blind, unknown, allowed, .. } = evidence;
    let at_worst = Span::union(spells.iter().map(|spell| spell.span).chain(blind.iter().chain(unknown).copied()));
    let could_hide = |gap: &Span| at_worst.iter().any(|worst| worst.contains(gap.from) && worst.length() > *allowed);
    let observer_gap = blind.iter().find(|gap| gap.length() > LONGEST_BLINDNESS || could_hide(gap));
    let why = (observer_gap.map(|gap| format!("the observer has a gap {gap}")))
        .or_else(|| unknown.iter().find(|gap| could_hide(gap)).map(|gap| format!("the cluster gave no answer {gap}")));
    why.map(Doubt::lasting)
}
