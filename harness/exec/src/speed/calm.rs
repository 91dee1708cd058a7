//! Whether time may skip: nothing is going on that takes real time, and the cluster has caught up with the last skip.

use std::collections::HashMap;
use std::time::Duration;

use rollproof_core::history::{Connection, Event, MemberRole, Moment, Record, Records, Span};
use rollproof_core::node::NodeName;

/// For etcd's election, the balancer's checks, a supervisor's backoff and a container's start.
const AFTER_A_FAILURE: Duration = Duration::from_secs(5);
/// Until TCP has sent its first keepalive on a connection that a fault has cut.
const AFTER_A_FAULT: Duration = Duration::from_secs(35);
/// Three rounds of the observers' requests.
const OLDEST_ANSWER: Duration = Duration::from_millis(600);
/// Of a lease's duration. The defaults renew after 2 s of 15, and give up after 10.
const OLDEST_RENEWAL: f64 = 4.0 / 15.0;
/// Short of the share at which a host counts as too small for its run.
const BUSIEST: f64 = 0.85;

#[derive(Default)]
pub struct Calm {
    events_seen: usize,
    requests_seen: usize,
    not_before: Moment,
    /// When each client last sent a request that has succeeded.
    answered: HashMap<(NodeName, Connection, bool), Moment>,
    /// Of each lease that is held: its last renewal, and from when the next is overdue until it has run out.
    leases: HashMap<String, (i64, Span)>,
    /// The logarithm of [`Self::slowdown`].
    strain: f64,
}

impl Calm {
    pub fn take_in(&mut self, records: &Records) {
        let events = records.events.iter().skip(std::mem::replace(&mut self.events_seen, records.events.len()));
        events.for_each(|record| self.take_event(record));
        let requests = records.requests.iter().skip(std::mem::replace(&mut self.requests_seen, records.requests.len()));
        for request in requests {
            let answered = self.answered.entry((request.to, request.connection, request.writes)).or_default();
            if request.outcome.is_success() {
                *answered = request.span.from.max(*answered);
            } else {
                self.not_before = self.not_before.max(request.span.to + AFTER_A_FAILURE);
            }
        }
    }

    fn take_event(&mut self, Record { at, event }: &Record) {
        let mut hold = |length| self.not_before = self.not_before.max(*at + length);
        match event {
            Event::FaultBegan { .. } | Event::FaultHealed { .. } => hold(AFTER_A_FAULT),
            Event::ProcessStarted { .. } | Event::ProcessExited { .. } | Event::StepEnded { .. } => {
                hold(AFTER_A_FAILURE)
            }
            Event::EtcdStatus(status) if status.answer.ok().is_none_or(|it| it.role == MemberRole::Leaderless) => {
                hold(AFTER_A_FAILURE);
            }
            Event::Leases(leases) => {
                for lease in leases.answer.ok().into_iter().flatten().filter(|lease| lease.holder.is_some()) {
                    let length = Duration::from_secs(lease.seconds.into());
                    let due = Span::new(leases.sent + length.mul_f64(OLDEST_RENEWAL), leases.sent + length);
                    let known = self.leases.entry(lease.name.to_string()).or_insert((lease.renewed, due));
                    *known = if lease.renewed > known.0 { (lease.renewed, due) } else { *known };
                }
            }
            Event::Pressure(pressure) => {
                let is_strained = pressure.withheld() > 0.0 || pressure.used_by_run + pressure.others > BUSIEST;
                self.strain = (self.strain + if is_strained { 0.15 } else { -0.15 }).clamp(0.0, 3.0);
            }
            _ => {}
        }
    }

    /// A server that is not among `servers` has been deleted.
    pub fn has_caught_up(&self, now: Moment, servers: &[NodeName]) -> bool {
        let mut clients = self.answered.iter().filter(|((server, ..), _)| servers.contains(server)).peekable();
        now >= self.not_before
            && clients.peek().is_some()
            && clients.all(|(_, sent)| now - *sent <= OLDEST_ANSWER)
            && self.leases.values().all(|(_, overdue)| !overdue.contains(now))
    }

    /// By how much to lengthen the pause between two skips, so that the host keeps some room.
    pub fn slowdown(&self) -> f64 {
        self.strain.exp()
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::history::{Answer, Lease, Leases, Outcome, Pressure, Request};

    use super::*;

    const SERVER: NodeName = NodeName::Balancer;

    fn request(at: f64, status: u16) -> (f64, Event) {
        let (sent, outcome, connection) = (Moment::from_secs(at), Outcome::Status(status), Connection::New);
        let (write, served_by, resent) = Default::default();
        (at, Event::Request(Request { sent, to: SERVER, connection, write, served_by, resent, load: false, outcome }))
    }

    fn lease(at: f64, renewed: i64) -> (f64, Event) {
        let lease =
            Lease { name: "a".into(), holder: Some("b".into()), renewed, seconds: 15, lock: Default::default() };
        (at, Event::Leases(Leases { sent: Moment::from_secs(at), answer: Answer::Ok(vec![lease]) }))
    }

    fn calm(events: &[(f64, Event)]) -> Calm {
        let record = |(at, event): &(f64, Event)| Record { at: Moment::from_secs(*at), event: event.clone() };
        let mut calm = Calm::default();
        calm.take_in(&events.iter().map(record).collect());
        calm
    }

    #[test]
    fn time_skips_only_while_requests_are_answered_and_leases_renewed() {
        let skips = |events: &[(f64, Event)]| calm(events).has_caught_up(Moment::from_secs(10.0), &[SERVER]);
        assert!(skips(&[request(1.0, 500), lease(5.0, 1), lease(7.0, 2), request(9.8, 200)]));
        assert!(!skips(&[]) && !skips(&[request(9.0, 200)]));
        assert!(!skips(&[request(6.0, 500), request(9.8, 200)]));
        assert!(!skips(&[lease(5.0, 1), lease(9.0, 1), request(9.8, 200)]));
        let abandoned = calm(&[lease(1.0, 1), lease(19.0, 1), request(19.8, 200)]);
        assert!(abandoned.has_caught_up(Moment::from_secs(20.0), &[SERVER]));
        assert!(!skips(&[(1.0, Event::FaultHealed { step: "1".into(), error: None }), request(9.8, 200)]));
    }

    #[test]
    fn a_busy_host_slows_time_down_until_it_has_room_again() {
        let busy = |used_by_run| (1.0, Event::Pressure(Pressure { used_by_run, ..Pressure::default() }));
        assert!(calm(&[busy(0.95), busy(0.95)]).slowdown() > calm(&[busy(0.95)]).slowdown());
        assert_eq!(calm(&[busy(0.95), busy(0.5), busy(0.5)]).slowdown(), 1.0);
    }
}
