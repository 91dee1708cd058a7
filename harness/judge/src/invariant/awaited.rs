//! What a run whose steps are done should go on observing for.

use std::time::Duration;

use rollproof_core::history::Moment;
use rollproof_scenario::Scenario;

use super::{InconclusiveReason, View, judge};

/// A deadline this far past the last step is a long one.
const LONG: Duration = Duration::from_secs(120);
/// How long a run that is violated gives an invariant with a long deadline to hold.
const LAST_CHANCE: Duration = Duration::from_secs(30);

pub struct Awaited<'a> {
    pub invariant: &'a str,
    pub why: String,
    pub until: Moment,
}

/// The undecided invariant that may take the longest. A run that is already violated does not wait out a long deadline,
/// unless it expects that invariant to be violated too.
pub fn awaited<'a>(scenario: &'a Scenario, view: &View) -> Option<Awaited<'a>> {
    let judged: Vec<_> = scenario.invariants.iter().map(|one| (one.name(), judge(one, view))).collect();
    let is_violated = judged.iter().any(|(_, judged)| !judged.violations.is_empty());
    let pending = judged.into_iter().filter_map(|(invariant, judged)| {
        let InconclusiveReason { why, until } = judged.pending?;
        let is_cut =
            is_violated && until? > view.steps_ended + LONG && !scenario.expect.expects_violation_of(invariant);
        Some(Awaited { invariant, why, until: if is_cut { view.steps_ended + LAST_CHANCE } else { until? } })
    });
    pending.filter(|awaited| awaited.until > view.window.to).max_by_key(|awaited| awaited.until)
}
