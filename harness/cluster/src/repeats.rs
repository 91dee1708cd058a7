//! Keeps what repeats from filling the history.

use std::collections::HashMap;
use std::time::Duration;

use rollproof_core::history::Moment;

/// Of each sort, so that a flood of one leaves room for the others.
const MOST_KEYS: usize = 1000;

/// Each pause is a second longer than the one before, so an hour of repeats takes 85 records.
#[derive(Default)]
pub struct Repeats(HashMap<u64, HashMap<u64, Seen>>);

#[derive(Default)]
struct Seen {
    count: u64,
    records: u64,
    due: Moment,
}

impl Repeats {
    /// How often `key` has come, if it is due to be recorded.
    pub fn note(&mut self, sort: u64, key: u64, now: Moment) -> Option<u64> {
        let keys = self.0.entry(sort).or_default();
        let key = if keys.len() < MOST_KEYS || keys.contains_key(&key) { key } else { 0 };
        let seen = keys.entry(key).or_default();
        seen.count += 1;
        (now >= seen.due).then(|| {
            seen.records += 1;
            seen.due = now + Duration::from_secs(seen.records);
            seen.count
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(tenths: u64) -> Moment {
        Moment::default() + Duration::from_millis(tenths * 100)
    }

    #[test]
    fn repeats_are_recorded_ever_more_seldom() {
        let mut repeats = Repeats::default();
        let counts: Vec<_> = (0..36_000).filter_map(|tenths| repeats.note(1, 1, at(tenths))).collect();
        assert_eq!((&counts[..4], counts.len()), (&[1, 11, 31, 61][..], 85));
    }

    #[test]
    fn a_flood_of_keys_is_bounded_and_leaves_other_sorts_alone() {
        let mut repeats = Repeats::default();
        assert_eq!((1..100_000).filter_map(|key| repeats.note(1, key, at(0))).count(), MOST_KEYS + 1);
        assert_eq!(repeats.note(2, 7, at(0)), Some(1));
    }
}
