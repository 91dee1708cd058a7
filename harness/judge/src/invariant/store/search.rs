//! The search for a linearization: an order of concurrent operations that agrees with real time and with a model.
//!
//! This is Wing and Gong's backtracking, with Lowe's memo of the configurations that have been reached before.

use std::collections::{BTreeSet, HashSet};
use std::hash::Hash;

/// Takes effect at one instant from `from` to `to`, both included. `to` is not before `from`.
pub struct Operation<T, E> {
    pub from: T,
    pub to: T,
    /// Of two that have one, the lower comes first. Without that, many slow answers make the search exponential.
    pub turn: Option<i64>,
    pub effect: E,
}

/// The operations that have their place in the order, by their rank among the starts.
///
/// It is kept as a bound with holes, so that its size goes with the concurrency and not with the history's length.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Placed {
    /// One more than the highest that is placed.
    bound: usize,
    /// Those below the bound that are not. Sorted.
    holes: Vec<usize>,
}

impl Placed {
    fn with(&self, rank: usize) -> Self {
        let holes = self.holes.iter().copied().filter(|hole| *hole != rank).chain(self.bound..rank).collect();
        Self { bound: self.bound.max(rank + 1), holes }
    }

    /// The lowest rank, from `rank` on, that is not placed.
    fn first_missing_from(&self, rank: usize) -> usize {
        self.holes.iter().copied().find(|hole| *hole >= rank).unwrap_or(self.bound.max(rank))
    }
}

/// Whether `operations` have an order in which `apply` accepts each, starting from `initial`.
///
/// `None` if it takes `budget` calls of `apply` and has found none.
pub fn is_linearizable<T: Copy + Ord, E, S: Clone + Eq + Hash>(
    mut operations: Vec<Operation<T, E>>,
    initial: S,
    mut apply: impl FnMut(&S, &E) -> Option<S>,
    mut budget: usize,
) -> Option<bool> {
    operations.sort_by_key(|operation| operation.from);
    // The ends of those that are not placed. Nothing that starts after the first of them can come next.
    let mut ends: BTreeSet<_> = operations.iter().enumerate().map(|(rank, operation)| (operation.to, rank)).collect();
    let turn_of = |rank: usize| Some((operations.get(rank)?.turn?, rank));
    let mut turns: BTreeSet<_> = (0..operations.len()).filter_map(turn_of).collect();
    let (mut placed, mut state, mut untried) = (Placed::default(), initial, 0);
    let (mut reached, mut trail) = (HashSet::new(), Vec::new());
    while let Some(&(first_end, _)) = ends.first() {
        if budget == 0 {
            return None;
        }
        let rank = placed.first_missing_from(untried);
        if let Some(operation) = operations.get(rank).filter(|operation| operation.from <= first_end) {
            (budget, untried) = (budget - 1, rank + 1);
            if operation.turn.zip(turns.first()).is_some_and(|(turn, (lowest, _))| turn > *lowest) {
                continue;
            }
            let next = apply(&state, &operation.effect).map(|state| (placed.with(rank), state));
            if let Some(next) = next.filter(|next| reached.insert(next.clone())) {
                ends.remove(&(operation.to, rank));
                turn_of(rank).iter().for_each(|turn| _ = turns.remove(turn));
                trail.push((operation.to, rank, placed, state));
                ((placed, state), untried) = (next, 0);
            }
        } else {
            let Some((end, rank, placed_before, state_before)) = trail.pop() else { return Some(false) };
            ends.insert((end, rank));
            turns.extend(turn_of(rank));
            (placed, state, untried) = (placed_before, state_before, rank + 1);
        }
    }
    Some(true)
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// What a register must hold before, and what it holds after: a read, a write, or a compare-and-swap.
    type Effect = (Option<u8>, Option<u8>);

    fn apply(value: &u8, (before, after): &Effect) -> Option<u8> {
        before.is_none_or(|before| before == *value).then_some(after.unwrap_or(*value))
    }

    fn some_order_is_legal(rest: &[&Operation<u32, Effect>], value: u8) -> bool {
        rest.is_empty()
            || (0..rest.len()).any(|index| {
                let mut others = rest.to_vec();
                let first = others.remove(index);
                others.iter().all(|other| other.to >= first.from)
                    && apply(&value, &first.effect).is_some_and(|value| some_order_is_legal(&others, value))
            })
    }

    fn operation(random: &mut StdRng) -> Operation<u32, Effect> {
        let (from, before, after) = (random.random_range(0..8), random.random_range(0..3), random.random_range(0..3));
        match random.random_range(0..5) {
            0 => Operation { from, to: u32::MAX, turn: None, effect: (None, Some(after)) },
            kind => {
                let effect = ((kind > 2).then_some(before), (kind < 4).then_some(after));
                Operation { from, to: from + random.random_range(0..4), turn: None, effect }
            }
        }
    }

    #[test]
    fn it_agrees_with_trying_every_order() {
        let mut legal = 0;
        for seed in 0..2000 {
            let mut random = StdRng::seed_from_u64(seed);
            let operations: Vec<_> = (0..seed % 8).map(|_| operation(&mut random)).collect();
            let expected = some_order_is_legal(&Vec::from_iter(&operations), 0);
            assert_eq!(is_linearizable(operations, 0, apply, usize::MAX), Some(expected), "seed {seed}");
            legal += usize::from(expected);
        }
        assert!((400..1600).contains(&legal), "{legal} of 2000 are legal");
    }

    #[test]
    fn it_gives_up_at_its_budget_and_does_not_try_a_configuration_twice() {
        let search = |budget| {
            let writes = (0..10).map(|_| Operation { from: 0, to: 1, turn: None, effect: (None, Some(1)) });
            let stale_read = Operation { from: 2, to: 3, turn: None, effect: (Some(0), None) };
            is_linearizable(writes.chain([stale_read]).collect(), 0, apply, budget)
        };
        assert_eq!(search(100), None);
        assert_eq!(search(10_000), Some(false));
    }

    #[test]
    fn operations_that_all_overlap_are_taken_in_their_turns() {
        let search = |turn: fn(u8) -> Option<i64>| {
            let write = |value: u8| Operation { from: 0, to: 1, turn: turn(value), effect: value };
            is_linearizable((1..=40).rev().map(write).collect(), 0, |last, next| (next > last).then_some(*next), 2000)
        };
        assert_eq!((search(|_| None), search(|value| Some(value.into()))), (None, Some(true)));
    }

    #[test]
    fn a_long_history_needs_no_deep_stack() {
        let writes = (0..50_000).map(|at| Operation { from: at, to: at + 1, turn: None, effect: (None, Some(1)) });
        assert_eq!(is_linearizable(writes.collect(), 0, apply, 50_000), Some(true));
    }
}
