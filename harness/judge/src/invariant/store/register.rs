//! One key of etcd as a sequential object, and the search for an order of its operations.
//!
//! A write of unknown outcome is not searched for. It joins a set on which a later observation can draw, which keeps a
//! long outage from making the search exponential.

use rollproof_core::history::{Claim, Comparison, KvOp, Moment};

use super::calls::Call;
use super::search::{Operation, is_linearizable};

/// The search may try this many steps for each operation. A count, and not a time, so that a verdict is repeatable.
const STEPS_FOR_AN_OPERATION: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Cell<'a> {
    value: &'a str,
    /// Not known of a write that got no answer.
    modified: Option<i64>,
    /// It may go with its lease at any time.
    may_expire: bool,
}

/// `None` is a key that does not exist.
type Content<'a> = Option<Cell<'a>>;

#[derive(Clone, Debug)]
enum Fact<'a> {
    Compares(&'a Claim, bool),
    Reads(Content<'a>),
    Writes(Content<'a>),
    MayWrite(Content<'a>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct State<'a> {
    /// `None` until it is first written or read.
    now: Option<Content<'a>>,
    /// Sorted.
    maybe: Vec<Content<'a>>,
    revision: i64,
}

fn can_give(content: Content, claim: &Claim, outcome: bool) -> bool {
    let is = |content: Content| match (claim, content) {
        (Claim::Value(value), _) => content.is_some_and(|cell| cell.value == value) == outcome,
        (Claim::Exists(exists), _) => (content.is_some() == *exists) == outcome,
        (Claim::Modified(revision), None) => (*revision == 0) == outcome,
        (Claim::Modified(0), Some(_)) => !outcome,
        (Claim::Modified(revision), Some(cell)) => {
            cell.modified.is_none_or(|modified| (modified == *revision) == outcome)
        }
    };
    is(content) || (content.is_some_and(|cell| cell.may_expire) && is(None))
}

/// What `content` is known to be once `read` has been read from it, if it can have been.
fn read_from<'a>(content: Content<'a>, read: Content<'a>) -> Option<Content<'a>> {
    match (content, read) {
        (_, None) => content.is_none_or(|cell| cell.may_expire).then_some(None),
        (Some(cell), Some(read)) if cell.value == read.value && cell.modified.or(read.modified) == read.modified => {
            Some(Some(Cell { modified: read.modified, ..cell }))
        }
        _ => None,
    }
}

impl<'a> State<'a> {
    /// Returns whether it is possible.
    fn take(&mut self, fact: &Fact<'a>) -> bool {
        match (fact, self.now) {
            (Fact::Writes(content), _) => self.now = Some(*content),
            // Only the put knows whether the key has a lease.
            (Fact::Reads(read), None) => {
                self.now = self.maybe.iter().rev().find_map(|candidate| read_from(*candidate, *read)).or(Some(*read));
            }
            (Fact::MayWrite(content), _) => {
                self.maybe.insert(self.maybe.partition_point(|candidate| candidate < content), *content)
            }
            (Fact::Compares(..), None) => {}
            (Fact::Compares(claim, outcome), Some(now)) => {
                // A write that took the place of `now` has a later revision.
                let is_past = *outcome
                    && matches!(claim, Claim::Modified(claimed) if *claimed > 0 && now.and_then(|now| now.modified) >= Some(*claimed));
                let later = self.maybe.iter().filter(|_| !is_past);
                return later.chain([&now]).any(|content| can_give(*content, claim, *outcome));
            }
            (Fact::Reads(read), Some(now)) => {
                // Of two that fit, one that may expire allows more later, and a deletion is of no other use.
                let mut unknown = self
                    .maybe
                    .iter()
                    .enumerate()
                    .filter_map(|(index, candidate)| Some((index, read_from(*candidate, *read)?)));
                let unknown = if read.is_some() { unknown.next_back() } else { unknown.next() };
                match (read_from(now, *read), unknown) {
                    (Some(known), _) => self.now = Some(known),
                    (None, Some((index, known))) => {
                        if known.is_some() || self.maybe.get(index) == Some(&None) {
                            self.maybe.remove(index);
                        }
                        self.now = Some(known);
                    }
                    (None, None) => return false,
                }
            }
        }
        true
    }
}

/// What one call says of one key.
#[derive(Clone, Debug)]
struct Effect<'a> {
    facts: Vec<Fact<'a>>,
    revision: Option<i64>,
    /// It made that revision, so nothing before it can have seen it.
    wrote: bool,
}

/// The state after `effect`, if it can follow `state`.
fn step<'a>(state: &State<'a>, effect: &Effect<'a>) -> Option<State<'a>> {
    let mut next = State { revision: effect.revision.unwrap_or(state.revision), ..state.clone() };
    let is_possible = next.revision > state.revision || (next.revision == state.revision && !effect.wrote);
    (is_possible && effect.facts.iter().all(|fact| next.take(fact))).then_some(next)
}

fn facts<'a>(call: &Call<'a>, key: &str) -> Vec<Fact<'a>> {
    let written = |operation: &'a KvOp, modified| match operation {
        KvOp::Put { key: put_key, value, lease } if put_key == key => {
            Some(Some(Cell { value, modified, may_expire: lease.is_some() }))
        }
        KvOp::Delete(keys) if keys.cover(key) => Some(None),
        _ => None,
    };
    let Some(committed) = call.committed else {
        return call
            .transaction
            .operations()
            .filter_map(|operation| written(operation, None))
            .map(Fact::MayWrite)
            .collect();
    };
    // Of several comparisons that were not all true, none is known to be false.
    let compare = &call.transaction.compare;
    let known =
        compare.iter().filter(|comparison| comparison.key == key && (committed.succeeded || compare.len() == 1));
    let mut facts: Vec<_> = known.map(|Comparison { claim, .. }| Fact::Compares(claim, committed.succeeded)).collect();
    for (operation, found) in call.done() {
        if matches!(operation, KvOp::Get(keys) | KvOp::Delete(keys) if keys.cover(key)) {
            let entry = found.iter().find(|entry| entry.key == key);
            facts.push(Fact::Reads(entry.map(|entry| Cell {
                value: &entry.value,
                modified: Some(entry.modified),
                may_expire: true,
            })));
        }
        facts.extend(written(operation, Some(committed.revision)).map(Fact::Writes));
    }
    facts
}

/// Whether `calls` have a legal order on `key`, as they stood at `moment`. `None` if the search gave up.
pub fn has_order(calls: &[Call], key: &str, moment: Moment) -> Option<bool> {
    let budget = calls.len().saturating_add(50).saturating_mul(STEPS_FOR_AN_OPERATION);
    let operations = calls.iter().filter(|call| call.span.from <= moment).filter_map(|call| {
        let call = Call { committed: call.committed.filter(|_| call.span.to <= moment), ..*call };
        let effect = Effect {
            facts: facts(&call, key),
            revision: call.committed.map(|committed| committed.revision),
            wrote: !call.changes().is_empty(),
        };
        let to = if call.committed.is_some() { call.span.to } else { call.span.from };
        // A revision is made before it is seen.
        let turn = effect.revision.map(|revision| revision.saturating_mul(2).saturating_sub(effect.wrote.into()));
        (!effect.facts.is_empty()).then_some(Operation { from: call.span.from, to, turn, effect })
    });
    is_linearizable(operations.collect(), State::default(), step, budget)
}
