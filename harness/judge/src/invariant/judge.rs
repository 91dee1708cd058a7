//! From an invariant's timelines to its verdict.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use rollproof_scenario::invariant::Invariant;

use super::decision::{Decision, decide};
use super::eventually::forgive;
use super::window::narrow;
use super::{Evidence, Finding, HostContention, InconclusiveReason, View, rule};

/// For the observers to take a sample once a time has come.
pub(super) const ONE_MORE_SAMPLE: Duration = Duration::from_secs(2);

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
    pub measured: Option<Duration>,
    /// Every time that the condition did not hold, however short.
    pub intervals: Vec<Finding>,
    /// Earliest first.
    pub violations: Vec<Finding>,
    pub inconclusive: Option<InconclusiveReason>,
    /// What a run that is still going should wait for.
    pub pending: Option<InconclusiveReason>,
}

impl Judged {
    pub fn verdict(&self) -> Verdict {
        match (&self.violations[..], &self.inconclusive) {
            ([], None) => Verdict::Held,
            ([], Some(_)) => Verdict::Inconclusive,
            _ => Verdict::Violated,
        }
    }

    fn unjudged(why: impl Into<String>) -> Self {
        Self {
            summary: "nothing was judged".to_owned(),
            measured: None,
            intervals: Vec::new(),
            violations: Vec::new(),
            inconclusive: Some(InconclusiveReason::permanent(why)),
            pending: None,
        }
    }
}

/// Violated if a subject was seen to pass its limit. Held if none could have, and each was good at the end.
pub fn judge(invariant: &Invariant, view: &View) -> Judged {
    let view = View { invariant_name: invariant.name(), ..*view };
    if let Some(why) = view.why_unobservable(invariant.name()) {
        return Judged::unjudged(why);
    }
    if !view.was_observed_for(invariant) {
        return Judged::unjudged("the run did not observe it with these settings");
    }
    let (view, due) = match invariant.window.as_ref().map_or(Ok((view, None)), |window| narrow(window, &view)) {
        Ok(narrowed) => narrowed,
        Err(why) => return Judged::unjudged(why),
    };
    if view.is_closed && view.window.length().is_zero() {
        return Judged::unjudged("its window is empty");
    }
    let (mut evidence, contention) = (rule(&invariant.check).assess(&view), HostContention::of(&view));
    let decisions = evidence.timelines.iter().map(|timeline| decide(timeline, &view, &contention));
    let mut decision = decisions.fold(Decision::default(), Decision::merge);
    if !decision.was_ever_good {
        decision.open.push(view.inconclusive_for_now("nothing that it judges was seen to be well".to_owned()));
    }
    if let Some(eventually) =
        invariant.eventually.filter(|_| invariant.check.settings().can_recover() && !evidence.is_final)
    {
        let counted_from = if invariant.window.is_some() { view.window.from } else { view.steps_ended };
        forgive(eventually, counted_from, &view, &contention, &mut evidence, &mut decision);
    }
    let why = "its window is not over".to_owned();
    decision.open.splice(..0, due.map(|due| InconclusiveReason { why, until: Some(due + ONE_MORE_SAMPLE) }));
    conclude(evidence, decision, &view)
}

fn conclude(Evidence { summary, measured, .. }: Evidence, decision: Decision, view: &View) -> Judged {
    let Decision { stretches, mut violations, doubts, open, .. } = decision;
    violations.sort_by_key(|violation| violation.span);
    let judged = Judged { summary, measured, intervals: stretches, violations, inconclusive: None, pending: None };
    if !judged.violations.is_empty() {
        return judged;
    }
    let is_worth_waiting = |reason: &&InconclusiveReason| !view.is_closed && reason.until > Some(view.window.to);
    let pending = open.iter().filter(is_worth_waiting).max_by_key(|reason| reason.until).cloned();
    // A doubt that lasts to the end is told better by what is still open.
    let (lasting, past): (Vec<_>, Vec<_>) = doubts.into_iter().partition(|(span, _)| span.to == view.window.to);
    let doubt =
        |doubts: Vec<_>| doubts.into_iter().min().map(|(_, why): (_, String)| InconclusiveReason::permanent(why));
    Judged { inconclusive: doubt(past).or(open.into_iter().next()).or_else(|| doubt(lasting)), pending, ..judged }
}
