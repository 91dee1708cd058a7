//! States of a cluster that explain a trouble. Each is tried in turn, from etcd up to those who depend on it.

mod apiserver;
mod etcd;
mod objects;
mod process;

use rollproof_core::history::{Moment, Span};
use rollproof_core::node::Slot;

use super::facts::Facts;
use super::trouble::{Nature, Trouble};

pub struct Diagnosis {
    /// One or two sentences.
    pub lines: Vec<String>,
    pub kind: String,
    pub span: Span,
    /// The culprit first.
    pub slots: Vec<Slot>,
    /// The log that its lines quote. If there is none, a line that shows it is looked for.
    pub log: Option<(Slot, Moment)>,
    /// It says what led to it, so the steps before it add nothing.
    pub is_complete: bool,
}

type Finder = fn(&Facts, &Trouble) -> Option<Diagnosis>;

const OF_OUTAGES: [Finder; 9] = [
    etcd::split,
    etcd::alarm,
    etcd::lost_quorum,
    apiserver::without_its_member,
    objects::refused_eviction,
    process::exits,
    process::slow_stop,
    process::absent,
    process::never_ready,
];

impl Diagnosis {
    pub fn of(facts: &Facts, trouble: &Trouble) -> Option<Self> {
        let finders: &[Finder] = match trouble.nature {
            Nature::Outage | Nature::GaveUp => &OF_OUTAGES,
            Nature::OwnCheck | Nature::Undecided => &OF_OUTAGES[..6],
            Nature::WrongData => &[etcd::split],
            Nature::Harm => &[objects::author],
            Nature::Outside => &[],
        };
        finders.iter().find_map(|find| find(facts, trouble))
    }

    fn new(kind: impl Into<String>, line: String, span: Span, slots: Vec<Slot>) -> Self {
        Self { lines: vec![line], kind: kind.into(), span, slots, log: None, is_complete: false }
    }
}

pub use apiserver::blind_balancer;
