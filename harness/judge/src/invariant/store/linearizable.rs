//! Judges `linearizable`: the reads, writes and transactions on etcd have a legal order.
//!
//! Each key is searched by itself. Across keys, the order is that of the revisions, which must agree with real time.

use std::collections::BTreeMap;
use std::ops::Bound;

use rollproof_core::history::{Event, Keys, KvOp, MemberRole, Span};
use rollproof_core::node::NodeName;
use rollproof_core::text::count;
use rollproof_scenario::invariant::Linearizable;

use super::calls::{Call, calls, revision_errors};
use super::register::has_order;
use super::{MOST_FINDINGS, blame};
use crate::invariant::{Evidence, Finding, InconclusiveReason, Rule, Timeline, View};

/// Apiservers write there, unseen.
const KUBERNETES: &str = "/registry/";

/// The calls that concern each key which some call puts.
fn by_key<'a>(calls: &[Call<'a>]) -> BTreeMap<&'a str, Vec<Call<'a>>> {
    let put = calls.iter().flat_map(|call| call.transaction.operations()).filter_map(|operation| match operation {
        KvOp::Put { key, .. } if !key.starts_with(KUBERNETES) => Some((key.as_str(), Vec::new())),
        _ => None,
    });
    let mut keys: BTreeMap<_, Vec<(usize, Call)>> = put.collect();
    for (number, call) in calls.iter().enumerate() {
        let operated = call.transaction.operations().map(|operation| match operation {
            KvOp::Get(keys) | KvOp::Delete(keys) | KvOp::Peek { keys, .. } => keys.clone(),
            KvOp::Put { key, .. } => Keys::one(key),
        });
        for meant in operated.chain(call.transaction.compare.iter().map(|comparison| Keys::one(&comparison.key))) {
            let from = (Bound::Included(meant.key.as_str()), Bound::Unbounded);
            for (_, of_key) in keys.range_mut::<str, _>(from).take_while(|(key, _)| meant.cover(key)) {
                if of_key.last().is_none_or(|(last, _)| *last != number) {
                    of_key.push((number, *call));
                }
            }
        }
    }
    keys.into_iter().map(|(key, of_key)| (key, of_key.into_iter().map(|(_, call)| call).collect())).collect()
}

/// Names the first answer after which there was no order.
fn explain(key: &str, calls: &[Call]) -> Option<Finding> {
    let mut answered: Vec<_> = calls.iter().filter(|call| call.committed.is_some()).collect();
    answered.sort_by_key(|call| call.span.to);
    let (before, rest) =
        answered.split_at(answered.partition_point(|call| has_order(calls, key, call.span.to) != Some(false)));
    let call = rest.first().or(before.last())?;
    let read = call.done().flat_map(|(_, found)| found).find(|entry| entry.key == key);
    let got = match (read, call.committed?.succeeded) {
        (Some(entry), _) => format!("found {key}={} of revision {}", entry.value, entry.modified),
        (None, succeeded) if !call.transaction.compare.is_empty() => format!("compared as {succeeded}"),
        (None, _) if call.changes().iter().any(|change| change.key == key) => {
            format!("got revision {}", call.committed?.revision)
        }
        (None, _) => format!("found no {key}"),
    };
    let mut writes =
        before.iter().flat_map(|earlier| earlier.changes().into_iter().map(|change| (earlier.span.to, change)));
    let last = writes.rfind(|(at, change)| change.key == key && *at < call.span.from);
    let context = last.as_ref().map(|(at, change)| format!(", though `{change}` was acknowledged at {at}"));
    let what =
        format!("no order explains that {} on {} {got}{}", call.transaction, call.node, context.unwrap_or_default());
    Some(blame(call.node, Span::new(last.map_or(call.span.from, |(at, _)| at), call.span.to), what))
}

/// A learner refuses every read that must be current.
fn is_voter(view: &View, node: NodeName) -> bool {
    let role = view.records.iter().rev().find_map(|record| match &record.event {
        Event::EtcdStatus(status) if status.node == node => Some(status.answer.ok()?.role),
        _ => None,
    });
    role != Some(MemberRole::Learner)
}

impl Rule for Linearizable {
    fn assess(&self, view: &View) -> Evidence {
        let calls = calls(view);
        let (keys, (mut breaches, _), mut inconclusive) = (by_key(&calls), revision_errors(view, &calls), None);
        let mut unexplained = Vec::new();
        for (key, of_key) in &keys {
            let end = of_key.iter().filter(|call| call.committed.is_some()).map(|call| call.span.to).max();
            match has_order(of_key, key, end.unwrap_or_default()) {
                Some(false) if unexplained.len() < MOST_FINDINGS => unexplained.extend(explain(key, of_key)),
                None => inconclusive = Some(format!("too much went on at once on {key} to search it")),
                _ => {}
            }
            let is_read_back = |call: &Call| call.committed.is_some() && call.span.from >= view.window.to;
            if !view.is_closed && !of_key.iter().any(is_read_back) {
                inconclusive.get_or_insert(format!("{key} was not read back at the end"));
            }
        }
        breaches.extend(unexplained);
        let audits = calls.iter().filter(|call| call.span.from >= view.window.to && !view.is_closed);
        let last: BTreeMap<_, _> = audits.map(|call| (call.node, call.committed.is_some())).collect();
        if let Some((node, _)) = last.iter().find(|(node, is_read)| !**is_read && is_voter(view, **node)) {
            inconclusive = Some(format!("the keys could not be read back from {node}"));
        }
        let answered = calls.iter().filter(|call| call.committed.is_some()).count();
        if calls.iter().all(|call| call.changes().is_empty()) || keys.is_empty() {
            inconclusive = Some("no write was acknowledged".to_owned());
        }
        let (operations, unanswered) = (count(answered, "operation"), calls.len() - answered);
        let order = if breaches.is_empty() { "a legal order" } else { "no legal order" };
        let summary =
            format!("{order} for {operations} on {}; {unanswered} more got no answer", count(keys.len(), "key"));
        let timeline = Timeline::of_breaches("the keys", view, breaches);
        Evidence::new(summary, vec![timeline.unless(inconclusive.map(InconclusiveReason::permanent))])
    }
}
