//! The gate's decision, over all the questions that it asks of each scenario.

use indexmap::IndexMap;
use serde::Serialize;

use super::paired::THRESHOLD;
use super::{Pairs, Shift};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    /// Is the run as a whole violated more often?
    Verdict,
    /// Does the run more often stop short of a verdict?
    NoVerdict,
    /// Is this invariant violated more often?
    Failure(String),
    /// Is the time that this invariant measures longer?
    Measure(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    NoRegression,
    Regressed,
    CannotTell,
}

/// One scenario's pairs.
#[derive(Clone, Debug)]
pub struct SequentialTest {
    /// Each with its share of alpha. The shares are fixed before the first pair, and that is why asking many
    /// questions raises no more false alarms than asking one.
    questions: IndexMap<Question, (f64, Pairs)>,
    margin: f64,
}

impl SequentialTest {
    /// A scenario is clear once a rise of `margin` in any failure rate is ruled out.
    pub fn new(invariants: &[String], margin: f64) -> Self {
        let each = 1.0 / invariants.len().max(1) as f64;
        let of_invariant = |name: &String| {
            [(Question::Failure(name.clone()), 0.2 * each), (Question::Measure(name.clone()), 0.15 * each)]
        };
        let shares = [(Question::Verdict, 0.5), (Question::NoVerdict, 0.15)]
            .into_iter()
            .chain(invariants.iter().flat_map(of_invariant));
        Self { questions: shares.map(|(question, share)| (question, (share, Pairs::default()))).collect(), margin }
    }

    pub fn add(&mut self, question: &Question, shift: Shift) {
        if let Some((_, pairs)) = self.questions.get_mut(question) {
            pairs.add(shift);
        }
    }

    /// For a question that no run can answer.
    pub fn withdraw(&mut self, question: &Question) {
        self.questions.shift_remove(question);
    }

    /// Not every invariant measures a time.
    pub fn questions(&self) -> impl Iterator<Item = (&Question, Pairs)> {
        let all = self.questions.iter().map(|(question, (_, pairs))| (question, *pairs));
        all.filter(|(question, pairs)| pairs.total() > 0 || !matches!(question, Question::Measure(_)))
    }

    /// Times scatter more than verdicts do, so they get a wider margin.
    pub fn is_settled(&self, question: &Question, pairs: Pairs) -> bool {
        let is_time = matches!(question, Question::Measure(_));
        pairs.rule_out(if is_time { 1.0 - (1.0 - self.margin).powi(2) } else { self.margin })
    }

    pub fn is_clear(&self) -> bool {
        self.questions().all(|(question, pairs)| self.is_settled(question, pairs))
    }

    /// Whether these pairs would be significant, had their question been the only one.
    pub fn is_significant_alone(pairs: Pairs) -> bool {
        pairs.evidence_of_harm() >= THRESHOLD
    }

    pub fn decide<'a>(tests: impl Iterator<Item = &'a Self> + Clone) -> Decision {
        let questions = tests.clone().flat_map(|test| test.questions.values());
        let e_value: f64 = questions.map(|(share, pairs)| share * pairs.evidence_of_harm()).sum();
        if e_value / tests.clone().count() as f64 >= THRESHOLD {
            Decision::Regressed
        } else if tests.into_iter().all(Self::is_clear) {
            Decision::NoRegression
        } else {
            Decision::CannotTell
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::stats::percent;

    const GATES: u32 = 1000;
    const INVARIANTS: usize = 9;

    /// The share of gates that end in each decision, and their median number of pairs. The first `flaky` invariants
    /// fail at each side's rate, apart from each other, and each time is worse or better in `scatter` of the pairs.
    fn simulate(rates: [f64; 2], flaky: usize, scatter: f64, margin: f64, budget: u32) -> ([f64; 3], u32) {
        let names: Vec<_> = (0..INVARIANTS).map(|number| number.to_string()).collect();
        let mut random = StdRng::seed_from_u64(7);
        let mut gate = || {
            let mut test = SequentialTest::new(&names, margin);
            for pair in 1..=budget {
                let mut any = [false; 2];
                for (number, name) in names.iter().enumerate() {
                    let failed = rates.map(|rate| number < flaky && random.random_bool(rate));
                    any = [any[0] || failed[0], any[1] || failed[1]];
                    test.add(&Question::Failure(name.clone()), Shift::of_failures(failed[0], failed[1]));
                    let (differs, is_worse) = (random.random_bool(scatter), random.random_bool(0.5));
                    let shift = Shift::of_failures(differs && !is_worse, differs && is_worse);
                    test.add(&Question::Measure(name.clone()), shift);
                }
                test.add(&Question::Verdict, Shift::of_failures(any[0], any[1]));
                test.add(&Question::NoVerdict, Shift::Same);
                match SequentialTest::decide([&test].into_iter()) {
                    Decision::CannotTell => {}
                    decision => return (decision, pair),
                }
            }
            (Decision::CannotTell, budget)
        };
        let mut ends: Vec<_> = (0..GATES).map(|_| gate()).collect();
        ends.sort_by_key(|(_, pairs)| *pairs);
        let share = |wanted| ends.iter().filter(|(decision, _)| *decision == wanted).count() as f64 / f64::from(GATES);
        ([Decision::Regressed, Decision::NoRegression, Decision::CannotTell].map(share), ends[ends.len() / 2].1)
    }

    /// Ville's inequality bounds the false alarms only if the stake is not exceeded.
    #[test]
    fn the_shares_of_alpha_add_up_to_one() {
        let test = SequentialTest::new(&["a".into(), "b".into()], 0.3);
        assert!((test.questions.values().map(|(share, _)| share).sum::<f64>() - 1.0).abs() < 1e-9);
    }

    /// With a margin so fine that it never stops looking.
    #[test]
    fn equal_sides_are_called_regressed_at_most_one_time_in_twenty() {
        for rate in [0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5] {
            for flaky in [1, INVARIANTS] {
                let ([regressed, ..], _) = simulate([rate; 2], flaky, rate, 0.001, 60);
                println!("{flaky} flaky at {rate}: {regressed}");
                assert!(regressed <= 0.05, "{regressed} at {rate}");
            }
        }
    }

    #[test]
    fn a_rise_as_large_as_the_margin_is_cleared_at_most_one_time_in_twenty() {
        for baseline in [0.0, 0.2, 0.5] {
            let ([_, cleared, _], _) = simulate([baseline, baseline + 0.3], 1, 0.0, 0.3, 60);
            assert!(cleared <= 0.05, "{cleared} from {baseline}");
        }
    }

    #[test]
    fn the_manual_has_the_power() {
        let row = |rates: [f64; 2]| {
            let (shares, pairs) = simulate(rates, 1, 0.0, 0.3, 40);
            let cells = rates.map(percent).into_iter();
            let cells = cells.chain(shares.map(|share| format!("{:.1}%", share * 100.0)));
            format!("| {} | {pairs} |\n", cells.collect::<Vec<_>>().join(" | "))
        };
        let sides = [[0., 0.], [0.1, 0.1], [0.5, 0.5], [0., 0.1], [0., 0.3], [0., 0.5], [0., 1.], [0.2, 0.7], [1., 0.]];
        let table = sides.map(row).concat();
        assert!(
            include_str!("../../../../docs/guides/gate.md").contains(&table),
            "paste this into docs/guides/gate.md:\n{table}"
        );
    }
}
