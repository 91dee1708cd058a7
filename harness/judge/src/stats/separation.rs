//! Which drawn values tell failing runs from passing ones.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use statrs::distribution::{DiscreteCDF, Hypergeometric};

use rollproof_core::value::{Period, Share};

use super::{ALPHA, Rate};

/// The rule on one drawn value that sorts the runs best.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Separation {
    pub place: String,
    /// Such as `at least 12s`, or `cp-2`.
    pub rule: String,
    /// Failures among the runs that meet the rule, and among the rest.
    pub inside: Rate,
    pub outside: Rate,
    /// The chance of so clean a split by accident, allowing for every rule and every place that was tried.
    pub chance: f64,
    pub is_proved: bool,
}

/// `runs` has each run's draws, and whether it failed. The best comes first.
pub fn separations(runs: &[(&IndexMap<String, String>, bool)]) -> Vec<Separation> {
    let mut places = IndexMap::<&str, Vec<(&str, bool)>>::new();
    for (draws, failed) in runs {
        draws.iter().for_each(|(place, value)| places.entry(place).or_default().push((value, *failed)));
    }
    let mut found: Vec<_> = places.iter().filter_map(|(place, samples)| best_rule(place, samples)).collect();
    let tried = found.len() as f64;
    for separation in &mut found {
        separation.chance = (separation.chance * tried).min(1.0);
        separation.is_proved = separation.chance <= ALPHA;
    }
    found.sort_by(|a, b| a.chance.total_cmp(&b.chance));
    found
}

fn magnitude(value: &str) -> Option<f64> {
    let period = || value.parse::<Period>().ok().map(|period| period.0.as_secs_f64());
    let share = || value.parse::<Share>().ok().map(|share| f64::from(share.parts()));
    // `1.30` is a version more often than a number.
    value.parse::<i64>().ok().map(|number| number as f64).or_else(period).or_else(share)
}

/// Each rule, with the samples that meet it.
fn rules(samples: &[(&str, bool)]) -> Vec<(String, Vec<bool>)> {
    let values = BTreeSet::from_iter(samples.iter().map(|(value, _)| *value));
    let sizes: Option<Vec<_>> = samples.iter().map(|(value, _)| magnitude(value)).collect();
    let of_value = |value: &str| match sizes.as_ref().zip(magnitude(value)) {
        Some((sizes, size)) => vec![
            (format!("at least {value}"), sizes.iter().map(|other| *other >= size).collect()),
            (format!("at most {value}"), sizes.iter().map(|other| *other <= size).collect()),
        ],
        None => vec![(value.to_owned(), samples.iter().map(|(other, _)| *other == value).collect())],
    };
    let all = values.into_iter().flat_map(of_value);
    all.filter(|(_, meets): &(_, Vec<_>)| meets.contains(&false)).collect()
}

fn best_rule(place: &str, samples: &[(&str, bool)]) -> Option<Separation> {
    let failures = samples.iter().filter(|(_, failed)| *failed).count();
    if failures == 0 || failures == samples.len() {
        return None;
    }
    // Fisher's exact test: the chance that `failed` or more of `size` runs fail, if the rule has no bearing.
    let p_value = |size: usize, failed: usize| {
        let distribution = Hypergeometric::new(samples.len() as u64, failures as u64, size as u64).ok();
        distribution.zip(failed.checked_sub(1)).map_or(1.0, |(distribution, fewer)| distribution.sf(fewer as u64))
    };
    let tally = |(rule, meets): (String, Vec<bool>)| {
        let inside = || samples.iter().zip(&meets).filter(|(_, meets)| **meets);
        (rule, inside().count(), inside().filter(|((_, failed), _)| *failed).count())
    };
    let tallies: Vec<_> = rules(samples).into_iter().map(tally).collect();
    let scored = tallies.iter().map(|(rule, size, failed)| (p_value(*size, *failed), rule, *size, *failed));
    let (best, rule, size, failed) = scored.min_by(|a, b| a.0.total_cmp(&b.0))?;
    // A rule adds only the chance that it would have looked as good, and most cannot at all.
    let as_good = |size: usize| {
        (1..=size.min(failures)).map(|failed| p_value(size, failed)).find(|chance| *chance <= best * (1.0 + 1e-9))
    };
    Some(Separation {
        place: place.to_owned(),
        rule: rule.clone(),
        inside: Rate::new(failed, size),
        outside: Rate::new(failures - failed, samples.len() - size),
        chance: tallies.iter().filter_map(|(_, size, _)| as_good(*size)).sum(),
        is_proved: false,
    })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn hunt(runs: u64, mut fails: impl FnMut(u64, u64) -> bool) -> Vec<Separation> {
        let draws = |run: u64| {
            let draws = [("gap", format!("{}s", run * 2)), ("node", format!("cp-{}", run % 3 + 1))];
            (IndexMap::from(draws.map(|(place, value)| (place.to_owned(), value))), fails(run * 2, run % 3 + 1))
        };
        let runs: Vec<_> = (0..runs).map(draws).collect();
        separations(&runs.iter().map(|(draws, failed)| (draws, *failed)).collect::<Vec<_>>())
    }

    #[test]
    fn a_threshold_and_a_choice_are_named_and_a_bystander_is_not() {
        let proved = |found: Vec<Separation>| {
            found
                .iter()
                .filter(|separation| separation.is_proved)
                .map(|separation| format!("{} {}", separation.place, separation.rule))
                .collect::<Vec<_>>()
        };
        assert_eq!(proved(hunt(12, |gap, _| gap > 11)), ["gap at least 12s"]);
        assert_eq!(proved(hunt(12, |gap, _| gap < 9)), ["gap at most 8s"]);
        assert_eq!(proved(hunt(12, |_, node| node == 2)), ["node cp-2"]);
        assert!(proved(hunt(4, |gap, _| gap > 3)).is_empty());
        assert!(hunt(12, |_, _| true).is_empty());
    }

    #[test]
    fn failures_by_pure_chance_are_seldom_blamed_on_a_draw() {
        let mut random = StdRng::seed_from_u64(7);
        let blamed =
            (0..400).filter(|_| hunt(20, |_, _| random.random_bool(0.4)).iter().any(|separation| separation.is_proved));
        assert!(blamed.count() <= 20);
    }
}
