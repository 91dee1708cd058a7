//! Whether contention on the host, and not the cluster, explains a finding.

use std::time::Duration;

use rollproof_core::history::{Event, Moment, Record, Span};
use rollproof_core::node::NodeName;
use rollproof_core::text::seconds;

use super::api_available::STALL;
use super::{InconclusiveReason, View};

/// Starvation shows in failed health checks and lost elections a little after it begins.
const LEAD_TIME: Duration = Duration::from_secs(5);
/// What starvation can cost beyond the time that it takes: one failover.
const FAILOVER: Duration = Duration::from_secs(20);
/// With this share withheld for this long, etcd's followers miss their leader.
const FREEZE: (f64, Duration) = (0.8, Duration::from_secs(1));
/// Over a request's timeout. One freeze or backlog does not explain what went on for longer.
const BRIEF: Duration = Duration::from_secs(12);
/// With less than this share withheld, a queue is the cluster's own.
const QUEUEING: f64 = 0.25;
/// How far back to look for lasting contention.
const RECENT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct HostContention {
    /// The times in which the host withheld some share of its time from the cluster, in order.
    samples: Vec<(Span, f64)>,
    /// Running totals: what was withheld before each sample, and then in all.
    totals: Vec<Duration>,
    /// The times in which requests succeeded slowly, in order and apart.
    queues: Vec<Span>,
    /// The times in which they did so because of host contention, in order and apart.
    backlogs: Vec<Span>,
}

impl HostContention {
    pub fn of(view: &View) -> Self {
        let contention = Self::of_pressure(if view.allows_for_contention { view.records } else { &[] });
        if contention.samples.is_empty() { contention } else { contention.with_queues(view) }
    }

    /// Describes the time up to `end`, if the host starved the cluster then.
    pub fn starvation_before(end: Moment, records: &[Record]) -> Option<String> {
        let (contention, span) = (Self::of_pressure(records), Span::new(end - RECENT, end));
        contention.starved(span).then(|| contention.describe(span))
    }

    fn of_pressure(records: &[Record]) -> Self {
        let samples = records.iter().filter_map(|record| match &record.event {
            Event::Pressure(pressure) => Some((Span::new(pressure.since, record.at), pressure.withheld())),
            _ => None,
        });
        let samples: Vec<_> = samples.filter(|(_, share)| *share > 0.0).collect();
        let totals = samples.iter().scan(Duration::ZERO, |total, (span, share)| {
            *total = total.saturating_add(span.length().mul_f64(*share));
            Some(*total)
        });
        Self { totals: std::iter::once(Duration::ZERO).chain(totals).collect(), samples, ..Self::default() }
    }

    /// Requests keep arriving, so a host at half speed can mean fifty times the wait. Yet contention explains no more
    /// waiting than the time withheld since the queue began. A request that waited longer met a real hang.
    fn with_queues(self, view: &View) -> Self {
        let asked = || view.asked.iter().filter(|request| request.to == NodeName::Balancer && !request.load);
        let slow = asked().filter(|request| request.span.length() >= STALL && request.outcome.is_success());
        let waits: Vec<_> = slow.map(|request| request.span).collect();
        let padded = |wait: &Span| Span::new(wait.from, wait.to + STALL);
        let queues = Span::union(waits.iter().map(padded));
        let (queued, hung): (Vec<Span>, _) = waits.into_iter().partition(|wait| {
            let began = wait.among(&queues).first().map_or(wait.from, |queue| queue.from);
            let past = Span::new(began - LEAD_TIME, wait.to);
            let owed = self.withheld(past);
            owed >= past.length().mul_f64(QUEUEING) && wait.length() < STALL + owed
        });
        // One client's slow answers must not excuse another that gets none.
        let failed = asked().filter(|request| !request.outcome.is_success());
        let failing = Span::union(failed.map(|request| padded(&Span::instant(request.span.from))));
        let hangs = Span::union(failing.into_iter().filter(|interval| interval.length() > BRIEF).chain(hung));
        let backlogs = Span::union(queued.iter().filter(|wait| wait.among(&hangs).is_empty()).map(padded));
        Self { queues, backlogs, ..self }
    }

    pub fn spans(&self) -> Vec<Span> {
        Span::union(self.samples.iter().map(|(span, _)| *span))
    }

    pub fn withheld(&self, span: Span) -> Duration {
        self.withheld_until(span.to).saturating_sub(self.withheld_until(span.from)).min(span.length())
    }

    fn withheld_until(&self, end: Moment) -> Duration {
        let over = self.samples.partition_point(|(sample, _)| sample.to <= end);
        let begun = self.samples.get(over).map(|(sample, share)| (end - sample.from).mul_f64(*share));
        self.totals.get(over).copied().unwrap_or_default().saturating_add(begun.unwrap_or_default())
    }

    /// Counts only the times in which at least the share `least` was withheld.
    fn withheld_at(&self, least: f64, span: Span) -> Duration {
        let later = self.samples.iter().skip(self.samples.partition_point(|(sample, _)| sample.to <= span.from));
        let samples = later.take_while(|(sample, _)| sample.from < span.to).filter(|(_, share)| *share >= least);
        let parts = samples.map(|(sample, share)| sample.overlap(span).mul_f64(*share));
        parts.fold(Duration::ZERO, Duration::saturating_add).min(span.length())
    }

    /// Whether the host withheld more of `span` than it gave.
    pub fn starved(&self, span: Span) -> bool {
        self.withheld(span) > span.length() / 2
    }

    /// A starved cluster that falls behind its requests never catches up. Unlike a dead one, it still answers some.
    fn overloaded(&self, span: Span) -> bool {
        self.starved(span) && time_in(&self.queues, span) > span.length() / 2
    }

    /// What was withheld, and all the time of a backlog or of overload.
    fn lost(&self, span: Span) -> Duration {
        if self.overloaded(span) {
            return span.length();
        }
        let parts = span
            .among(&self.backlogs)
            .iter()
            .map(|backlog| Span::new(backlog.from.max(span.from), backlog.to.min(span.to)));
        self.withheld(span) + parts.map(|part| part.length().saturating_sub(self.withheld(part))).sum::<Duration>()
    }

    /// How much longer than its limit host contention may have made `span`.
    pub fn grace(&self, span: Span) -> Duration {
        self.lost(span) + if self.could_disrupt(span) { FAILOVER } else { Duration::ZERO }
    }

    /// Inconclusive, if `what` could have been over within `allowed` but for host contention.
    pub fn explains_delay(&self, span: Span, allowed: Duration, what: &str) -> Option<InconclusiveReason> {
        let is_enough = |grace: Duration| !grace.is_zero() && span.length().saturating_sub(grace) <= allowed;
        match is_enough(self.lost(span)) {
            true => Some(self.inconclusive(span, what)),
            false => self.explains_symptom(span, what).filter(|_| is_enough(self.grace(span))),
        }
    }

    /// Inconclusive, if `what` happened on a host that starved the cluster, or froze it.
    pub fn explains_symptom(&self, span: Span, what: &str) -> Option<InconclusiveReason> {
        self.could_disrupt(span).then(|| self.inconclusive(Span::new(span.from - LEAD_TIME, span.to), what))
    }

    /// Whether contention during `span`, or just before it, was enough to fail a health check or cause an election.
    fn could_disrupt(&self, span: Span) -> bool {
        let with_lead_time = Span::new(span.from - LEAD_TIME, span.to);
        // A queue that forms as the cluster recovers is no cause of what came before.
        let has_queued =
            || !Span::new(with_lead_time.from, span.to.min(span.from + STALL)).among(&self.backlogs).is_empty();
        let was_overloaded = || self.overloaded(Span::new(span.from - RECENT, span.from));
        let was_interrupted =
            || self.withheld_at(FREEZE.0, with_lead_time) >= FREEZE.1 || has_queued() || was_overloaded();
        self.starved(with_lead_time) || (span.length() <= BRIEF && was_interrupted())
    }

    pub fn describe(&self, span: Span) -> String {
        format!("the machine withheld {} of the {} {span}", seconds(self.withheld(span)), seconds(span.length()))
    }

    fn inconclusive(&self, span: Span, what: &str) -> InconclusiveReason {
        let queued = time_in(&self.queues, span);
        let backlog =
            if queued.is_zero() { String::new() } else { format!(" and requests queued for {}", seconds(queued)) };
        InconclusiveReason::permanent(format!("{}{backlog}, which may be why {what}", self.describe(span)))
    }
}

fn time_in(spans: &[Span], span: Span) -> Duration {
    span.among(spans).iter().map(|part| part.overlap(span)).sum()
}

#[cfg(test)]
mod tests {
    use rollproof_core::component::Component;
    use rollproof_core::history::{Event, Exit, Outcome, Pressure};
    use rollproof_core::node::Slot;

    use super::HostContention;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::*;
    use crate::snapshot;

    /// Requests from 20 s on get their answers only at `until`.
    fn stalled(until: f64) -> History {
        History::lasting(60.0)
            .requests(BALANCER, |at, _| Some(if (20.0..until).contains(&at) { until - at } else { 0.01 }))
    }

    fn refused() -> History {
        History::lasting(60.0).requests(BALANCER, |at, request| {
            if (20.0..21.0).contains(&at) {
                request.outcome = Outcome::Unsent("refused".into());
            }
            Some(0.01)
        })
    }

    fn apiserver(exits: bool) -> Event {
        let slot = Slot::new(CP1, Component::Apiserver);
        match exits {
            true => Event::ProcessExited { slot, exit: Exit::Code(1), asked: false },
            false => Event::ProcessStarted { slot, pid: 1, unelected: false },
        }
    }

    #[test]
    fn a_stall_that_the_machine_explains_is_inconclusive_and_says_so() {
        stalled(27.0).judge("api-available", Violated);
        let judged = stalled(27.0).contended(20, 27, 0.4).judge("api-available", Inconclusive);
        assert!(judged.inconclusive.unwrap().why.starts_with("the machine withheld 2.8s of the 7s"));
        stalled(50.0).contended(15, 50, 0.9).judge("api-available", Inconclusive);
    }

    #[test]
    fn a_busy_machine_neither_hides_a_longer_outage_nor_spoils_a_sound_run() {
        stalled(30.0).contended(0, 60, 0.4).judge("api-available", Violated);
        stalled(27.0).contended(30, 60, 0.9).judge("api-available", Violated);
        stalled(22.0).contended(0, 60, 0.9).judge("api-available", Held);
        let dead = History::lasting(200.0).requests(BALANCER, |at, request| {
            if (20.0..190.0).contains(&at) {
                request.outcome = Outcome::Unsent("refused".into());
            }
            Some(0.01)
        });
        dead.contended(0, 200, 0.7).judge("api-available", Violated);
    }

    /// From 20 s to 50 s, answers take from 1 s up to 4 s. With `timeout`, one request gets none.
    fn queueing(timeout: bool) -> History {
        History::lasting(70.0).requests(BALANCER, |at, request| match at {
            40.0 if timeout => {
                request.outcome = Outcome::Unknown("timed out".into());
                Some(10.0)
            }
            20.0..50.0 => Some(4.0 - (at - 35.0).abs() / 5.0),
            _ => Some(0.01),
        })
    }

    #[test]
    fn a_queue_of_the_work_that_was_withheld_is_the_machines_doing() {
        queueing(false).judge("api-available", Violated);
        queueing(false).contended(0, 70, 0.2).judge("api-available", Violated);
        let judged = queueing(false).contended(0, 70, 0.45).judge("api-available", Inconclusive);
        assert!(judged.inconclusive.unwrap().why.contains("and requests queued for 3"));
        let none_fails = "api-available: {maxOutage: 60s, maxFailed: 0}";
        queueing(true).judge(none_fails, Violated);
        queueing(true).contended(0, 70, 0.45).judge(none_fails, Inconclusive);
    }

    #[test]
    fn a_queue_does_not_explain_the_outage_that_follows_it() {
        let history = History::lasting(70.0).requests(BALANCER, |at, request| match at {
            10.0..20.0 => Some(1.5),
            20.0..50.0 => {
                request.outcome = Outcome::Unknown("timed out".into());
                Some(10.0)
            }
            _ => Some(0.01),
        });
        history.contended(0, 70, 0.45).judge("api-available", Violated);
    }

    #[test]
    fn slow_reads_do_not_explain_writes_that_keep_failing() {
        let history = History::lasting(100.0).requests(BALANCER, |at, request| match at {
            20.0..80.0 if request.write.is_some() => {
                request.outcome = Outcome::Status(500);
                Some(0.01)
            }
            20.0..80.0 => Some(1.2),
            _ => Some(0.01),
        });
        history.contended(0, 100, 0.3).judge("api-available", Violated);
    }

    #[test]
    fn a_starved_cluster_is_overloaded_only_while_it_still_answers() {
        let until = |last_answer: f64| {
            History::lasting(400.0).requests(BALANCER, |at, request| match at {
                20.0..380.0 if at.fract() == 0.0 && at < last_answer => Some(8.0),
                20.0..380.0 => {
                    request.outcome = Outcome::Unknown("timed out".into());
                    Some(10.0)
                }
                _ => Some(0.01),
            })
        };
        until(380.0).contended(0, 400, 0.75).judge("api-available: {maxFailed: 0}", Inconclusive);
        let with_a_lull = until(380.0).contended(0, 200, 0.75).contended(210, 400, 0.75);
        with_a_lull.judge("api-available: {maxFailed: 0}", Inconclusive);
        until(380.0).contended(0, 400, 0.4).judge("api-available", Violated);
        until(100.0).contended(0, 400, 0.75).judge("api-available", Violated);
    }

    #[test]
    fn a_slow_recovery_does_not_explain_the_outage_before_it() {
        let history = History::lasting(60.0).requests(BALANCER, |at, request| match at {
            20.0..30.0 => {
                request.outcome = Outcome::Unsent("refused".into());
                Some(0.01)
            }
            30.0..30.6 => Some(1.2),
            _ => Some(0.01),
        });
        history.contended(0, 60, 0.3).judge("api-available", Violated);
    }

    #[test]
    fn a_cluster_that_starves_itself_is_not_excused() {
        let of = |pressure| stalled(27.0).with(27.0, Event::Pressure(Pressure { since: moment(20.0), ..pressure }));
        of(Pressure { waited: 1.0, used_by_run: 0.85, others: 0.15, ..Pressure::default() })
            .judge("api-available", Violated);
        of(Pressure { halted: 0.4, ..Pressure::default() }).judge("api-available", Inconclusive);
        of(Pressure { late: 0.4, ..Pressure::default() }).judge("api-available", Inconclusive);
    }

    #[test]
    fn a_failed_request_is_excused_only_if_the_cluster_starved_and_an_apiserver_ran() {
        let rule = "api-available: {maxFailed: 0}";
        refused().contended(0, 60, 0.4).judge(rule, Violated);
        refused().contended(18, 20, 1.0).judge(rule, Inconclusive);
        refused().contended(10, 12, 1.0).judge(rule, Violated);
        let starved = refused().with(0.0, apiserver(false)).contended(0, 60, 0.9);
        starved.judge(rule, Inconclusive);
        starved.with(19.9, apiserver(true)).with(20.5, apiserver(false)).judge(rule, Violated);
    }

    #[test]
    fn a_failed_boot_is_put_down_to_the_machine_only_if_it_starved() {
        let describe = |history: History| HostContention::starvation_before(moment(100.0), &history.records);
        let starved = describe(History::lasting(100.0).contended(0, 100, 0.75)).unwrap();
        assert!(starved.starts_with("the machine withheld 45s of the "), "{starved}");
        snapshot::pin(&starved);
        assert_eq!(describe(History::lasting(100.0).contended(0, 100, 0.4)), None);
        assert_eq!(describe(History::lasting(100.0).contended(0, 50, 0.9)), None);
    }

    #[test]
    fn an_observer_gap_on_a_starved_host_names_the_cause() {
        let judged = stalled(20.0).without(30.0, 40.0).contended(30, 40, 0.9).judge("api-available", Inconclusive);
        assert!(judged.inconclusive.unwrap().why.contains("; the machine withheld"));
    }

    #[test]
    fn exits_are_symptoms() {
        let started = History::lasting(60.0).with(0.0, apiserver(false));
        let history = [20.0, 22.0, 24.0].into_iter().fold(started, |history, at| history.with(at, apiserver(true)));
        history.clone().contended(0, 60, 0.4).judge("no-crash-loop", Violated);
        history.clone().contended(0, 60, 0.9).judge("no-crash-loop", Inconclusive);
        // Each is judged by itself.
        history.clone().contended(22, 24, 1.0).judge("no-crash-loop", Inconclusive);
        history.contended(25, 60, 1.0).with(59.0, apiserver(true)).judge("no-crash-loop", Violated);
    }

    #[test]
    fn eventually_gets_the_withheld_time_back_and_still_forgives() {
        let rule = "{api-available: {maxOutage: 1s}, window: {from: 1s}, eventually: 22s}";
        stalled(27.0).judge(rule, Violated);
        stalled(27.0).contended(0, 30, 0.3).judge(rule, Inconclusive);
        stalled(22.5).contended(0, 30, 0.9).judge(rule, Held);
        let none_fails = "{api-available: {maxFailed: 0}, window: {from: 1s}, eventually: 40s}";
        refused().contended(0, 60, 0.9).judge(none_fails, Held);
    }
}
