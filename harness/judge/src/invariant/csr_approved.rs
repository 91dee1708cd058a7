//! Judges `csr-approved`: every node's CSR is approved and issued `within` its deadline.

use std::time::Duration;

use indexmap::IndexMap;

use rollproof_core::component::Component;
use rollproof_core::history::{ADMIN_TIMEOUT, Csr, CsrKind, CsrState, Csrs, Event, Moment, Span};
use rollproof_core::node::Slot;
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::CsrApproved;

use super::view::OBSERVER_GAP;
use super::{Evidence, Finding, Gap, InconclusiveReason, Limit, Rule, Timeline, View};

/// Listings this far apart leave the time between them unknown.
const LISTING_GAP: Duration = Duration::from_secs(1);
/// The probe is always asking, so its newest CSR is no reason to go on unless it has waited this long.
const FRESH: Duration = Duration::from_secs(5);
/// How long a kubelet or the probe may take to ask, once it could.
const TIME_TO_ASK: Duration = Duration::from_secs(60);

/// One CSR, as last seen.
struct TrackedCsr<'a> {
    csr: &'a Csr,
    /// The time for which it is proved to have waited.
    waited: Span,
    /// The listing before, which shows that it had not been issued by then.
    unissued: Option<Moment>,
    /// When a listing no longer had it.
    deleted: Option<Moment>,
}

fn tracked_csrs<'a>(listings: &[(Span, &'a Vec<Csr>)]) -> Vec<TrackedCsr<'a>> {
    let (mut open, mut over, mut previous) = (IndexMap::<&str, TrackedCsr>::new(), Vec::new(), None);
    for (span, listed) in listings {
        let mut before = std::mem::take(&mut open);
        for csr in listed.iter() {
            let waited = before.shift_remove(&*csr.name).map_or(Span::instant(span.to), |tracked| tracked.waited);
            let tracked = TrackedCsr { csr, waited, unissued: previous, deleted: None };
            if csr.state.is_final() {
                over.push(tracked);
            } else {
                open.insert(&csr.name, TrackedCsr { waited: Span::new(waited.from, span.from), ..tracked });
            }
        }
        over.extend(before.into_values().map(|tracked| TrackedCsr { deleted: Some(span.to), ..tracked }));
        previous = Some(span.from);
    }
    over.into_iter().chain(open.into_values()).collect()
}

impl Rule for CsrApproved {
    fn assess(&self, view: &View) -> Evidence {
        let polls = view.samples(|event| match event {
            Event::Csrs(csrs) => Some((csrs.sent, csrs)),
            _ => None,
        });
        let listings: Vec<_> = polls.iter().filter_map(|(span, poll)| Some((*span, poll.answer.ok()?))).collect();
        let tracked_csrs = tracked_csrs(&listings);
        let is_still_read = listings.last().is_some_and(|(span, _)| view.window.to - span.from <= LISTING_GAP);
        let (mut intervals, mut breaches) = (Vec::new(), Vec::new());
        for tracked in &tracked_csrs {
            let TrackedCsr { csr, waited, deleted, .. } = *tracked;
            let is_fresh = csr.node == Csr::PROBE && waited.length() < FRESH;
            let goes_on = is_still_read && !csr.state.is_final() && deleted.is_none() && !is_fresh;
            let span = if goes_on { Span::new(waited.from, view.window.to) } else { waited };
            let (findings, outcome) = match csr.state {
                CsrState::Denied => (&mut breaches, "was denied".to_owned()),
                CsrState::Failed => (&mut breaches, "could not be signed".to_owned()),
                _ if deleted.is_some() => (&mut breaches, "was deleted before it was issued".to_owned()),
                CsrState::Pending => (&mut intervals, format!("was not approved for {}", seconds(span.length()))),
                CsrState::Approved => {
                    (&mut intervals, format!("was approved, and not signed for {}", seconds(span.length())))
                }
                CsrState::Issued => (&mut intervals, format!("was issued only after {}", seconds(span.length()))),
            };
            let what = format!("the {} CSR {} of {} {outcome}", csr.kind, csr.name, csr.node);
            let matters = span.length() > self.within.0 || matches!(csr.state, CsrState::Denied | CsrState::Failed);
            findings.push(Finding { span, what, culprit: matters.then(|| culprit(view, csr, span.to)).flatten() });
        }
        let issued: Vec<_> = tracked_csrs.iter().filter(|tracked| tracked.csr.state == CsrState::Issued).collect();
        let mut unknown = Vec::new();
        // While a probe cannot even ask, nobody knows how long it would have waited.
        for kind in probes(self, view) {
            let has_probe = |listed: &[Csr]| listed.iter().any(|csr| csr.node == Csr::PROBE && csr.kind == *kind);
            let asking: Vec<_> = listings.iter().filter(|(_, listed)| has_probe(listed)).copied().collect();
            unknown.extend(view.gaps(&asking, FRESH));
        }
        let waits = Timeline::new("the CSRs", Limit::Each(self.within.0))
            .seen(view, View::moments(&listings), LISTING_GAP)
            .unknown(Gap::NoAnswer, unknown)
            .unknown(Gap::NotAsked, view.gaps(&polls, OBSERVER_GAP + ADMIN_TIMEOUT * 2))
            .late(intervals)
            .unless(unasked(self, view, &polls, &issued));
        let of_kubelets = tracked_csrs.iter().filter(|tracked| tracked.csr.node != Csr::PROBE).count();
        let all = count(tracked_csrs.len(), "CSR");
        Evidence::of_longest("wait", vec![waits, Timeline::of_breaches("the CSRs", view, breaches)], self.within.0)
            .and(format!("{} of {all} issued, {of_kubelets} asked by kubelets", issued.len()))
    }
}

/// An approver of serving CSRs is the scenario's own, if there is one.
fn culprit(view: &View, csr: &Csr, at: Moment) -> Option<Slot> {
    let awaits_approver = csr.kind == CsrKind::Serving && matches!(csr.state, CsrState::Pending | CsrState::Denied);
    view.active_instance(if awaits_approver { Component::Controller } else { Component::ControllerManager }, at)
}

fn probes<'a>(settings: &'a CsrApproved, view: &View) -> &'a [CsrKind] {
    if view.is_external() { &[] } else { &settings.probes }
}

/// An approver that nobody has asked anything since the last step may have stopped watching.
fn unasked(
    settings: &CsrApproved,
    view: &View,
    polls: &[(Span, &Csrs)],
    issued: &[&TrackedCsr],
) -> Option<InconclusiveReason> {
    let is_late_probe =
        |tracked: &TrackedCsr| tracked.csr.node == Csr::PROBE && tracked.unissued >= Some(view.steps_ended);
    let unproved = probes(settings, view)
        .iter()
        .find(|kind| !issued.iter().any(|tracked| tracked.csr.kind == **kind && is_late_probe(tracked)));
    let awaited = polls.last().and_then(|(_, poll)| poll.awaited.first()).filter(|_| !view.is_closed);
    let why = match (awaited, unproved) {
        (Some((node, kind)), _) => format!("the kubelet of {node} has not made its {kind} CSR"),
        (_, Some(kind)) => format!("no {kind} CSR of the probe has been issued since the last step"),
        _ if issued.is_empty() => "no CSR has been issued".to_owned(),
        _ => return None,
    };
    // A kubelet asks for its serving certificate only when it has the other.
    let of_kubelets = issued.iter().filter(|tracked| tracked.csr.node != Csr::PROBE).map(|tracked| tracked.waited.to);
    Some(InconclusiveReason {
        why,
        until: of_kubelets.chain([view.steps_ended]).max().map(|could| could + TIME_TO_ASK),
    })
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::Answer;
    use rollproof_core::node::NodeName;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::{History, moment};

    const RULE: &str = "csr-approved: {within: 20s}";

    fn csr(name: &str, node: &str, state: CsrState) -> Csr {
        Csr { name: name.into(), kind: CsrKind::Client, node: node.into(), state }
    }

    /// The probe's CSRs are issued at once, until `stuck_from`. Each of the kubelet's waits from one time to another.
    fn history(stuck_from: f64, of_kubelet: &[(&str, f64, f64, Option<CsrState>)]) -> History {
        History::lasting(60.0).polls(|at, sent| {
            let mut listed =
                Vec::from_iter((at < stuck_from).then(|| csr(&format!("p{at}"), Csr::PROBE, CsrState::Issued)));
            for (name, from, to, end) in of_kubelet.iter().filter(|(_, from, to, _)| (*from..=*to).contains(&at)) {
                let state = if at < *to && at >= *from { Some(CsrState::Pending) } else { *end };
                listed.extend(state.map(|state| csr(name, "worker-1", state)));
            }
            Some(Event::Csrs(Csrs { sent, answer: Answer::Ok(listed), awaited: Vec::new() }))
        })
    }

    #[test]
    fn each_csr_has_its_own_deadline() {
        let issued = Some(CsrState::Issued);
        history(99.0, &[("a", 5.0, 24.0, issued), ("b", 20.0, 39.0, issued)]).judge(RULE, Held);
        history(99.0, &[("a", 5.0, 26.0, issued)]).judge(RULE, Violated);
        let gave_up =
            history(99.0, &[("first", 5.0, 99.0, None), ("second", 15.0, 16.0, issued)]).judge(RULE, Violated);
        assert!(gave_up.violations[0].what.contains("first of worker-1 was not approved"));
    }

    #[test]
    fn one_that_can_never_be_issued_violates_at_once() {
        for end in [None, Some(CsrState::Denied), Some(CsrState::Failed)] {
            history(99.0, &[("a", 5.0, 6.0, end)]).judge(RULE, Violated);
        }
    }

    #[test]
    fn a_run_waits_for_one_that_is_pending() {
        let judged = history(99.0, &[("a", 50.0, 99.0, None)]).judge(RULE, Inconclusive);
        assert!(judged.pending.unwrap().until > Some(moment(70.0)));
        assert_eq!(history(99.0, &[]).judge(RULE, Held).pending, None);
    }

    #[test]
    fn silence_is_no_approval() {
        history(57.1, &[]).judge(RULE, Inconclusive);
        history(40.0, &[]).judge(RULE, Inconclusive);
        history(99.0, &[]).without(10.0, 20.0).judge(RULE, Inconclusive);
        history(99.0, &[]).judge("csr-approved: {probes: [client, serving]}", Inconclusive);
        let awaited = vec![(NodeName::Worker(1), CsrKind::Serving)];
        let last = Event::Csrs(Csrs { sent: moment(59.9), answer: Answer::Ok(Vec::new()), awaited });
        history(99.0, &[]).with(59.95, last).judge(RULE, Inconclusive);
    }
}
