//! The lines of a log around a moment.

use rollproof_core::history::{Event, Moment, Record};
use rollproof_core::node::Slot;
use rollproof_core::text::printable;

const LINES_BEFORE: usize = 8;
const LINES_AFTER: usize = 24;
const LONGEST_LINE: usize = 600;

#[derive(Debug, Default, PartialEq)]
pub struct Excerpt {
    pub before: Vec<String>,
    pub after: Vec<String>,
}

/// How many bytes the log of `slot` had at `moment`.
pub fn log_length_at(records: &[Record], slot: Slot, moment: Moment) -> u64 {
    // On k3s, each component's log is another name for one file.
    let is_meant = |other: &Slot| other.node == slot.node && other.component.contains(slot.component);
    let earlier = records.iter().rev().filter(|record| record.at <= moment);
    let mut ends = earlier.flat_map(|record| match &record.event {
        Event::LogEnds(ends) => &ends[..],
        _ => &[],
    });
    ends.find(|(other, _)| is_meant(other)).map_or(0, |(_, length)| *length)
}

impl Excerpt {
    /// How many bytes on either side are worth reading.
    pub const REACH: u64 = 64 << 10;

    pub fn new(before: &[u8], after: &[u8]) -> Self {
        let lines = |bytes| -> Vec<_> {
            let shorten = |line: &str| printable(&line.chars().take(LONGEST_LINE).collect::<String>());
            String::from_utf8_lossy(bytes).lines().map(shorten).collect()
        };
        let (mut before, mut after) = (lines(before), lines(after));
        before.drain(..before.len().saturating_sub(LINES_BEFORE));
        after.truncate(LINES_AFTER);
        Self { before, after }
    }
}
