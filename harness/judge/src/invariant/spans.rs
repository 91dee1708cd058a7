//! Sums and differences of times. Each list of spans is in order and apart, as after [`Span::union`].

use std::time::Duration;

use rollproof_core::history::Span;

/// How much of `span` is in `spans`.
pub fn time_in(spans: &[Span], span: Span) -> Duration {
    span.among(spans).iter().map(|part| part.overlap(span)).sum()
}

/// The parts of `spans` that are not in `taken`.
pub fn without(spans: &[Span], taken: &[Span]) -> Vec<Span> {
    let mut rest = Vec::new();
    for span in spans {
        let mut from = span.from;
        for part in span.among(taken) {
            rest.push(Span::new(from, part.from));
            from = from.max(part.to);
        }
        rest.push(Span::new(from, span.to));
    }
    Span::union(rest.into_iter().filter(|span| !span.length().is_zero()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::invariant::fixture::span;

    #[test]
    fn what_is_taken_may_reach_past_either_end() {
        let taken = [span(0.0, 2.0), span(4.0, 4.0), span(5.0, 6.0), span(9.0, 12.0)];
        assert_eq!(without(&[span(1.0, 10.0)], &taken), [span(2.0, 5.0), span(6.0, 9.0)]);
        assert_eq!(time_in(&taken, span(1.0, 10.0)), Duration::from_secs(3));
    }
}
