//! What a run whose steps are done should go on observing for.

use std::time::Duration;

use rollproof_core::history::Moment;
use rollproof_scenario::Scenario;

use super::{InconclusiveReason, View, judge};

/// A deadline this far away is a long one.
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
        let is_cut = is_violated && until? > view.window.to + LONG && !scenario.expect.expects_violation_of(invariant);
        Some(Awaited { invariant, why, until: if is_cut { view.steps_ended + LAST_CHANCE } else { until? } })
    });
    pending.filter(|awaited| awaited.until > view.window.to).max_by_key(|awaited| awaited.until)
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, Csr, CsrKind, CsrState, Csrs, Event, Outcome, Stage};
    use rollproof_scenario::{Choice, Source};

    use super::*;
    use crate::invariant::fixture::*;

    /// A CSR is pending throughout, and the steps ended a minute ago.
    fn waits(status: u16, deadline: &str, expect: &str) -> bool {
        let csr = Csr { name: "a".into(), kind: CsrKind::Client, node: "worker-1".into(), state: CsrState::Pending };
        let listing =
            |_, sent| Some(Event::Csrs(Csrs { sent, answer: Answer::Ok(vec![csr.clone()]), awaited: vec![] }));
        let mut history = History::lasting(70.0).polls(listing).requests(BALANCER, |_, request| {
            request.outcome = Outcome::Status(status);
            Some(0.01)
        });
        history.records.retain(|record| record.event != Event::Stage(Stage::Settling));
        let records = history.with(10.0, Event::Stage(Stage::Settling)).records.into_iter().collect();
        let text = format!(
            "{{apiVersion: rollproof/v1, kind: Scenario, name: a, cluster: {{kubernetes: 1.34.3}}, steps: [{{observe: 1s}}],
              invariants: [api-available, {{csr-approved: {{within: {deadline}}}}}], expect: {expect}}}"
        );
        let scenario = Source::new("a", &*text).resolve(&Choice::default(), |_| Vec::new()).unwrap();
        awaited(&scenario, &View::of_run(&records).unwrap()).is_some()
    }

    #[test]
    fn a_violated_run_waits_out_a_long_deadline_only_if_it_expects_that_violation() {
        assert!(waits(200, "15m", "held"));
        assert!(!waits(500, "15m", "held"));
        assert!(waits(500, "90s", "held"));
        assert!(waits(500, "15m", "{violated: [api-available, csr-approved]}"));
    }
}
