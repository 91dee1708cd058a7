//! Latency and status codes, in buckets of time.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use rollproof_core::history::{Event, Moment, Outcome};
use rollproof_core::node::NodeName;

use crate::invariant::View;

/// A client that waits this long has an outage, even if its request succeeds in the end.
const SLOW: Duration = Duration::from_secs(1);
const NARROWEST: f64 = 0.5;
/// However long the run, the page stays small.
const MOST_BUCKETS: f64 = 1500.0;

#[derive(Serialize)]
pub struct Plots {
    /// Of each bucket, in seconds.
    width: f64,
    buckets: Vec<Bucket>,
}

#[derive(Serialize)]
struct Bucket {
    at: f64,
    /// In milliseconds.
    median: u128,
    slowest: u128,
    answers: BTreeMap<Class, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Class {
    Success,
    Slow,
    Throttled,
    Error,
    Silence,
}

fn class_of(outcome: &Outcome) -> Class {
    match outcome {
        _ if outcome.is_success() => Class::Success,
        Outcome::Status(429) => Class::Throttled,
        Outcome::Status(_) => Class::Error,
        Outcome::Unsent(_) | Outcome::Unknown(_) => Class::Silence,
    }
}

/// What the cluster's clients saw: requests through the balancer and those of the load, or else puts to etcd.
pub fn plots(view: &View) -> Plots {
    let mut samples = view.request_samples(|request| {
        (request.to == NodeName::Balancer || request.load).then(|| class_of(&request.outcome))
    });
    samples.extend(view.samples(|event| match event {
        Event::EtcdWrite(write) => Some((write.sent, write.answer.ok().map_or(Class::Error, |_| Class::Success))),
        _ => None,
    }));
    for (span, class) in &mut samples {
        if *class == Class::Success && span.length() >= SLOW {
            *class = Class::Slow;
        }
    }
    let width = (view.window.length().as_secs_f64() / MOST_BUCKETS / NARROWEST).ceil().max(1.0) * NARROWEST;
    let start = |sent: Moment| (sent.secs() / width).floor() * width;
    let buckets = samples.chunk_by(|(a, _), (b, _)| start(a.from) == start(b.from)).filter_map(|samples| {
        let mut times: Vec<_> = samples.iter().map(|(span, _)| span.length().as_millis()).collect();
        times.sort_unstable();
        let mut answers = BTreeMap::new();
        samples.iter().for_each(|(_, class)| *answers.entry(*class).or_default() += 1);
        let (median, slowest) = (*times.get(times.len() / 2)?, *times.last()?);
        Some(Bucket { at: start(samples.first()?.0.from), median, slowest, answers })
    });
    Plots { width, buckets: buckets.collect() }
}
