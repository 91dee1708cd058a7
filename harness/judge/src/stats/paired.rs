//! Evidence from pairs of runs, as the winnings of a bet.
//!
//! A gambler who starts with 1 and bets on a fair game ever gets to 20 with a chance of at most 5% (Ville's
//! inequality). So the evidence may be looked at after every pair, and the gate may stop whenever it likes.

use serde::Serialize;

use super::ALPHA;

/// Shares of the purse to stake on each pair, each with a purse of its own. The boldest wins soonest on a sure thing,
/// and the shyest survives noise.
const STAKES: [f64; 4] = [1.0, 0.75, 0.5, 0.25];

pub(super) const PROOF: f64 = 1.0 / ALPHA;

/// How the candidate did beside the baseline, on one seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Worse,
    Same,
    Better,
}

impl Shift {
    pub fn of_failures(baseline: bool, candidate: bool) -> Self {
        match (baseline, candidate) {
            (false, true) => Self::Worse,
            (true, false) => Self::Better,
            _ => Self::Same,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Pairs {
    pub worse: u32,
    pub same: u32,
    pub better: u32,
}

impl Pairs {
    pub fn add(&mut self, shift: Shift) {
        match shift {
            Shift::Worse => self.worse += 1,
            Shift::Same => self.same += 1,
            Shift::Better => self.better += 1,
        }
    }

    pub fn total(self) -> u32 {
        self.worse + self.same + self.better
    }

    /// Against the claim that the candidate is no worse.
    pub fn evidence_of_harm(self) -> f64 {
        Self { worse: self.better, better: self.worse, ..self }.evidence_below(0.0)
    }

    /// Against the claim that worse pairs outnumber better ones by `harm` of all pairs, or more.
    fn evidence_below(self, harm: f64) -> f64 {
        let winnings = |stake: f64| {
            let factor = |shift: f64| (1.0 + stake * (harm - shift) / (1.0 - harm)).max(0.0);
            let of = |shift, count: u32| if count == 0 { 0.0 } else { factor(shift).ln() * f64::from(count) };
            (of(1.0, self.worse) + of(0.0, self.same) + of(-1.0, self.better)).exp()
        };
        STAKES.map(winnings).iter().sum::<f64>() / STAKES.len() as f64
    }

    pub fn rule_out(self, harm: f64) -> bool {
        self.evidence_below(harm) >= PROOF
    }

    /// The smallest harm that these pairs rule out, to a hundredth. A smaller one could have been missed.
    pub fn bound(self) -> f64 {
        (0..100).map(|percent| f64::from(percent) / 100.0).find(|harm| self.rule_out(*harm)).unwrap_or(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tie_is_no_evidence_of_harm_and_narrows_what_could_be_missed() {
        let ties = |same| Pairs { same, ..Pairs::default() };
        assert_eq!(ties(30).evidence_of_harm(), 1.0);
        assert_eq!([0, 10, 11, 40].map(|same| ties(same).bound()), [1.0, 0.33, 0.3, 0.1]);
    }

    #[test]
    fn one_better_pair_does_not_wipe_out_many_worse_ones() {
        assert!(Pairs { worse: 12, same: 0, better: 1 }.evidence_of_harm() > PROOF);
        assert!(Pairs { worse: 12, same: 0, better: 12 }.evidence_of_harm() < 1.0);
    }
}
