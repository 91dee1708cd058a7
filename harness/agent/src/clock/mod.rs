//! Moves the clocks of an unmodified program. `docs/reference/faults.md` says how, and what it cannot move.

#[cfg(target_arch = "x86_64")]
mod launcher;
#[cfg(target_arch = "x86_64")]
mod vdso;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use rollproof_core::component::Component;

#[cfg(target_arch = "x86_64")]
pub use launcher::{launch, wake_threads};

const PAGE: u64 = 4096;
/// A shift file is one page. Its first byte selects one of two settings, so that a reader never sees half of one.
const SETTING_BYTES: u64 = 32;
/// A byte there likewise selects one of the two words after the first. Each is a time that all clocks have skipped.
const SKIPPED_AT: u64 = 128;

#[cfg(not(target_arch = "x86_64"))]
pub fn launch(_: &std::path::Path, _: &[String]) -> Result<std::convert::Infallible> {
    anyhow::bail!("a clock can be moved on x86-64 only")
}

#[cfg(not(target_arch = "x86_64"))]
pub fn wake_threads(_: u32) {}

/// How far a clock is ahead of the host's, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shift {
    /// At the time `since`.
    offset: i64,
    since: i64,
    /// What it gains in each 2^32.
    rate: i64,
}

pub fn nanos(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| i64::try_from(since.as_nanos()).unwrap_or(i64::MAX))
}

impl Shift {
    /// It jumps by `offset` at `since`, and then gains `gain` in each `per`.
    pub fn new(since: SystemTime, offset: i64, gain: i64, per: Duration) -> Self {
        let rate = (i128::from(gain) << 32).checked_div(per.as_nanos().cast_signed()).unwrap_or(0);
        Self { offset, since: nanos(since), rate: rate as i64 }
    }

    fn at(self, real: i64) -> i64 {
        self.offset.saturating_add(((i128::from(real - self.since) * i128::from(self.rate)) >> 32) as i64)
    }

    pub fn plus(self, other: Self) -> Self {
        let since = self.since.max(other.since);
        Self {
            offset: self.at(since).saturating_add(other.at(since)),
            since,
            rate: self.rate.saturating_add(other.rate),
        }
    }

    /// What such a clock shows at the `real` time.
    pub fn apply(self, real: SystemTime) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(nanos(real).saturating_add(self.at(nanos(real))).try_into().unwrap_or(0))
    }
}

/// The file in a node from which `component` reads its shift.
pub fn shift_path(component: Component) -> String {
    format!("/dev/shm/clock-{component}")
}

/// In place, since a running program has the file mapped.
fn write_selected(path: &str, selector: u64, stride: u64, words: &[i64]) -> Result<()> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.set_len(PAGE)?;
    let mut current = [0];
    file.read_exact_at(&mut current, selector)?;
    let (next, bytes) = (current[0] ^ 1, Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes())));
    file.write_all_at(&bytes, selector + stride * (1 + u64::from(next)))?;
    Ok(file.write_all_at(&[next], selector)?)
}

pub fn write_shift(path: &str, shift: Shift) -> Result<()> {
    write_selected(path, 0, SETTING_BYTES, &[shift.offset, shift.since, shift.rate])
}

pub fn write_skipped(path: &str, skipped: Duration) -> Result<()> {
    write_selected(path, SKIPPED_AT, 8, &[skipped.as_nanos().try_into()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jumps_and_drifts_add_up() {
        const SECOND: i64 = 1_000_000_000;
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let jump = Shift::new(at(1000), -300 * SECOND, 0, Duration::from_secs(1));
        let drift = Shift::new(at(1100), 0, 15 * SECOND, Duration::from_secs(60));
        assert_eq!(jump.apply(at(1500)), at(1200));
        assert_eq!(drift.apply(at(1500)), at(1600));
        assert_eq!(Shift::default().plus(drift).plus(jump).apply(at(1500)), at(1300));
        assert_eq!(jump.apply(at(5)), UNIX_EPOCH);
    }
}
