//! Pairs each request to etcd with its answer, and checks the order of the revisions in the answers.

use std::collections::{BTreeMap, HashMap};

use rollproof_core::history::{Answer, Change, Committed, Entry, EtcdWrite, Event, KvOp, Span, Transaction};
use rollproof_core::node::NodeName;

use super::{MOST_FINDINGS, blame};
use crate::invariant::{Finding, View};

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub span: Span,
    pub node: NodeName,
    pub transaction: &'a Transaction,
    /// `None` if it may or may not have happened, at any time since it was asked.
    pub committed: Option<&'a Committed>,
}

impl<'a> Call<'a> {
    /// The operations that were done, each with what it found.
    pub fn done(&self) -> impl Iterator<Item = (&'a KvOp, &'a [Entry])> + use<'a> {
        let Transaction { success, failure, .. } = self.transaction;
        self.committed.into_iter().flat_map(move |committed| {
            let branch = if committed.succeeded { success } else { failure };
            branch.iter().zip(committed.found.iter().map(Vec::as_slice))
        })
    }

    pub fn changes(&self) -> Vec<Change> {
        let revision = self.committed.map_or(0, |committed| committed.revision);
        let change =
            |key: &String, value: Option<&String>| Change { revision, key: key.clone(), value: value.cloned() };
        let of_operation = |(operation, found): (&KvOp, &[Entry])| match operation {
            KvOp::Put { key, value, .. } => vec![change(key, Some(value))],
            KvOp::Delete(_) => found.iter().map(|entry| change(&entry.key, None)).collect(),
            KvOp::Get(_) | KvOp::Peek { .. } => Vec::new(),
        };
        self.done().flat_map(of_operation).collect()
    }
}

/// In the order in which they were asked. One from outside the window that could reach into it counts as unanswered.
/// The reads of the audit belong to a window that lasts to the end.
pub fn calls<'a>(view: &View<'a>) -> Vec<Call<'a>> {
    let mut calls = BTreeMap::new();
    for record in view.records {
        match &record.event {
            Event::EtcdAsked(asked) if !matches!(asked.transaction.lone(), Some(KvOp::Peek { .. })) => {
                let (node, transaction) = (asked.node, &asked.transaction);
                calls.insert(asked.id, Call { span: Span::instant(record.at), node, transaction, committed: None });
            }
            Event::EtcdAnswered(answered) => {
                if let Some(call) = calls.get_mut(&answered.id) {
                    (call.span.to, call.committed) = (record.at, answered.answer.ok());
                }
            }
            _ => {}
        }
    }
    let is_judged = |span: Span| span.from >= view.window.from && (!view.is_closed || span.from <= view.window.to);
    let reaching = calls.into_values().filter(|call| call.committed.is_none() || call.span.to >= view.window.from);
    let mut calls: Vec<_> =
        reaching.map(|call| Call { committed: call.committed.filter(|_| is_judged(call.span)), ..call }).collect();
    calls.sort_by_key(|call| call.span.from);
    calls
}

#[derive(Clone, Copy)]
struct RevisionAnswer<'a> {
    span: Span,
    node: NodeName,
    revision: i64,
    wrote: bool,
    /// `None` for one of the observers' plain puts.
    transaction: Option<&'a Transaction>,
}

impl RevisionAnswer<'_> {
    fn describe(&self) -> String {
        let what = self.transaction.map_or("a put".to_owned(), Transaction::to_string);
        format!("{what} on {} got revision {}", self.node, self.revision)
    }
}

/// Answers with a revision below one that had been given before they were asked for, and writes that share one.
/// Also returns how many answers there were.
pub fn revision_errors(view: &View, calls: &[Call]) -> (Vec<Finding>, usize) {
    let of_calls = calls.iter().filter_map(|call| {
        let (revision, wrote) = (call.committed?.revision, !call.changes().is_empty());
        Some(RevisionAnswer { span: call.span, node: call.node, revision, wrote, transaction: Some(call.transaction) })
    });
    let puts = view.samples(|event| match event {
        Event::EtcdWrite(EtcdWrite { sent, node, answer: Answer::Ok(revision), .. }) => {
            Some((*sent, (*node, *revision)))
        }
        _ => None,
    });
    let of_puts = puts.into_iter().map(|(span, (node, revision))| RevisionAnswer {
        span,
        node,
        revision,
        wrote: true,
        transaction: None,
    });
    let mut asked: Vec<_> = of_calls.chain(of_puts).collect();
    asked.sort_by_key(|answer| answer.span.from);
    let mut answered = asked.clone();
    answered.sort_by_key(|answer| answer.span.to);
    let (mut answered, mut highest, mut writers) =
        (answered.into_iter().peekable(), None::<RevisionAnswer>, HashMap::new());
    let errors = asked.iter().filter_map(|answer| {
        while let Some(earlier) = answered.next_if(|earlier| earlier.span.to < answer.span.from) {
            highest = highest.filter(|highest| highest.revision >= earlier.revision).or(Some(earlier));
        }
        let duplicate = answer.wrote.then(|| writers.insert(answer.revision, *answer)).flatten();
        let above = highest.filter(|highest| highest.revision > answer.revision.saturating_sub(answer.wrote.into()));
        let (other, error) =
            above.map(|other| (other, "did not go on")).or(duplicate.map(|other| (other, "was given twice")))?;
        let error = if other.revision > answer.revision { "fell" } else { error };
        let what =
            format!("the revision {error}: {}, after {} at {}", answer.describe(), other.describe(), other.span.to);
        Some(blame(answer.node, answer.span, what))
    });
    (errors.take(MOST_FINDINGS).collect(), asked.len())
}
