//! Times on the run's clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Microseconds since the run began. Written as seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(u64);

impl Moment {
    pub fn from_secs(seconds: f64) -> Self {
        Self((seconds * 1e6).round() as u64)
    }

    pub fn secs(self) -> f64 {
        self.0 as f64 / 1e6
    }

    pub fn whole_secs(self) -> u64 {
        self.0 / 1_000_000
    }
}

fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

/// Zero if the other moment is the later one.
impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.1}s", self.secs()))
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.secs())
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        f64::deserialize(deserializer).map(Self::from_secs)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub from: Moment,
    pub to: Moment,
}

impl Span {
    pub fn new(from: Moment, to: Moment) -> Self {
        Self { from, to: to.max(from) }
    }

    pub fn instant(at: Moment) -> Self {
        Self::new(at, at)
    }

    pub fn length(self) -> Duration {
        self.to - self.from
    }

    pub fn contains(self, moment: Moment) -> bool {
        self.from <= moment && moment <= self.to
    }

    /// How long both last.
    pub fn overlap(self, other: Self) -> Duration {
        self.to.min(other.to) - self.from.max(other.from)
    }

    /// Those of `spans` that overlap or touch it. They must be in order and apart, as after [`Self::union`].
    pub fn among(self, spans: &[Self]) -> &[Self] {
        let later = &spans[spans.partition_point(|span| span.to < self.from)..];
        &later[..later.partition_point(|span| span.from <= self.to)]
    }

    /// Joins spans that overlap or touch.
    pub fn union(spans: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut spans: Vec<_> = spans.into_iter().collect();
        spans.sort();
        spans.dedup_by(|next, joined| {
            let touches = next.from <= joined.to;
            if touches {
                joined.to = joined.to.max(next.to);
            }
            touches
        });
        spans
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.from == self.to {
            write!(f, "at {}", self.from)
        } else {
            write!(f, "from {} to {}", self.from, self.to)
        }
    }
}
