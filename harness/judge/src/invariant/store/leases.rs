//! Judges `etcd-leases-honoured`: a renewed lease does not expire, and an abandoned one does.

use std::collections::BTreeMap;
use std::time::Duration;

use rollproof_core::history::{EtcdLease, Event, KvOp, LeaseNews, MemberRole, Moment, Span};
use rollproof_core::text::{count, seconds};
use rollproof_scenario::invariant::EtcdLeasesHonoured;

use super::calls::{Call, calls};
use super::{MOST_FINDINGS, blame};
use crate::invariant::{Evidence, Finding, InconclusiveReason, Limit, Rule, Timeline, View};

/// With no answer on any lease for this long, there may have been no leader to end one.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// The leader, who answers for leases, may apply a revocation a moment after a follower has.
const APPLYING: Duration = Duration::from_secs(2);
/// Each is checked against every call.
const MOST_KEYS: usize = 500;
/// A run waits for an abandoned lease that runs out this soon after its last step.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// All the answers about one lease, in the order of the requests.
struct LeaseHistory<'a>(Vec<(Span, &'a EtcdLease)>);

impl LeaseHistory<'_> {
    fn renewals(&self) -> impl Iterator<Item = (Span, Duration)> {
        self.0.iter().filter_map(|(span, answer)| match answer.news {
            LeaseNews::Promised(seconds) => Some((*span, Duration::from_secs(seconds))),
            _ => None,
        })
    }

    fn end(&self) -> Option<(Span, &EtcdLease)> {
        self.0.iter().filter(|(_, answer)| answer.news == LeaseNews::Gone).min_by_key(|(span, _)| span.to).copied()
    }

    fn seen_alive_after(&self, moment: Moment) -> Option<(Span, &EtcdLease)> {
        self.0.iter().find(|(span, answer)| answer.news == LeaseNews::Alive && span.from > moment + APPLYING).copied()
    }

    fn reappearance(&self) -> Option<Finding> {
        let (gone, _) = self.end()?;
        let (back, answer) = self.seen_alive_after(gone.to)?;
        Some(blame(
            answer.node,
            Span::new(gone.to, back.to),
            format!("lease {:x} was gone, and came back", answer.lease),
        ))
    }

    /// A key that `put` attached to this lease must go with it, and no sooner.
    fn stray_key(&self, key: &str, put: &Call, calls: &[Call]) -> Option<Finding> {
        let is_write = |operation: &KvOp| match operation {
            KvOp::Put { key: written, .. } => written == key,
            KvOp::Delete(keys) => keys.cover(key),
            KvOp::Get(_) | KvOp::Peek { .. } => false,
        };
        let may_follow = |call: &&Call| call.committed.is_none() || call.span.to >= put.span.from;
        let writes = calls.iter().filter(may_follow).filter(|call| call.transaction.operations().any(is_write));
        let replaced =
            writes.filter(|call| !std::ptr::eq(call.transaction, put.transaction)).map(|call| call.span.from).min();
        let mut reads =
            calls.iter().filter(|call| call.span.from > put.span.to && replaced.is_none_or(|at| call.span.to < at));
        reads.find_map(|call| {
            let (_, found) =
                call.done().find(|(operation, _)| matches!(operation, KvOp::Get(keys) if keys.cover(key)))?;
            let what = if found.iter().any(|entry| entry.key == key) {
                let (_, answer) = self.end().filter(|(gone, _)| gone.to < call.span.from)?;
                format!("{key} outlived its lease {:x}", answer.lease)
            } else {
                format!("{key} was gone while its lease {:x} lived on", self.seen_alive_after(call.span.to)?.1.lease)
            };
            Some(blame(call.node, call.span, what))
        })
    }

    fn is_revoked_by(&self, moment: Moment) -> bool {
        self.0.iter().any(|(span, answer)| answer.news == LeaseNews::Revoking && span.from <= moment)
    }

    fn early_end(&self) -> Option<Finding> {
        let (gone, answer) = self.end().filter(|(gone, _)| !self.is_revoked_by(gone.to))?;
        let (renewed, ttl) =
            self.renewals().filter(|(span, _)| span.from < gone.to).max_by_key(|(span, ttl)| span.from + *ttl)?;
        let span = Span::new(renewed.from, gone.to);
        let what = format!(
            "lease {:x} was gone {} after it was granted or renewed for {}",
            answer.lease,
            seconds(span.length()),
            seconds(ttl)
        );
        (span.length() < ttl).then(|| blame(answer.node, span, what))
    }

    /// When it runs out, as things stood at `moment`. A new leader gives every lease its whole time again.
    fn due(&self, moment: Moment, elections: &[Moment]) -> Option<Moment> {
        let (_, ttl) = self.renewals().next()?;
        let asked = self.0.get(..self.0.partition_point(|(span, _)| span.from <= moment))?;
        let (renewed, _) =
            asked.iter().rfind(|(_, answer)| matches!(answer.news, LeaseNews::Promised(_) | LeaseNews::Unanswered))?;
        Some(renewed.to.max(elections.iter().copied().rfind(|at| *at <= moment).unwrap_or_default()) + ttl)
    }

    fn overtime(&self, elections: &[Moment], pauses: &[Moment]) -> Vec<Finding> {
        let alive = self.0.iter().filter(|(_, answer)| answer.news == LeaseNews::Alive);
        let late = alive.filter_map(|(span, answer)| {
            Some((*span, *answer, self.due(span.to, elections).filter(|due| *due < span.from)?))
        });
        let late: Vec<_> = late.collect();
        let is_watched = |a: &Span, b: &Span| !pauses.iter().any(|at| (a.from..b.from).contains(at));
        let runs = late.chunk_by(|(a, _, due), (b, _, later_due)| is_watched(a, b) && due == later_due);
        let interval = |run: &[(Span, &EtcdLease, Moment)]| {
            let ((first, ..), (last, answer, due)) = (run.first()?, run.last()?);
            let what =
                format!("lease {:x} was still there {} after it had run out", answer.lease, seconds(last.from - *due));
            Some(blame(answer.node, Span::new(first.to, last.from), what))
        };
        runs.filter_map(interval).collect()
    }
}

/// When each term was first seen to have a leader.
fn elections(view: &View) -> Vec<Moment> {
    let mut latest = None;
    let is_new = |(at, event): (Moment, &Event)| {
        let Event::EtcdStatus(status) = event else { return None };
        let term = status.answer.ok().filter(|member| member.role == MemberRole::Leader)?.term;
        (latest < Some(term)).then(|| latest = Some(term)).map(|()| at)
    };
    view.events().filter_map(is_new).collect()
}

/// When the last poll before each pause was sent. Many leases take turns, so the polls of one may be far apart.
fn pauses(answers: &[(Span, &EtcdLease)]) -> Vec<Moment> {
    let polls = answers.iter().filter(|(_, answer)| matches!(answer.news, LeaseNews::Alive | LeaseNews::Gone));
    let polls = polls.map(|(span, _)| span);
    polls.clone().zip(polls.skip(1)).filter(|(a, b)| b.from - a.to >= LONGEST_PAUSE).map(|(a, _)| a.from).collect()
}

fn stray_keys(view: &View, histories: &BTreeMap<i64, LeaseHistory>) -> Vec<Finding> {
    let calls = calls(view);
    let puts = calls.iter().flat_map(|call| call.done().map(move |(operation, _)| (call, operation)));
    let leased = puts.filter_map(|(call, operation)| match operation {
        KvOp::Put { key, lease: Some(lease), .. } => Some((call, key, histories.get(lease)?)),
        _ => None,
    });
    let strays = leased.take(MOST_KEYS).filter_map(|(put, key, history)| history.stray_key(key, put, &calls));
    strays.take(MOST_FINDINGS).collect()
}

impl Rule for EtcdLeasesHonoured {
    fn assess(&self, view: &View) -> Evidence {
        let answers = view.samples(|event| match event {
            Event::EtcdLease(answer) => Some((answer.sent, answer)),
            _ => None,
        });
        let (mut histories, elections) = (BTreeMap::new(), elections(view));
        answers.iter().for_each(|(span, answer)| {
            histories.entry(answer.lease).or_insert(LeaseHistory(Vec::new())).0.push((*span, *answer))
        });
        histories.retain(|_, history| history.renewals().next().is_some());
        let unsettled = histories.iter().filter(|(_, history)| history.end().is_none()).find_map(|(lease, history)| {
            let is_kept = history.0.last().is_some_and(|(span, _)| span.from >= view.steps_ended);
            let is_renewed = history.renewals().any(|(span, _)| span.to >= view.steps_ended);
            let due = history.due(view.window.to, &elections).filter(|due| *due < view.steps_ended + LONGEST_WAIT);
            let until = due.filter(|_| !is_renewed).map(|due| due + self.within.0 + LONGEST_PAUSE * 2);
            match until {
                _ if view.is_closed => None,
                Some(_) => {
                    Some(InconclusiveReason { why: format!("lease {lease:x} has not been seen to expire"), until })
                }
                None => (!is_kept)
                    .then(|| view.inconclusive_for_now(format!("lease {lease:x} was not seen after the last step"))),
            }
        });
        let inconclusive =
            unsettled.or(histories.is_empty().then(|| view.inconclusive_for_now("no lease was granted".to_owned())));
        let pauses = pauses(&answers);
        let intervals = histories.values().flat_map(|history| history.overtime(&elections, &pauses));
        let mut breaches: Vec<_> = histories.values().filter_map(LeaseHistory::early_end).collect();
        // Each lease is followed until it is gone, or past the last step.
        let expiry = Timeline::complete("the leases", Limit::Each(self.within.0), view, Some(view.window.to));
        let mut evidence =
            Evidence::of_longest("overtime", vec![expiry.late(intervals).unless(inconclusive)], self.within.0);
        let (all, gone) =
            (count(histories.len(), "lease"), histories.values().filter(|history| history.end().is_some()).count());
        evidence.summary = format!(
            "{} of {all} ended early, {} in due time; {}",
            breaches.len(),
            gone - breaches.len(),
            evidence.summary
        );
        breaches.extend(histories.values().filter_map(LeaseHistory::reappearance).chain(stray_keys(view, &histories)));
        evidence.timelines.push(Timeline::of_breaches("the leases", view, breaches));
        evidence
    }
}
