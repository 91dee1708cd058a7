//! Judges `certs-valid`: every certificate that is served or presented is valid on its holder's clock, with a `margin`.

use std::time::{Duration, UNIX_EPOCH};

use rollproof_core::history::{Certificate, Certificates, Event};
use rollproof_core::text::{date, seconds};
use rollproof_scenario::invariant::{CertsValid, DAY};

use super::lifetimes::{Lifetimes, Silence};
use super::series::{Series, by_subject};
use super::{Evidence, Gap, Rule, State, View};

fn roughly(length: u64) -> String {
    if length < DAY { seconds(Duration::from_secs(length)) } else { format!("{:.1}d", length as f64 / DAY as f64) }
}

/// Such as `expires in 3.0d`.
fn describe_validity(certificate: &Certificate, now: i64) -> String {
    match certificate {
        Certificate { from, .. } if now < *from => format!("is not valid for another {}", roughly(from.abs_diff(now))),
        Certificate { to, .. } if now > *to => format!("expired {} ago", roughly(to.abs_diff(now))),
        Certificate { to, .. } => format!("expires in {}", roughly(to.abs_diff(now))),
    }
}

impl Rule for CertsValid {
    fn assess(&self, view: &View) -> Evidence {
        let readings = view.samples(|event| match event {
            Event::Certificates(reading) => Some((reading.sent, reading)),
            _ => None,
        });
        let (lifetimes, series) = (Lifetimes::of(view), Series::within(self.within.0, Certificates::PERIOD));
        let planned = lifetimes.processes.keys().copied().filter(|slot| slot.component.product().is_some());
        let samples = readings.iter().map(|(span, reading)| (*span, (reading.slot, state(self, reading))));
        let timelines = by_subject(planned, samples).into_iter().map(|(slot, samples)| {
            let timeline = series.timeline(format!("the certificates of {slot}"), view, &samples);
            lifetimes.follow(timeline, slot, Silence::Downtime, view)
        });
        let all = readings
            .iter()
            .flat_map(|(_, reading)| reading.found.iter().map(move |certificate| (reading, certificate)));
        let summary = match all.min_by_key(|(reading, certificate)| certificate.to.saturating_sub(reading.now)) {
            Some((Certificates { slot, now, .. }, first)) => format!(
                "first to expire: {} of {slot} {}, at {}; {} needed",
                first.name,
                describe_validity(first, *now),
                date(UNIX_EPOCH + Duration::from_secs(first.to.clamp(0, 1 << 40).cast_unsigned())),
                roughly(self.margin.0.as_secs())
            ),
            None => "no certificate was read".to_owned(),
        };
        Evidence { summary, ..Evidence::of_longest("lapse", timelines.collect(), self.within.0) }
    }
}

fn state(settings: &CertsValid, Certificates { slot, now, found, error, .. }: &Certificates) -> State {
    let needed = now.saturating_add_unsigned(settings.margin.0.as_secs());
    let mut short: Vec<_> =
        found.iter().filter(|certificate| *now < certificate.from || certificate.to < needed).collect();
    short.sort_by_key(|certificate| certificate.to);
    let each: Vec<_> = short
        .iter()
        .map(|certificate| format!("{} {}", certificate.name, describe_validity(certificate, *now)))
        .collect();
    match error {
        _ if !each.is_empty() => State::wrong(format!("{}: {}", slot.component, each.join("; ")), Some(*slot)),
        None if !found.is_empty() => State::Good,
        _ => State::Unknown(Gap::NoAnswer),
    }
}

#[cfg(test)]
mod tests {
    use rollproof_core::component::Component;
    use rollproof_core::node::Slot;

    use super::*;
    use crate::invariant::Verdict::*;
    use crate::invariant::fixture::{CP1, History};

    /// One certificate lasts from day 10 to day 375, and another longer.
    fn history(day: impl Fn(f64) -> Option<i64>) -> History {
        let lasting = |name: &str, days: i64| Certificate { name: name.into(), from: 10 * 86_400, to: days * 86_400 };
        History::lasting(60.0).polls(|at, sent| {
            let found = day(at).map(|_| vec![lasting("ca", 3650), lasting("loopback", 375)]).unwrap_or_default();
            let error = found.is_empty().then(|| "refused".into());
            let (slot, now) = (Slot::new(CP1, Component::Apiserver), day(at).unwrap_or(0) * 86_400);
            Some(Event::Certificates(Certificates { sent, slot, now, found, error }))
        })
    }

    #[test]
    fn each_must_be_valid_with_the_margin() {
        let summary = history(|_| Some(367)).judge("certs-valid", Held).summary;
        assert!(summary.contains("loopback of kube-apiserver on cp-1 expires in 8.0d"), "{summary}");
        history(|_| Some(369)).judge("certs-valid", Violated);
        history(|_| Some(369)).judge("certs-valid: {margin: 1d}", Held);
        let early = history(|at| Some(if at < 30.0 { 20 } else { 9 })).judge("certs-valid", Violated);
        assert!(early.violations[0].what.contains("not valid for another 1.0d"));
        history(|at| (at < 59.0).then_some(20)).judge("certs-valid", Inconclusive);
        history(|at| (at < 30.0).then_some(20)).judge("certs-valid", Inconclusive);
    }
}
