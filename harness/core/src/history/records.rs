//! A history in memory. Most of its events are requests, so those are kept apart, in a third of the room.

use std::ops::Deref;

use internment::Intern;

use super::{Connection, Event, Moment, Outcome, Record, Request, Span};
use crate::node::NodeName;

/// Each list is in the order of the history.
#[derive(Clone, Debug, Default)]
pub struct Records {
    /// All but the requests.
    pub events: Vec<Record>,
    pub requests: Vec<Asked>,
    /// The time of the last record.
    pub end: Moment,
}

/// What is judged of a [`Request`].
#[derive(Clone, Copy, Debug)]
pub struct Asked {
    /// From question to answer.
    pub span: Span,
    number: u64,
    details: Intern<RequestDetails>,
}

/// What many requests have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct RequestDetails {
    pub to: NodeName,
    pub connection: Connection,
    pub writes: bool,
    pub served_by: Option<NodeName>,
    pub load: bool,
    pub outcome: Outcome,
}

impl Asked {
    pub fn write(&self) -> Option<u64> {
        self.writes.then_some(self.number)
    }
}

impl Deref for Asked {
    type Target = RequestDetails;

    fn deref(&self) -> &RequestDetails {
        &self.details
    }
}

impl Records {
    pub fn push(&mut self, record: Record) {
        self.end = record.at;
        match record.event {
            Event::Request(Request { sent, to, connection, write, served_by, load, outcome, .. }) => {
                let details =
                    Intern::new(RequestDetails { to, connection, writes: write.is_some(), served_by, load, outcome });
                self.requests.push(Asked { span: Span::new(sent, record.at), number: write.unwrap_or(0), details });
            }
            // A copy has no spare capacity in its lists, which would be a tenth of a long history's memory.
            _ => self.events.push(record.clone()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.requests.is_empty()
    }

    /// Adds what `original`, of which this is an earlier copy, has gained since.
    pub fn catch_up_with(&mut self, original: &Self) {
        self.events.extend_from_slice(original.events.get(self.events.len()..).unwrap_or_default());
        self.requests.extend_from_slice(original.requests.get(self.requests.len()..).unwrap_or_default());
        self.end = original.end;
    }
}

impl FromIterator<Record> for Records {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut all = Self::default();
        records.into_iter().for_each(|record| all.push(record));
        all
    }
}
