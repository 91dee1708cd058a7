//! How much of a wait contention on the host explains, and not the cluster.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::time::Duration;

use rollproof_core::history::{Event, Moment, Outcome, Pressure, Record, Span};
use rollproof_core::node::NodeName;
use rollproof_core::text::seconds;

use super::View;

/// A server that answers everything this soon has the processor time that it needs. One that has takes a third of this on
/// a busy host, and beside one that is starved it takes longer.
pub(super) const PROMPT: Duration = Duration::from_millis(100);
/// With this share withheld, requests that keep arriving queue up, and wait far longer than the time that was withheld.
const QUEUEING: f64 = 0.25;
/// A run that keeps the processors this busy, over this many samples, is too large for its host.
const SATURATED: (f64, usize) = (0.93, 10);
/// The most that is excused of one wait is twice its limit, within these bounds.
const CAP: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(180));
/// Starvation shows in failed health checks and lost elections a little after it begins.
const LEAD_TIME: Duration = Duration::from_secs(5);
/// With this share of a second withheld, etcd's followers miss their leader.
const FREEZE: f64 = 0.8;
/// Over a request's timeout. One freeze does not explain what went on for longer.
const BRIEF: Duration = Duration::from_secs(12);
/// A pressure sample takes a second. If it took this long and the observers were late, the harness stood still.
const PAUSE: Duration = Duration::from_secs(3);
/// How far back to look for lasting contention.
const RECENT: Duration = Duration::from_secs(60);

/// Times in order and apart, each with the share of it that counts.
#[derive(Default)]
struct Shares {
    samples: Vec<(Span, f64)>,
    /// What counts before each sample, and then in all.
    totals: Vec<Duration>,
}

impl Shares {
    fn new(samples: impl IntoIterator<Item = (Span, f64)>) -> Self {
        let samples: Vec<_> = samples.into_iter().filter(|(_, share)| *share > 0.0).collect();
        let totals = samples.iter().scan(Duration::ZERO, |total, (span, share)| {
            *total = total.saturating_add(span.length().mul_f64(*share));
            Some(*total)
        });
        Self { totals: std::iter::once(Duration::ZERO).chain(totals).collect(), samples }
    }

    fn within(&self, span: Span) -> Duration {
        self.until(span.to).saturating_sub(self.until(span.from)).min(span.length())
    }

    fn until(&self, end: Moment) -> Duration {
        let over = self.samples.partition_point(|(sample, _)| sample.to <= end);
        let begun = self.samples.get(over).map(|(sample, share)| (end - sample.from).mul_f64(*share));
        self.totals.get(over).copied().unwrap_or_default().saturating_add(begun.unwrap_or_default())
    }

    fn index_at(&self, at: Moment) -> Option<usize> {
        let index = self.samples.partition_point(|(sample, _)| sample.to <= at);
        self.samples.get(index).filter(|(sample, _)| sample.from <= at).map(|_| index)
    }
}

pub struct HostContention<'a> {
    view: Option<View<'a>>,
    withheld: Shares,
    /// When the harness itself stood still.
    pauses: Shares,
    /// It takes a pass over all requests, and most runs never need it.
    excusable: OnceCell<Shares>,
}

/// A piece of work that a server was given.
struct Work {
    span: Span,
    server: NodeName,
    is_answered: bool,
    is_done: bool,
}

impl<'a> HostContention<'a> {
    pub fn of(view: &View<'a>) -> Self {
        Self { view: Some(*view), ..Self::of_pressure(view.records) }
    }

    /// Describes the time up to `end`, if the host starved the cluster then.
    pub fn starvation_before(end: Moment, records: &[Record]) -> Option<String> {
        Self::of_pressure(records).starvation(Span::new(end - RECENT, end))
    }

    fn of_pressure(records: &[Record]) -> Self {
        let samples = records.iter().filter_map(|record| match &record.event {
            Event::Pressure(pressure) => Some((Span::new(pressure.since, record.at), pressure)),
            _ => None,
        });
        let samples: Vec<(Span, &Pressure)> = samples.collect();
        let mut withheld: Vec<_> = samples.iter().map(|(span, pressure)| (*span, pressure.withheld())).collect();
        for (start, run) in samples.windows(SATURATED.1).enumerate() {
            let busy: f64 = run.iter().map(|(_, pressure)| pressure.used_by_run + pressure.others).sum();
            if busy >= SATURATED.0 * run.len() as f64 {
                let waiting = withheld.iter_mut().skip(start).zip(run);
                waiting.for_each(|((_, share), (_, pressure))| *share = share.max(pressure.waited.min(QUEUEING)));
            }
        }
        let pauses = samples.iter().filter(|(span, pressure)| span.length() >= PAUSE && pressure.late > 0.5);
        let pauses = Shares::new(pauses.map(|(span, pressure)| (*span, pressure.late.min(1.0))));
        Self { view: None, withheld: Shares::new(withheld), pauses, excusable: OnceCell::new() }
    }

    /// Nothing while some server answered all its work promptly. All while work was done slowly, in a queue. Else what
    /// was withheld.
    fn excusable(&self) -> &Shares {
        self.excusable.get_or_init(|| {
            let samples = &self.withheld.samples;
            let (mut is_prompt, mut moves) = (HashMap::new(), vec![false; samples.len()]);
            for work in self.view.iter().filter(|_| !samples.is_empty()).flat_map(work) {
                if let Some(index) = self.withheld.index_at(work.span.from) {
                    let is_soon = work.is_answered && work.span.length() < PROMPT;
                    *is_prompt.entry((index, work.server)).or_insert(true) &= is_soon;
                }
                self.withheld.index_at(work.span.to).into_iter().for_each(|index| moves[index] |= work.is_done);
            }
            let mut excusable = samples.clone();
            for ((_, share), _) in excusable.iter_mut().zip(moves).filter(|((_, share), m)| *m && *share >= QUEUEING) {
                *share = 1.0;
            }
            for ((index, _), _) in is_prompt.into_iter().filter(|(_, is_prompt)| *is_prompt) {
                let (span, share) = &mut excusable[index];
                // What was asked just after a pause says nothing of the pause.
                *share = self.pauses.within(*span).div_duration_f64(span.length().max(PROMPT));
            }
            Shares::new(excusable)
        })
    }

    /// How much of one wait, which is made of `parts` and has this `limit`, is not the cluster's.
    pub fn excuse(&self, parts: &[Span], limit: Duration) -> Duration {
        let sum = |shares: &Shares| parts.iter().map(|part| shares.within(*part)).sum::<Duration>();
        sum(self.excusable()).min(sum(&self.pauses).saturating_add(limit.saturating_mul(2).clamp(CAP.0, CAP.1)))
    }

    /// Whether the host may have made something fail that has no time allowed, such as one request.
    pub fn could_cause(&self, span: Span) -> bool {
        let around = Span::new(span.from - LEAD_TIME, span.to);
        let samples =
            self.withheld.samples.iter().skip(self.withheld.samples.partition_point(|(it, _)| it.to <= around.from));
        let mut frozen = samples.take_while(|(it, _)| it.from < around.to).filter(|(_, share)| *share >= FREEZE);
        // A failure makes work slow for a moment by itself, so a moment of contention beside it is not enough.
        self.excuse(&[around], around.length()) >= span.length().max(LEAD_TIME) / 2
            || (span.length() <= BRIEF && frozen.any(|(it, _)| !self.excusable().within(*it).is_zero()))
    }

    pub fn spans(&self) -> Vec<Span> {
        Span::union(self.withheld.samples.iter().map(|(span, _)| *span))
    }

    pub fn withheld(&self, span: Span) -> Duration {
        self.withheld.within(span)
    }

    /// Describes `span`, if the host withheld more of it than it gave.
    pub fn starvation(&self, span: Span) -> Option<String> {
        (self.withheld(span) > span.length() / 2).then(|| self.describe(span))
    }

    pub fn may_explain(&self, span: Span, what: &str) -> String {
        format!("{}, which may be why {what}", self.describe(Span::new(span.from - LEAD_TIME, span.to)))
    }

    fn describe(&self, span: Span) -> String {
        format!("the host withheld {} of the {} {span}", seconds(self.withheld(span)), seconds(span.length()))
    }
}

/// The observers' requests. Without Kubernetes, their puts to etcd or, if they make none, their polls of it.
fn work<'a>(view: &View<'a>) -> impl Iterator<Item = Work> + use<'a> {
    let requests = view.asked.iter().filter(|request| !request.load).map(|request| Work {
        span: request.span,
        server: request.to,
        is_answered: matches!(request.outcome, Outcome::Status(_)),
        is_done: request.outcome.is_success(),
    });
    let (records, has_requests) = (view.records, !view.asked.is_empty());
    let has_puts = !has_requests && records.iter().any(|record| matches!(record.event, Event::EtcdWrite(_)));
    let of_etcd = records.iter().filter(move |_| !has_requests).filter_map(move |record| {
        let (sent, server, is_done) = match &record.event {
            Event::EtcdWrite(put) => (put.sent, put.node, put.answer.ok().is_some()),
            Event::EtcdStatus(poll) if !has_puts => (poll.sent, poll.node, poll.answer.ok().is_some()),
            _ => return None,
        };
        Some(Work { span: Span::new(sent, record.at), server, is_answered: is_done, is_done })
    });
    requests.chain(of_etcd)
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
            Some(if (18.0..20.0).contains(&at) { 20.0 - at } else { 0.01 })
        })
    }

    /// For a second, the run itself takes all the processors.
    fn saturated(history: History, at: u32) -> History {
        let pressure = Pressure { since: moment(at.into()), waited: 0.9, used_by_run: 0.95, ..Pressure::default() };
        history.with(f64::from(at + 1), Event::Pressure(pressure))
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
        assert!(judged.inconclusive.unwrap().why.starts_with("the host withheld 2.8s of the "));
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
        assert!(judged.inconclusive.unwrap().why.contains("which may be why reads"));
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
        let with_a_lull = (200..210).fold(until(380.0).contended(0, 200, 0.75).contended(210, 400, 0.75), saturated);
        with_a_lull.judge("api-available: {maxFailed: 0}", Inconclusive);
        until(380.0).contended(0, 400, 0.2).judge("api-available", Violated);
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
        refused().contended(0, 60, 0.2).judge(rule, Violated);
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
        assert!(starved.starts_with("the host withheld 45s of the "), "{starved}");
        snapshot::pin(&starved);
        assert_eq!(describe(History::lasting(100.0).contended(0, 100, 0.4)), None);
        assert_eq!(describe(History::lasting(100.0).contended(0, 50, 0.9)), None);
    }

    #[test]
    fn an_observer_gap_on_a_starved_host_names_the_cause() {
        let judged = stalled(20.0).without(30.0, 40.0).contended(30, 40, 0.9).judge("api-available", Inconclusive);
        assert!(judged.inconclusive.unwrap().why.contains("; the host withheld"));
    }

    #[test]
    fn starvation_explains_the_exit_of_a_process_that_had_been_running_and_none_at_its_start() {
        let exits = |times: [f64; 3]| {
            let started = History::lasting(90.0).with(0.0, apiserver(false));
            times
                .into_iter()
                .fold(started, |history, at| history.with(at, apiserver(true)).with(at + 0.5, apiserver(false)))
        };
        let (late, at_once) = (exits([20.0, 40.0, 60.0]), exits([2.0, 4.0, 6.0]));
        late.clone().contended(0, 90, 0.9).judge("no-crash-loop", Inconclusive);
        late.clone().contended(61, 90, 1.0).judge("no-crash-loop", Violated);
        late.requests(BALANCER, |_, _| Some(0.01)).contended(0, 90, 0.9).judge("no-crash-loop", Violated);
        at_once.contended(0, 90, 0.9).judge("no-crash-loop", Violated);
    }

    #[test]
    fn eventually_gets_the_withheld_time_back_and_still_forgives() {
        let rule = "{api-available: {maxOutage: 1s}, window: {from: 1s}, eventually: 22s}";
        stalled(27.0).judge(rule, Violated);
        stalled(27.0).contended(0, 30, 0.3).judge(rule, Violated);
        stalled(27.0).contended(0, 30, 0.6).judge(rule, Inconclusive);
        stalled(22.5).contended(0, 30, 0.9).judge(rule, Held);
        let none_fails = "{api-available: {maxFailed: 0}, window: {from: 1s}, eventually: 40s}";
        refused().contended(0, 60, 0.9).judge(none_fails, Held);
    }

    #[test]
    fn nothing_is_excused_while_another_apiserver_answers_promptly() {
        let beside = |latency| stalled(27.0).requests(CP2, move |_, _| Some(latency)).contended(0, 60, 0.9);
        beside(0.01).judge("api-available", Violated);
        beside(0.5).judge("api-available", Inconclusive);
    }

    #[test]
    fn a_wrong_answer_is_never_excused() {
        for status in [401, 403, 404, 500] {
            let history = History::lasting(60.0).requests(BALANCER, |at, request| match at {
                20.0..27.0 if request.write.is_some() => {
                    request.outcome = Outcome::Status(status);
                    Some(0.01)
                }
                _ => Some(0.5),
            });
            history.contended(0, 60, 0.9).judge("api-available", Violated);
        }
    }

    #[test]
    fn a_host_that_is_too_small_for_the_run_explains_a_queue() {
        (15..55).fold(queueing(false), saturated).judge("api-available", Inconclusive);
        (30..38).fold(queueing(false), saturated).judge("api-available", Violated);
    }
}
