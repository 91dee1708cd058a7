//! How often something happens, and how sure that is.

use std::fmt;

use serde::Serialize;
use statrs::distribution::{Beta, ContinuousCDF};

use super::ALPHA;

/// With Clopper and Pearson's 95% interval, which is valid for a handful of runs too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rate {
    pub count: usize,
    pub of: usize,
    pub low: f64,
    pub high: f64,
}

impl Rate {
    pub fn new(count: usize, of: usize) -> Self {
        let (hits, misses) = (count as f64, of.saturating_sub(count) as f64);
        // A shape of zero is refused, and that is where the interval ends at 0 or 1.
        let quantile = |a, b, level| Beta::new(a, b).ok().map(|beta| beta.inverse_cdf(level));
        let low = quantile(hits, misses + 1.0, ALPHA / 2.0).unwrap_or(0.0);
        let high = quantile(hits + 1.0, misses, 1.0 - ALPHA / 2.0).unwrap_or(1.0);
        Self { count, of, low, high }
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} ({} to {})", self.count, self.of, percent(self.low), percent(self.high))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_agree_with_the_tables() {
        let shown = [(0, 10), (3, 10), (10, 10), (0, 0)].map(|(count, of)| Rate::new(count, of).to_string());
        assert_eq!(
            shown,
            ["0 of 10 (0% to 31%)", "3 of 10 (7% to 65%)", "10 of 10 (69% to 100%)", "0 of 0 (0% to 100%)"]
        );
    }
}
